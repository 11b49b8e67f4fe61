package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// view is a set at one moment.
type view struct {
	*fleet.Group
	fleet *fleet.Fleet
	// side is in charge of the set, and set is its object there, or nil.
	side pair.Side
	set  client.Object
	// surges are the new Machines that wait outside it.
	surges []*pair.Pair
}

func (r *Roll) look(ctx context.Context, name string) (*view, error) {
	group, err := r.fleet.Group(ctx, pair.MachineSet, name)
	if err != nil {
		return nil, err
	}
	v := &view{Group: group, fleet: r.fleet, side: fleet.InCharge(group.Root)}
	v.set = group.Root.On(v.side)
	for _, side := range pair.Sides {
		machines, err := pair.List(ctx, r.fleet.Reader(), pair.Machine.NewList(side), v.Root.Namespace(side), labels.Everything())
		if err != nil {
			return nil, err
		}
		for _, machine := range machines {
			if machine.GetAnnotations()[keys.SurgeAnnotation] != surgeFor(name) {
				continue
			}
			surge, err := v.machine(ctx, machine.GetName())
			if err != nil {
				return nil, err
			} else if !fleet.Leaving(surge) {
				v.surges = append(v.surges, surge)
			}
		}
	}
	slices.SortFunc(v.surges, func(a, b *pair.Pair) int { return strings.Compare(a.Name, b.Name) })
	return v, nil
}

func (v *view) machine(ctx context.Context, name string) (*pair.Pair, error) {
	return pair.Observe(ctx, v.fleet.Reader(), v.fleet.Facts, pair.Machine, name)
}

// staying returns the members that the set counts, in the order in which they should go.
func (v *view) staying() []*pair.Pair {
	members := lo.Filter(v.Members, func(m *pair.Pair, _ int) bool { return !fleet.Leaving(m) && v.Root.Counts(v.side, m.On(v.side)) })
	marked, others := lo.FilterReject(members, func(m *pair.Pair, _ int) bool { return pair.HasDeleteMark(m.On(v.side)) })
	return append(marked, others...)
}

// unsettled says what keeps the set from scaling just now, or "".
func (v *view) unsettled() string {
	_, paused := safety.Pause(v.set)
	switch {
	case fleet.HasRequest(v.Root) || v.Root.UnderWay():
		return "a request for a handover stands: let it end, or run oc handover cancel " + v.Name()
	case v.Root.Held(v.side):
		return "the set has been restored, and is still held"
	case v.side == pair.CAPI && paused:
		return "the set is paused: remove its annotation " + clusterv1.PausedAnnotation
	}
	return ""
}

// refusal returns why the set cannot be rolled, or nil.
func (v *view) refusal(ctx context.Context) error {
	if !pair.Present(v.set) {
		return errors.New("the set is gone, or being deleted")
	}
	if why := v.unsettled(); why != "" {
		return errors.New(why)
	}
	if owner := metav1.GetControllerOfNoCopy(v.set); owner != nil && owner.Kind == "MachineDeployment" {
		return fmt.Errorf("the MachineDeployment %s rolls this set: edit that", owner.Name)
	}
	if set, ofCAPI := v.set.(*clusterv1.MachineSet); ofCAPI && (v.Root.Infra == nil || set.Spec.Template.Spec.Bootstrap.ConfigRef.IsDefined()) {
		return errors.New("its template is missing, or has bootstrap.configRef: name one that exists, with bootstrap.dataSecretName")
	}
	surge := v.newSurge()
	if pair.HasDeleteMark(surge) {
		return errors.New("its template has a delete mark, so the set could not tell old Machines from new: take that out")
	}
	sets, err := pair.List(ctx, v.fleet.Reader(), pair.MachineSet.NewList(v.side), v.set.GetNamespace(), labels.Everything())
	for _, set := range sets {
		if rival := (&pair.Pair{Kind: pair.MachineSet, MAPI: set, CAPI: set}); rival.Selector(v.side).Matches(labels.Set(surge.GetLabels())) {
			return fmt.Errorf("the set %s would count a new Machine before it is ready: replace it by one that selects by %s", set.GetName(), mapi.SetLabel)
		}
	}
	return err
}
