// Package fence lets sets return to Machine API while a manager of Cluster API is hung, crashing or gone.
//
// Such a manager stands in the way twice. Its webhooks fail the writes that pause its objects, so those get an exemption.
// And it does not acknowledge a pause, so a fence takes the place of its word: every pod that it had when the object
// was paused is deleted, and seen to end. Any later process reads the pause before it does anything. The manager may
// therefore come back at any moment. Its leader Lease would prove nothing, since a process can wake and act without one.
package fence

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

const (
	// patience is how long a manager has to acknowledge a pause. One that is known to be down gets only as long as the
	// pauses of a set's members take to arrive together.
	patience, gather = 10 * time.Second, time.Second
	// OpenShift's operator may put a webhook back as it was.
	renewExemption = 5 * time.Second
)

// Fence is the part that the plugin plays in one forced return. All that must outlast it is in the cluster.
type Fence struct {
	fleet    *fleet.Fleet
	managers []fleet.Controller
	// configurations name those with a webhook to exempt.
	configurations []string
	exempted       time.Time
	unanswered     map[pause]time.Time
}

// pause is one of an object's. A handover's has a value that never recurs.
type pause struct {
	object types.UID
	value  string
}

func pauseOf(obj client.Object) pause {
	value, _ := safety.Pause(obj)
	return pause{obj.GetUID(), value}
}

// Plan writes only in dry runs, which show whether the user has the rights.
func Plan(ctx context.Context, f *fleet.Fleet) (*Fence, error) {
	fence := &Fence{fleet: f, unanswered: map[pause]time.Time{}}
	var err error
	if fence.configurations, err = setExemption(ctx, f, client.NewDryRunClient(f.Client), true); err != nil {
		return nil, fmt.Errorf("--force takes the Roles machine-handover-rescuer, or cluster-admin: %w", err)
	}
	fence.managers, err = f.Managers(ctx)
	return fence, err
}

// Print says what a forced return does beyond another.
func (f *Fence) Print(out *console.Printer) {
	for _, manager := range f.managers {
		out.Printf("%s.", lo.Ternary(manager.Running, manager.Name+" has a ready pod", manager.Problem))
	}
	out.Printf("%s", console.Bold.Of("A forced return also does this:"))
	out.Printf("  1. It lets sync and migrate pause objects past these webhooks: %s.", strings.Join(f.configurations, ", "))
	out.Printf("  2. If a manager does not acknowledge a pause, it deletes that manager's pods in %s, waits until they have ended, and answers in its place.", f.fleet.CAPINamespace)
	out.Printf("  3. Once no request stands, it puts the webhooks back as they were.")
	out.Blank()
}

// Tend is called again and again, with the pairs that are on their way back.
func (f *Fence) Tend(ctx context.Context, out *console.Printer, pairs []*pair.Pair) error {
	if time.Since(f.exempted) > renewExemption {
		if _, err := setExemption(ctx, f.fleet, f.fleet.Client, true); err != nil {
			return err
		}
		f.exempted = time.Now()
	}
	states, err := f.fleet.Managers(ctx)
	if err != nil {
		return err
	}
	for _, manager := range f.fleet.BothManagers() {
		down := slices.ContainsFunc(states, func(c fleet.Controller) bool { return c.Name == string(manager.Name) && !c.Running })
		if owed, since := f.owedBy(manager.Name, pairs); len(owed) > 0 && time.Since(since) > lo.Ternary(down, gather, patience) {
			if err := f.answerFor(ctx, out, manager, owed); err != nil {
				return fmt.Errorf("fencing %s: %w", manager.Name, err)
			}
		}
	}
	return nil
}

// owedBy returns the objects whose pause the manager has yet to acknowledge, and when the first was seen.
func (f *Fence) owedBy(manager mapi.Actor, pairs []*pair.Pair) (owed []client.Object, since time.Time) {
	since = time.Now()
	for _, p := range pairs {
		for _, part := range p.Parts(pair.CAPI) {
			if p.ManagerOf(part) != manager || !safety.PausedByUs(part) || safety.PauseAcknowledged(part) {
				continue
			}
			if _, seen := f.unanswered[pauseOf(part)]; !seen {
				f.unanswered[pauseOf(part)] = time.Now()
			}
			owed, since = append(owed, part), lo.Earliest(since, f.unanswered[pauseOf(part)])
		}
	}
	return owed, since
}

// answerFor holds only for the pauses that were there before the pods were listed.
func (f *Fence) answerFor(ctx context.Context, out *console.Printer, manager fleet.Manager, owed []client.Object) error {
	if err := f.endPods(ctx, out, manager); err != nil {
		return err
	}
	for _, seen := range owed {
		delete(f.unanswered, pauseOf(seen))
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			now, err := pair.Get(ctx, f.fleet.Client, seen.GetNamespace(), seen.GetName(), reflect.New(reflect.TypeOf(seen).Elem()).Interface().(client.Object))
			if now == nil || pauseOf(now) != pauseOf(seen) || safety.PauseAcknowledged(now) {
				return err
			}
			answered := pair.Copy(now)
			safety.AcknowledgePause(answered)
			return f.fleet.Client.Status().Patch(ctx, answered, mapi.Conditional(now))
		})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// endPods returns once the kubelet has confirmed the end of each pod that the manager has now.
func (f *Fence) endPods(ctx context.Context, out *console.Printer, manager fleet.Manager) error {
	list := func(ctx context.Context) ([]corev1.Pod, error) {
		var pods corev1.PodList
		err := f.fleet.Client.List(ctx, &pods, client.InNamespace(f.fleet.CAPINamespace))
		// By name, since the Deployment may be gone and its pods not yet.
		return lo.Filter(pods.Items, func(pod corev1.Pod, _ int) bool { return strings.HasPrefix(pod.Name, manager.Deployment+"-") }), err
	}
	doomed, err := list(ctx)
	if err != nil {
		return err
	}
	for _, pod := range doomed {
		out.Printf("%s does not acknowledge its pauses. Deleting its pod %s, and waiting for the Node %s to confirm its end.", manager.Name, pod.Name, pod.Spec.NodeName)
		// With no grace at all, the pod would go without that confirmation.
		if err := f.fleet.Client.Delete(ctx, &pod, client.GracePeriodSeconds(1), client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		left, err := list(ctx)
		return !slices.ContainsFunc(left, func(pod corev1.Pod) bool {
			return slices.ContainsFunc(doomed, func(old corev1.Pod) bool { return old.UID == pod.UID })
		}), err
	})
}

// Lift puts the webhooks back.
func (f *Fence) Lift(ctx context.Context) error {
	_, err := setExemption(ctx, f.fleet, f.fleet.Client, false)
	return err
}
