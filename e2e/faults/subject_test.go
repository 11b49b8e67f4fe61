package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	"github.com/machine-handover/machine-handover/sandbox"
)

const (
	mapi, capi   = history.MAPI, history.CAPI
	pollInterval = 50 * time.Millisecond
)

var (
	kinds = []string{history.MachineSet, history.Machine}
	sides = []history.Side{mapi, capi}

	subjectCount, valueCount atomic.Int64
)

// pair does what a user can do to one pair, and puts it on record. The pair of a set or a lone Machine is a subject.
type pair history.Key

func (p pair) String() string  { return history.Key(p).String() }
func (p pair) subject() string { return history.SubjectIn(p.Name) }

// birth is how a subject is created.
type birth struct {
	kind     string
	machines int
	// under leads the subject, and membersUnder a set's new members while Machine API makes them.
	under, membersUnder history.Side
}

func (b birth) create(ctx context.Context) (pair, error) {
	p := pair{b.kind, history.SubjectName(int(subjectCount.Add(1)))}
	set := sb.WorkerSet(p.Name, int32(b.machines))
	set.Spec.AuthoritativeAPI = mapiv1.MachineAuthority(b.under)
	set.Spec.Template.Spec.AuthoritativeAPI = mapiv1.MachineAuthority(b.membersUnder)
	var obj client.Object = set
	if b.kind == history.Machine {
		machine := &mapiv1.Machine{ObjectMeta: set.ObjectMeta, Spec: set.Spec.Template.Spec}
		machine.Labels, machine.Spec.AuthoritativeAPI = set.Spec.Template.Labels, set.Spec.AuthoritativeAPI
		delete(machine.Labels, sandbox.SetLabel)
		obj = machine
	}
	recorder.Add(p.Name, func(h *history.History) { h.Ordered = b.machines })
	return p, user.Create(ctx, obj)
}

func (p pair) object(side history.Side) *metav1.PartialObjectMetadata {
	version, namespace := mapiv1.GroupVersion, sandbox.MAPINamespace
	if side == capi {
		version, namespace = clusterv1.GroupVersion, sandbox.CAPINamespace
	}
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: p.Name}}
	obj.SetGroupVersionKind(version.WithKind(p.Kind))
	return obj
}

// patch sets one value, and returns the revision that has it.
func (p pair) patch(ctx context.Context, side history.Side, value any, path ...string) (int64, error) {
	for i := len(path) - 1; i >= 0; i-- {
		value = map[string]any{path[i]: value}
	}
	body, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	obj := p.object(side)
	if err := user.Patch(ctx, obj, client.RawPatch(types.MergePatchType, body)); err != nil {
		return 0, err
	}
	return strconv.ParseInt(obj.ResourceVersion, 10, 64)
}

func (p pair) request(ctx context.Context, to history.Side) error {
	_, err := p.patch(ctx, mapi, to, "spec", "authoritativeAPI")
	return err
}

// edit gives a field a value that it does not have.
func (p pair) edit(ctx context.Context, side history.Side, field history.Field, value string) error {
	var encoded any
	if value != "" {
		encoded = value
	}
	path := []string{"metadata", "annotations", string(field)}
	switch {
	case field == history.Replicas:
		encoded, path = json.Number(value), strings.Split(string(field), ".")
	case field == history.Unconvertible && p.Kind == history.MachineSet:
		path = append([]string{"spec", "template", "spec"}, path...)
	case field == history.Unconvertible:
		path = append([]string{"spec"}, path...)
	}
	revision, err := p.patch(ctx, side, encoded, path...)
	if err == nil {
		e := history.Edit{Revision: revision, Key: history.Key(p), Side: side, Field: field, Value: value}
		recorder.Add(p.subject(), func(h *history.History) { h.Edits = append(h.Edits, e) })
	}
	return err
}

// annotate gives a field a value that nothing has had before.
func (p pair) annotate(ctx context.Context, side history.Side, field history.Field) error {
	return p.edit(ctx, side, field, fmt.Sprintf("v%d", valueCount.Add(1)))
}

func (p pair) delete(ctx context.Context, side history.Side) error {
	obj := p.object(side)
	if err := user.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
		return err
	}
	uid := obj.UID
	err := user.Delete(ctx, obj, client.Preconditions{UID: &uid})
	if err == nil {
		recorder.Add(p.subject(), func(h *history.History) { h.Deletions = append(h.Deletions, uid) })
	}
	return err
}

func historyOf(subject string) *history.History {
	h := recorder.History(subject)
	if subject != "" {
		for _, i := range sb.EC2.Instances(subject) {
			h.Instances = append(h.Instances, history.Instance{ID: i.ID, Machine: i.Name, Terminated: i.Terminated})
		}
	}
	return h
}

func (p pair) history() *history.History { return historyOf(p.subject()) }

// state is the pair as last recorded.
func (p pair) state() history.Pair { return p.history().Pairs()[history.Key(p)] }

// await returns the subject's history once a check of it passes, or else that check's last verdict.
func (p pair) await(ctx context.Context, check func(*history.History) error) (h *history.History, verdict error) {
	if err := recorder.CatchUp(ctx); err != nil {
		return nil, err
	}
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, patience(), true, func(context.Context) (bool, error) {
		h = p.history()
		verdict = check(h)
		return verdict == nil, nil
	})
	return h, verdict
}

// settle waits until the controllers are done with the subject, and then checks every promise.
func (p pair) settle(ctx context.Context) error {
	h, err := p.await(ctx, (*history.History).Unsettled)
	if h == nil {
		return err
	}
	return withEvidence(p.subject(), h, h.Check())
}

func (p pair) handOver(ctx context.Context, to history.Side) error {
	if err := p.request(ctx, to); err != nil {
		return err
	}
	return p.settle(ctx)
}

func withEvidence(subject string, h *history.History, verdict error) error {
	if verdict == nil {
		return nil
	}
	path := filepath.Join(sb.Dir, subject+".history")
	if err := os.WriteFile(path, []byte(h.String()), 0o600); err != nil {
		return fmt.Errorf("%w\nand its history cannot be saved: %w", verdict, err)
	}
	return fmt.Errorf("%w\nsee %s", verdict, path)
}

// allSubjects includes "", which has the writes that concern no subject.
func allSubjects() []string {
	subjects := []string{""}
	for n := range int(subjectCount.Load()) {
		subjects = append(subjects, history.SubjectName(n+1))
	}
	return subjects
}

// awaitQuiet waits until our controllers have made no such write for a while, or for too long. It returns when that
// while began.
func awaitQuiet(ctx context.Context, quiet time.Duration, counts func(history.Write) bool) (since time.Time) {
	start, subjects := time.Now(), allSubjects()
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, quiet+patience()/3, true, func(context.Context) (bool, error) {
		since = time.Now().Add(-quiet)
		return since.After(start) && !slices.ContainsFunc(subjects, func(subject string) bool {
			return slices.ContainsFunc(recorder.History(subject).Writes, func(w history.Write) bool { return w.Time.After(since) && counts(w) })
		}), nil
	})
	return since
}

// rest checks every subject once more, and that our controllers have stopped writing.
func rest(ctx context.Context, quiet time.Duration) error {
	since := awaitQuiet(ctx, quiet, func(history.Write) bool { return true })
	if err := recorder.CatchUp(ctx); err != nil {
		return err
	}
	return inLanes(1, allSubjects(), func(subject string) error {
		h := historyOf(subject)
		h.RestingSince = since
		return withEvidence(subject, h, h.Check())
	})
}
