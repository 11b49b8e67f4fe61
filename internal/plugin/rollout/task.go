package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/retire"
)

// Task is the move of one group.
type Task struct {
	assess.Result
	Outcome Outcome `json:"outcome"`
	// Detail is why the task failed, or what it waits for.
	Detail string `json:"detail,omitempty"`
	Wave   int    `json:"wave,omitempty"`

	// LeftBehind are the members that stay under Cluster API, since they never became Nodes.
	LeftBehind []Stranded `json:"leftBehind,omitempty"`
	// Deleted are those of them that the run has deleted instead.
	Deleted []string `json:"deleted,omitempty"`

	asker history.Asker
	force bool
	// doomed are the members without an instance that the admin has agreed to delete.
	doomed []string
	// unretire is set until the Machine API side is known to exist.
	unretire bool
	setOnly  bool
	lease    string
	todo     []pair.Kind
	before   fleet.Census
	started  time.Time
	// arrived and total count the objects that have moved and that are to.
	arrived, total int
	requests       map[types.UID]*request
}

// request is what is remembered of a request that this run made or found.
type request struct {
	generation int64
	// earlier is the answer that stood when the request was found. An old failure is no reason to stop a new run.
	earlier string
	// renewals counts how often it has been made again after a rollback.
	renewals int
	// failing is since when the target has had an error for the instance.
	failing time.Time
}

const (
	// failureLimit is how long a target may fail to look after an instance, before the run stops.
	failureLimit = 20 * time.Second
	// maxRenewals is for a forced return, which may meet an attempt that is about to reach its deadline.
	maxRenewals = 3
)

func newTask(s assess.Subject, asker history.Asker, force bool, now time.Time) *Task {
	t := &Task{Result: assess.Assess(s), Outcome: AlreadyThere, setOnly: s.SetOnly, lease: s.LeaseName(), requests: map[types.UID]*request{}}
	t.asker, t.unretire, t.force = asker, s.Unretire, force
	for _, p := range t.withoutStranded(s.Moving(), now) {
		failing := fleet.Idle(p) != "" && fleet.Failure(p) != nil
		if !fleet.Arrived(p, s.Target) || needsRequest(p, s.Target) || failing {
			t.todo, t.Outcome = append(t.todo, p.Kind), NotStarted
		}
	}
	if t.Verdict == assess.Blocked {
		t.Outcome = Blocked
	}
	return t
}

func (t *Task) name() string { return fleet.Name(t.Kind, t.Name) }

// advance makes the requests that are due, and updates the outcome.
//
// The set goes first. From then on it makes its Machines under the target, so the members that remain to be moved are
// those it has now, including any that were born since the plan.
func (t *Task) advance(ctx context.Context, f *fleet.Fleet) error {
	group, err := f.Group(ctx, t.Kind, t.Name)
	if err != nil {
		return err
	}
	if !group.Exists() || fleet.Leaving(group.Root) {
		return errors.New("it was deleted")
	}
	if t.started.IsZero() {
		t.started, t.before = time.Now(), group.Census()
	}

	if t.unretire {
		if err := retire.Undo(ctx, f, group); err != nil {
			return err
		}
		t.unretire = false
	}
	moving := t.withoutStranded(assess.Subject{Group: group, SetOnly: t.setOnly}.Moving(), f.Now())
	if why := t.whyStranded(group.Root, f.Now()); why != "" {
		return fmt.Errorf("%s, so there is nothing to hand over: delete it", why)
	}
	if err := t.deleteDoomed(ctx, f, group); err != nil {
		return err
	}
	t.arrived, t.total, t.Detail = 0, len(moving), ""
	var failure error
	for _, p := range moving {
		waitingFor, err := t.move(ctx, f, p)
		switch {
		case err != nil && p != group.Root:
			failure = cmp.Or(failure, fmt.Errorf("member %s: %w", p.Name, err))
		case err != nil:
			return err
		case waitingFor == "":
			t.arrived++
		case p == group.Root:
			t.Detail = waitingFor
			return nil
		case t.Detail == "":
			t.Detail = "member " + p.Name + ": " + waitingFor
		}
	}
	if t.arrived == t.total {
		t.Outcome = Moved
	}
	return failure
}

// move takes one pair a step further. It returns what the pair waits for, or "" once it has arrived.
func (t *Task) move(ctx context.Context, f *fleet.Fleet, p *pair.Pair) (waitingFor string, err error) {
	if p.MAPI == nil {
		if t.To == pair.CAPI {
			return "", nil
		}
		return "sync has yet to mirror it", nil
	}
	r := t.requests[p.MAPI.GetUID()]
	switch {
	case r != nil:
	case needsRequest(p, t.To):
		return t.request(ctx, f, p)
	default:
		r = &request{generation: p.MAPI.GetGeneration()}
		_, r.earlier = fleet.Answer(p)
		t.requests[p.MAPI.GetUID()] = r
	}
	if reason, message := fleet.Answer(p); reason == mapi.ReasonRolledBack && fleet.HasRequest(p) &&
		(message == r.earlier && r.renewals == 0 || t.force && message != r.earlier && r.renewals < maxRenewals) {
		return message, t.renew(ctx, f, p, r)
	}
	return r.follow(p, t.To)
}

// renew signs a request anew, which ends migrate's wait before the next attempt.
func (t *Task) renew(ctx context.Context, f *fleet.Fleet, p *pair.Pair, r *request) error {
	t.asker.Asked = metav1.NewTime(f.Now())
	_, err := patch(ctx, f.Client, p.MAPI, func(obj client.Object) { history.Sign(obj, t.asker) })
	if apierrors.IsConflict(err) {
		return nil
	}
	_, r.earlier = fleet.Answer(p)
	r.renewals++
	return err
}

// request holds back while migrate would only wait, as for a Machine that is launching, so that an interrupted run
// leaves few requests standing.
func (t *Task) request(ctx context.Context, f *fleet.Fleet, p *pair.Pair) (waitingFor string, err error) {
	// Changed now, the spec would not be a request but the authority that the object is born under.
	if p.State().Authority == "" || fleet.InCharge(p) == pair.CAPI && fleet.Synchronized(p) == nil {
		return "the controllers have yet to take it up; check that they run, and that the feature gate MachineAPIMigration is on", nil
	}
	if fleet.InCharge(p) != t.To {
		if obstacle := handover.Check(p, t.To); obstacle != nil && obstacle.Reason == mapi.ReasonWaiting && !obstacle.Mirroring {
			return obstacle.Message, nil
		}
	}
	if ctx.Err() != nil {
		return "not requested", nil
	}
	t.asker.Asked = metav1.NewTime(f.Now())
	stored, err := patch(ctx, f.Client, p.MAPI, func(obj client.Object) {
		ask(obj, t.To)
		history.Sign(obj, t.asker)
	})
	switch {
	case apierrors.IsConflict(err):
		return "it is being changed", nil // Try again with what the watch brings.
	case err != nil:
		return "", err
	}
	t.requests[stored.GetUID()] = &request{generation: stored.GetGeneration()}
	return fleet.Unanswered, nil
}

func (r *request) follow(p *pair.Pair, target pair.Side) (waitingFor string, err error) {
	reason, message := fleet.Answer(p)
	if message != r.earlier {
		r.earlier = ""
	}
	switch {
	case p.MAPI.GetGeneration() < r.generation:
		return fleet.Unanswered, nil
	case p.State().Requested != target:
		return "", errors.New("the request was withdrawn: someone cancelled it, or a GitOps tool put spec.authoritativeAPI back")
	case fleet.Arrived(p, target):
		return r.awaitAction(p)
	case p.State().Authority == target:
		return "sync has yet to settle the pair", nil
	case (reason == mapi.ReasonRefused || reason == mapi.ReasonRolledBack) && r.earlier == "":
		return "", fmt.Errorf("%s: %s", reason, message)
	}
	return message, nil
}

// awaitAction calls a pair moved only once the target has looked at it without an error.
func (r *request) awaitAction(p *pair.Pair) (waitingFor string, err error) {
	idle, failure := fleet.Idle(p), fleet.Failure(p)
	switch {
	case idle == "":
		return "", nil
	case failure == nil:
		return string(idle) + " has yet to take charge", nil
	}
	if r.failing = cmp.Or(r.failing, time.Now()); time.Since(r.failing) > failureLimit {
		return "", fmt.Errorf("%s has it, and cannot look after its instance. Mend that, or migrate back. %w", fleet.InCharge(p), failure)
	}
	return failure.Error(), nil
}
