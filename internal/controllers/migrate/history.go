package migrate

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/rand"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/process"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// The record is written once requests have stopped changing for a moment, so a fleet's handover costs a few writes.
const historyLull, historyLag = time.Second, 15 * time.Second

// historian keeps the record of handovers. It only looks on, so none of its failures can hold one up.
type historian struct {
	cache      cache.Cache
	client     client.Writer
	live       client.Reader
	namespaces map[pair.Side]string

	mu      sync.Mutex
	sighted []func(*history.Record)
	news    chan struct{}
	scales  map[string]scale

	// batch is being written, and keeps its name until a write is known to have succeeded.
	batch     []func(*history.Record)
	batchName string
}

func newHistorian(mgr ctrl.Manager, options process.Options) *historian {
	return &historian{
		cache: mgr.GetCache(), client: mgr.GetClient(), live: mgr.GetAPIReader(),
		namespaces: map[pair.Side]string{pair.MAPI: options.MAPINamespace, pair.CAPI: options.CAPINamespace}, news: make(chan struct{}, 1), scales: map[string]scale{},
	}
}

// Start runs on the leader only.
func (h *historian) Start(ctx context.Context) error {
	if err := errors.Join(
		h.follow(ctx, pair.MachineSet.New(pair.MAPI), h.sightRequest, h.sightRetirement, h.sightScale, h.sightRoll),
		h.follow(ctx, pair.MachineSet.New(pair.CAPI), h.sightScale, h.sightRoll),
		h.follow(ctx, pair.Machine.New(pair.MAPI), h.sightRequest, h.sightRetirement, h.sightRemoval),
		h.follow(ctx, pair.Machine.New(pair.CAPI), h.sightRemoval),
	); err != nil {
		return err
	}
	for retry := (<-chan time.Time)(nil); ctx.Err() == nil; {
		h.awaitLull(ctx, retry)
		retry = nil
		if err := h.store(ctx); err != nil {
			ctrl.Log.Error(err, "Cannot record the history of handovers")
			retry = time.After(historyLag)
		}
	}
	return nil
}

// follow shows each change of a kind to the witnesses. before is nil for a new object, and after for one that is gone.
func (h *historian) follow(ctx context.Context, kind client.Object, witnesses ...func(ctx context.Context, before, after client.Object)) error {
	informer, err := h.cache.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	show := func(before, after any) {
		if tombstone, is := before.(toolscache.DeletedFinalStateUnknown); is {
			before = tombstone.Obj
		}
		was, _ := before.(client.Object)
		is, _ := after.(client.Object)
		for _, witness := range witnesses {
			witness(ctx, was, is)
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { show(nil, obj) }, UpdateFunc: show, DeleteFunc: func(obj any) { show(obj, nil) },
	})
	return err
}

func (h *historian) sightRequest(_ context.Context, before, after client.Object) {
	if sighting, isNew := history.Sight(before, after, time.Now()); isNew {
		h.note(func(record *history.Record) { record.Add(sighting) })
	}
}

// sightRetirement notes a mirror that has gone on its own. A member goes with its set, whose entry covers it.
func (h *historian) sightRetirement(ctx context.Context, before, after client.Object) {
	if after != nil || mapi.LeaderOf(before) != pair.CAPI {
		return
	}
	kind := pair.MachineSet
	if _, isMachine := before.(*mapiv1.Machine); isMachine {
		kind = pair.Machine
	}
	authority, _ := pair.Get(ctx, h.cache, h.namespaces[pair.CAPI], before.GetName(), kind.New(pair.CAPI))
	if pair.Present(authority) && (kind == pair.MachineSet || membership.SetOf(authority) == "" && before.GetAnnotations()[keys.RetireAnnotation] != "") {
		entry := history.Retirement(before, time.Now())
		h.note(func(record *history.Record) { record.Entries = append(record.Entries, entry) })
	}
}

// leftBehind is for history.Record.Review.
func (h *historian) leftBehind(ctx context.Context, name string, side pair.Side) (int, bool) {
	set, _ := pair.Get(ctx, h.cache, h.namespaces[pair.MAPI], name, pair.MachineSet.New(pair.MAPI))
	if !pair.Present(set) {
		return 0, false
	}
	members, err := h.membersOf(ctx, pair.MAPI, set.GetUID())
	return lo.CountBy(members, func(m client.Object) bool { return pair.Present(m) && mapi.LeaderOf(m) != side }), err == nil
}

func (h *historian) note(change func(*history.Record)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sighted = append(h.sighted, change)
	select {
	case h.news <- struct{}{}:
	default:
	}
}

func (h *historian) awaitLull(ctx context.Context, due <-chan time.Time) {
	for lull := (<-chan time.Time)(nil); ; {
		select {
		case <-h.news:
			if lull = time.After(historyLull); due == nil {
				due = time.After(historyLag)
			}
			continue
		case <-lull:
		case <-due:
		case <-ctx.Done():
		}
		return
	}
}

// store outlasts ctx, so that a shutdown loses nothing.
func (h *historian) store(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := h.storeBatch(ctx); err != nil {
		return err
	}
	h.mu.Lock()
	h.batch, h.batchName, h.sighted = h.sighted, rand.String(10), nil
	h.mu.Unlock()
	return h.storeBatch(ctx)
}

func (h *historian) storeBatch(ctx context.Context) error {
	if len(h.batch) == 0 {
		return nil
	}
	record, stored, err := history.Fetch(ctx, h.live, h.namespaces[pair.MAPI])
	if err != nil {
		return err
	}
	before := stored.DeepCopy()
	if record.Batch != h.batchName {
		for _, change := range h.batch {
			change(record)
		}
	}
	record.Review(func(set string, side pair.Side) (int, bool) { return h.leftBehind(ctx, set, side) })
	record.Trim()
	if record.Write(stored); !maps.Equal(before.Data, stored.Data) && len(record.Entries)+len(record.Losses)+len(record.ScaledAway)+len(record.Rolls) > 0 {
		record.Batch = h.batchName
		if record.Write(stored); stored.ResourceVersion == "" {
			err = h.client.Create(ctx, stored)
		} else {
			err = h.client.Update(ctx, stored)
		}
	}
	if err == nil {
		h.batch = nil
	}
	return err
}
