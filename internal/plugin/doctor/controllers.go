package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/fitness"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/takeover"
)

const capi = string(mapi.CAPIManager)

// patience is how long a controller has to answer an object before it counts as not acting.
const patience = 10 * time.Second

// controller is one of ours, or one of Cluster API's managers.
type controller struct {
	name       string
	deployment *appsv1.Deployment
	// down says that it is not running, and how that is known.
	down string
}

func (c controller) whyNoPod(s *takeover.Survey) string {
	switch d := c.deployment; {
	case d == nil:
		return c.name + " is not running: it has no Deployment"
	case fitness.Unready(d):
		return fmt.Sprintf("%s is not running: %s", c.name, s.WhyNotReady(d))
	}
	return ""
}

func (c controller) wayOut() string {
	if d := c.deployment; d != nil && ptr.Deref(d.Spec.Replicas, 1) == 0 {
		return fmt.Sprintf("start it with oc scale -n %s deployment/%s --replicas 1", d.Namespace, d.Name)
	} else if d != nil {
		return fmt.Sprintf("read oc logs -n %[1]s deployment/%[2]s, and restart it with oc rollout restart -n %[1]s deployment/%[2]s", d.Namespace, d.Name)
	}
	return "OpenShift's Cluster API operator creates it: give the cluster back with oc handover uninstall, and read oc get clusteroperator cluster-api"
}

// examine returns what migrate has found, or would, against the provider's credentials. addDrains looks at those of CAPI.
func examine(ctx context.Context, f *fleet.Fleet) (*handover.Obstacle, error) {
	unfit, err := f.Examine(ctx)
	return lo.Ternary(unfit != nil && unfit.Who == mapi.CAPIManager, handover.CheckProbe(f.Facts), unfit), err
}

// neglected returns, for each controller, the objects that have waited for it all through the patience. It returns as
// soon as there are none.
func neglected(ctx context.Context, f *fleet.Fleet, controllers []string) (map[string][]string, error) {
	still, err := waiting(ctx, f, controllers)
	for deadline := time.Now().Add(patience); err == nil && len(still) > 0 && time.Now().Before(deadline); {
		f.Await(ctx)
		var now sets.Set[debt]
		now, err = waiting(ctx, f, controllers)
		still, err = still.Intersection(now), cmp.Or(err, ctx.Err())
	}
	sorted := slices.SortedFunc(maps.Keys(still), func(a, b debt) int { return cmp.Compare(a.object, b.object) })
	return lo.GroupByMap(sorted, func(d debt) (string, string) { return d.controller, d.object }), err
}

// debt is an answer that a controller owes to an object.
type debt struct{ controller, object string }

func waiting(ctx context.Context, f *fleet.Fleet, controllers []string) (sets.Set[debt], error) {
	groups, err := f.Select(ctx, fleet.Scope{})
	pairs := lo.FlatMap(groups, func(g *fleet.Group, _ int) []*pair.Pair { return g.Pairs() })
	// While migrate is at work, requests may be queued.
	migrating := slices.ContainsFunc(pairs, (*pair.Pair).UnderWay)
	debts := sets.New[debt]()
	for _, p := range pairs {
		for _, controller := range controllers {
			if waitsFor(p, controller) && (controller != fleet.Migrate || !migrating) {
				debts.Insert(debt{controller, fleet.Name(p.Kind, p.Name)})
			}
		}
	}
	return debts, err
}

// waitsFor reports whether the pair shows something that the controller answers at once when it works.
func waitsFor(p *pair.Pair, controller string) bool {
	switch {
	case fleet.HasRequest(p) && string(mapi.Awaited(p.MAPI)) == controller && !mapi.HandoverIs(p.MAPI, mapi.ReasonRolledBack) && !mapi.HandoverIs(p.MAPI, mapi.ReasonRefused):
		return true
	case controller == capi:
		set, isSet := p.CAPI.(*clusterv1.MachineSet)
		return pauseUnanswered(p, p.CAPI) || isSet && pair.Present(set) && !safety.PauseAcknowledged(set) && set.Status.ObservedGeneration < set.Generation
	case controller == string(p.Facts.ProviderManager()):
		return p.Kind == pair.Machine && p.CAPI != nil && pauseUnanswered(p, p.Infra)
	case !pair.Present(p.MAPI), p.Held(pair.MAPI) || p.Held(pair.CAPI):
		return false
	case controller == fleet.MAPIMachine:
		return waitsForMAPIMachine(p)
	case controller == fleet.Migrate:
		return p.State().HasRequest() && mapi.CurrentHandover(p.MAPI) == nil
	case p.Unmirrored():
		return p.CAPI != nil && p.Clash() == nil
	}
	synchronized, authority := mapi.Condition(p.MAPI, mapi.SynchronizedCondition), p.On(p.Leader())
	return !p.State().HasRequest() && !p.UnderWay() && (synchronized == nil || synchronized.Status == corev1.ConditionUnknown ||
		synchronized.Status == corev1.ConditionTrue && pair.Present(authority) && authority.GetGeneration() > p.State().SynchronizedGeneration)
}

func pauseUnanswered(p *pair.Pair, obj client.Object) bool {
	if !pair.Present(obj) || p.Facts.Cluster == nil {
		return false
	}
	_, paused := safety.Pause(obj)
	return safety.PauseAcknowledged(obj) != (paused || ptr.Deref(p.Facts.Cluster.Spec.Paused, false))
}

func waitsForMAPIMachine(p *pair.Pair) bool {
	if p.State().Authority != mapi.MachineAPI {
		return !safety.PauseAcknowledged(p.MAPI)
	}
	set, isSet := p.MAPI.(*mapiv1.MachineSet)
	return !mapi.ConditionIs(p.MAPI, mapi.PausedCondition, corev1.ConditionFalse) || isSet && set.Status.ErrorReason == nil && set.Status.ObservedGeneration < set.Generation
}
