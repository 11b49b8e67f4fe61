package fleet_test

import (
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
)

func TestSelect(t *testing.T) {
	g := NewWithT(t)
	cluster := fleettest.New(t, "b", "a")
	cluster.Add(fleettest.Machine("a", ""), fleettest.Machine("bastion", ""))
	selected := func(scope fleet.Scope) (names []string, err error) {
		groups, err := cluster.Read().Select(t.Context(), scope)
		for _, group := range groups {
			names = append(names, fmt.Sprint(group.Name(), " ", len(group.Machines())))
		}
		return names, err
	}
	g.Expect(selected(fleet.Scope{})).To(HaveExactElements("a 2", "b 2", "machine/a 1", "machine/bastion 1"))
	g.Expect(selected(fleet.Scope{Selector: labels.SelectorFromSet(labels.Set{"set": "b"})})).To(HaveExactElements("b 2"))
	g.Expect(selected(fleet.Scope{Names: []string{"bastion", "machine/a", "a-0", "b-0", "machineset.machine.openshift.io/a", "a"}})).
		To(HaveExactElements("machine/bastion 1", "machine/a 1", "machine/b-0 1", "a 2"))
	_, err := selected(fleet.Scope{Names: []string{"c", "node/a"}})
	g.Expect(err).To(MatchError(And(ContainSubstring(`no MachineSet or Machine "c"`), ContainSubstring("machineset/NAME"))))
}

func TestRequestsDoNotGrowWithTheFleet(t *testing.T) {
	requests := func(sets ...string) (n int) {
		cluster := fleettest.New(t, sets...)
		cluster.Intercept.List = func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			n++
			return c.List(ctx, list, options...)
		}
		cluster.Intercept.Get = func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			n++
			return c.Get(ctx, key, obj)
		}
		NewWithT(t).Expect(cluster.Read().Select(t.Context(), fleet.Scope{})).To(HaveLen(len(sets)))
		return n
	}
	NewWithT(t).Expect(requests("a", "b", "c", "d")).To(Equal(requests("a")))
}

func TestInstancesTellScalingFromLoss(t *testing.T) {
	g := NewWithT(t)
	cluster := fleettest.New(t, "a")
	census := func() fleet.Census {
		group, err := cluster.Read().Group(t.Context(), pair.MachineSet, "a")
		g.Expect(err).NotTo(HaveOccurred())
		return group.Census()
	}
	before := census()
	since := func() (instances fleet.Instances) {
		instances.Compare(before, census())
		return instances
	}

	cluster.Add(fleettest.Machine("a-2", "a"))
	g.Expect(since()).To(Equal(fleet.Instances{Unchanged: 2}))
	g.Expect(cluster.Delete(t.Context(), cluster.Object("a-1"))).To(Succeed())
	g.Expect(since().Changed).To(ConsistOf(And(HaveField("Machine", "a-1"), HaveField("After", ""))))
	cluster.Edit("a", func(set client.Object) { set.(*mapiv1.MachineSet).Spec.Replicas = new(int32(1)) })
	g.Expect(since()).To(Equal(fleet.Instances{Unchanged: 1, ScaledAway: 1}))
	cluster.Edit("a-0", func(machine client.Object) {
		machine.(*mapiv1.Machine).Spec.ProviderID = new("aws:///eu-west-1a/i-new")
	})
	g.Expect(since().Changed).To(ConsistOf(And(HaveField("Machine", "a-0"), HaveField("After", "i-new"))))
}
