package roll

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Run rolls the planned sets one by one, and stops at the first that does not end well.
func (r *Roll) Run(ctx context.Context, out *console.Printer) {
	asker := history.Asker{User: r.fleet.User(ctx), Reason: r.Reason, Tool: fleet.FieldManager}
	for _, set := range r.Sets {
		if set.Outcome != Planned {
			continue
		}
		asker.Asked = metav1.NewTime(r.fleet.Now()).Rfc3339Copy()
		(&job{Roll: r, set: set, out: out, asker: asker, troubled: map[string]time.Time{}}).run(ctx)
		replaced := console.Count(lo.CountBy(set.Machines, func(m Machine) bool { return m.Replaced }), "Machine")
		if set.Outcome != Rolled {
			out.Printf("%s: %s after replacing %s: %s", set.Name, console.Bad.Of(strings.ToLower(string(set.Outcome))), replaced, set.Detail)
			out.Printf("The other Machines are as they were. Run the same command again to resume.")
			return
		}
		out.Printf("%s: %s, replacing %s", set.Name, console.Good.Of("rolled"), replaced)
	}
}

// job is the roll of one set.
type job struct {
	*Roll
	set   *Set
	out   *console.Printer
	asker history.Asker
	// troubled has since when each surge has reported an error.
	troubled map[string]time.Time
	said     string
}

func (j *job) run(ctx context.Context) {
	j.set.Outcome = Unfinished
	for ; ctx.Err() == nil; j.fleet.Await(ctx) {
		waitingFor, err := j.advance(ctx)
		switch {
		case err == nil && j.set.Outcome != Unfinished:
			return
		case apierrors.IsConflict(err), apierrors.IsNotFound(err), apierrors.IsAlreadyExists(err), ctx.Err() != nil:
		case err != nil && !mapi.Rejected(err):
			j.await("the API server: " + err.Error())
		case err != nil:
			j.set.Outcome, j.set.Detail = Failed, err.Error()
			return
		case waitingFor != "":
			j.await(waitingFor)
		}
	}
	j.set.Detail = "stopped waiting for " + cmp.Or(j.said, "the next step")
}

func (j *job) await(what string) {
	if what != j.said {
		j.said = what
		j.say("waiting for %s", what)
	}
}

func (j *job) say(format string, args ...any) {
	j.out.Printf("%s: %s", j.set.Name, fmt.Sprintf(format, args...))
}

// advance takes the next step, or says what that waits for.
func (j *job) advance(ctx context.Context) (waitingFor string, err error) {
	v, err := j.look(ctx, j.set.Name)
	if err != nil {
		return "", err
	} else if trouble := j.fleet.Trouble(); trouble != nil {
		return "the API server: " + trouble.Error(), nil
	} else if pair.Present(v.set) && v.unsettled() != "" {
		return "the set, since " + v.unsettled(), nil
	} else if err := v.refusal(ctx); err != nil {
		j.set.Outcome, j.set.Detail = Failed, err.Error()
		return "", j.discard(ctx, v.surges...)
	}
	roll := history.RollOf(fleet.Object(v.Root))
	if roll == nil || roll.Stopped != "" || roll.Every != j.Every || !lo.Every(roll.Machines, j.names()) {
		return "", j.edit(ctx, fleet.Object(v.Root), history.Roll{Asker: j.asker, Machines: j.names(), Every: j.Every}.Store)
	}
	leaving, err := j.leaving(ctx, v, roll.Machines)
	if err != nil {
		return "", err
	}
	members := v.staying()
	old := lo.Filter(members, func(m *pair.Pair, _ int) bool { return slices.Contains(j.names(), m.Name) })
	// The set is about to delete that many.
	excess := len(members) - int(pair.Replicas(v.set))
	wanted := max(0, min(j.MaxSurge-len(leaving), len(old))-max(0, excess))

	for i, surge := range v.surges {
		if i >= len(old) || fleet.InCharge(surge) != v.side || len(v.Unlike(surge)) > 0 {
			return "", j.discard(ctx, surge)
		}
		if surge.Infra == nil && v.side == pair.CAPI {
			return "", j.create(ctx, v.newInfra(surge))
		}
		if failure := j.failureOf(ctx, surge); failure != nil {
			return "", j.stop(ctx, v, *roll, failure)
		}
		if j.isReady(ctx, surge) && excess == 0 {
			return "", j.swap(ctx, v, old[0], surge)
		}
	}
	switch {
	case len(v.surges) < wanted:
		surge := v.newSurge()
		j.say("launching %s", surge.GetName())
		return "", j.create(ctx, surge)
	case len(leaving) > 0:
		return leaving[0].Name + " to go" + heldBy(leaving[0]), nil
	case len(old) > 0 && excess != 0:
		return fmt.Sprintf("the set to have the %s that it asks for", console.Count(int(pair.Replicas(v.set)), "Machine")), nil
	case len(old) > 0:
		return "the Node of " + v.surges[0].Name + " to be ready", nil
	}
	err = j.edit(ctx, fleet.Object(v.Root), func(set metav1.Object) { delete(set.GetAnnotations(), keys.RollAnnotation) })
	j.set.Outcome = lo.Ternary(err == nil, Rolled, Unfinished)
	return "", err
}

func (j *job) names() []string {
	return lo.Map(j.set.Machines, func(m Machine, _ int) string { return m.Name })
}

// leaving returns those of the old Machines that are being deleted, and takes note of those that are gone.
func (j *job) leaving(ctx context.Context, v *view, old []string) (leaving []*pair.Pair, err error) {
	for _, name := range old {
		machine, err := v.machine(ctx, name)
		if err != nil {
			return nil, err
		}
		if i := slices.Index(j.names(), name); fleet.Leaving(machine) {
			leaving = append(leaving, machine)
		} else if fleet.Object(machine) == nil && i >= 0 && !j.set.Machines[i].Replaced {
			j.set.Machines[i].Replaced = true
			j.say("%s is gone (%d of %d)", name, lo.CountBy(j.set.Machines, func(m Machine) bool { return m.Replaced }), len(j.set.Machines))
		}
	}
	return leaving, nil
}

// swap marks first, and on the copy that the set reads, so that the set cannot see the newcomer without the mark.
func (j *job) swap(ctx context.Context, v *view, old, surge *pair.Pair) error {
	if member := old.On(v.side); !pair.HasDeleteMark(member) {
		return j.edit(ctx, member, v.mark)
	}
	err := j.edit(ctx, surge.On(v.side), v.admit)
	if err == nil {
		j.say("%s is ready, and takes the place of %s", surge.Name, old.Name)
	}
	return err
}

// stop leaves no new Machine behind that is not a member.
func (j *job) stop(ctx context.Context, v *view, roll history.Roll, failure error) error {
	roll.Stopped = failure.Error()
	if err := cmp.Or(j.discard(ctx, v.surges...), j.edit(ctx, fleet.Object(v.Root), roll.Store)); err != nil && !apierrors.IsConflict(err) {
		j.out.Warn("cannot clear up: " + err.Error())
	}
	j.set.Outcome, j.set.Detail = Failed, failure.Error()
	return nil
}
