package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// rejectForGood has a site's policy arrive just before the write. From then on it denies all that is like that write,
// dry runs too, until the pair has come to rest under one API and an Event has quoted it.
func rejectForGood(ctx context.Context, points []point) (trials []*trial, err error) {
	var mu sync.Mutex
	err = inLanes(2*lanes, points, func(at point) error {
		t, err := newTrial(ctx, at, nil)
		if err != nil {
			return err
		}
		mu.Lock()
		trials = append(trials, t)
		mu.Unlock()

		var denied sync.Map
		words := fmt.Sprintf("the site's rule %d forbids this", valueCount.Add(1))
		lift := wire.Inject(func(r proxy.Request, forward func() proxy.Reply) proxy.Reply {
			if w, counts := t.identify(r); r.IsWrite() && subjectOf(r) == t.subject() && counts && w == t.write {
				t.spring(func() error { denied.Store(shapeOf(r), true); return nil })
			}
			if _, is := denied.Load(shapeOf(r)); is && r.Method != http.MethodGet && subjectOf(r) == t.subject() {
				return proxy.Denied(words)
			}
			return forward()
		})
		defer lift()
		t.trap = deliver
		if err = t.begin(); err == nil && t.hasSprung() {
			h, verdict := t.await(ctx, func(h *history.History) error { return restsUnderOne(t.pair, h, words) })
			err = withEvidence(t.subject(), h, verdict)
		}
		lift()
		// An edit ends the controllers' waits, which would take a minute.
		if err == nil && t.hasSprung() {
			_, err = t.patch(ctx, mapi, fmt.Sprint(valueCount.Add(1)), "metadata", "annotations", keys.RequestAnnotation)
		}
		return blame(at, cmp.Or(err, t.end()))
	})
	return trials, err
}

func restsUnderOne(p pair, h *history.History, words string) error {
	if !slices.ContainsFunc(h.Events, func(e history.Event) bool { return strings.Contains(e.Message, words) }) {
		return errors.New("no Event has the rejection's words")
	}
	state := h.Pairs()[history.Key(p)]
	acts := state.MAPI.Authority == mapi && !state.MAPI.Paused.True()
	if state.MAPI.Authority == capi {
		acts = !slices.ContainsFunc([]*history.Object{state.CAPI, state.Infra}, func(o *history.Object) bool { return o != nil && (o.PauseAsked || o.Paused.True()) })
	}
	if !acts {
		return fmt.Errorf("%s has no active API", p)
	}
	return nil
}

// shapeOf is what a policy would know a write by: the keys that it sets and removes, or the state that a status says.
func shapeOf(r proxy.Request) string {
	var patch struct {
		Metadata struct {
			Annotations map[string]*string
			Finalizers  json.RawMessage
		}
		Status struct {
			AuthoritativeAPI string
			Conditions       []struct{ Type, Status string }
		}
	}
	_ = json.Unmarshal(r.Body, &patch) // Leases are not JSON, and all alike.
	shape := []string{r.Resource, fmt.Sprint(patch.Metadata.Finalizers != nil), patch.Status.AuthoritativeAPI}
	for _, key := range slices.Sorted(maps.Keys(patch.Metadata.Annotations)) {
		shape = append(shape, fmt.Sprint(key, patch.Metadata.Annotations[key] != nil))
	}
	for _, c := range patch.Status.Conditions {
		if c.Type == "Paused" && r.Actor == mapiMachine.name {
			shape = append(shape, c.Status)
		}
	}
	if strings.HasSuffix(r.Resource, "/status") {
		shape = append(shape, r.Actor)
	}
	return strings.Join(shape, " ")
}
