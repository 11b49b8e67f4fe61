package mirror

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// autoscaled returns a cluster whose set the autoscaler may scale. Its mirror is in Cluster API, as for 5.0's
// autoscaler once the set has returned under it.
func autoscaled(t *testing.T) *fixture {
	f := newFixture(t)
	set := f.mapi()
	set.Annotations = map[string]string{keys.MAPIMaxSize: "9"}
	f.Expect(f.live.Update(f.ctx, set)).To(Succeed())
	f.Expect(f.sync()).To(Succeed())
	return f
}

func (f *fixture) expectReplicas(want int32) {
	f.THelper()
	f.Expect(f.sync()).To(Succeed())
	f.Expect([]int32{*f.mapi().Spec.Replicas, *f.capi().Spec.Replicas}).To(HaveEach(want))
}

// forwardAndCrash lets sync write to the authority, but not bring the mirror's marker up to date.
func (f *fixture) forwardAndCrash() {
	f.beforePatch = func(obj client.Object, _ bool) error {
		if _, isMirror := obj.(*clusterv1.MachineSet); isMirror {
			return errors.New("killed")
		}
		return nil
	}
	f.Expect(f.sync()).To(MatchError(ContainSubstring("killed")))
	f.beforePatch = nil
}

func TestOnlyAnAutoscaledSetsCountIsForwarded(t *testing.T) {
	f := autoscaled(t)
	f.scale(pair.CAPI, 3)
	f.expectReplicas(3)
	f.Expect(f.lostEdits()).To(BeEmpty())

	f = newFixture(t)
	f.scale(pair.CAPI, 3)
	f.expectReplicas(1)
	f.Expect(f.lostEdits()).To(ConsistOf(HavePrefix("EditUndone")))
}

func TestTheAuthorityWinsIfBothSidesScale(t *testing.T) {
	f := autoscaled(t)
	f.scale(pair.CAPI, 3)
	f.scale(pair.MAPI, 5)
	f.expectReplicas(5)
	f.Expect(f.lostEdits()).To(ConsistOf(ContainSubstring("spec.replicas")))
}

func TestAnEditInTheMiddleOfAForwardIsNeitherLostNorRevived(t *testing.T) {
	for name, second := range map[string]struct {
		side     pair.Side
		replicas int32
	}{
		"the mirror goes on":          {pair.CAPI, 4},
		"the mirror takes it back":    {pair.CAPI, 1},
		"the authority goes on":       {pair.MAPI, 4},
		"the authority takes it back": {pair.MAPI, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := autoscaled(t)
			f.scale(pair.CAPI, 3)
			f.forwardAndCrash()
			f.Expect(f.mapi().Spec.Replicas).To(HaveValue(BeEquivalentTo(3)))

			f.scale(second.side, second.replicas)
			f.expectReplicas(second.replicas)
			f.Expect(f.lostEdits()).To(BeEmpty())
		})
	}
}

func TestAMirrorListsTheNamesThatMachineAPIWould(t *testing.T) {
	type addresses = []corev1.NodeAddress
	dns := func(name string) corev1.NodeAddress {
		return corev1.NodeAddress{Type: corev1.NodeInternalDNS, Address: name}
	}
	ip, public := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "10.0.0.8"}, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "192.0.2.1"}
	own, name := dns("host.ec2.internal"), corev1.NodeAddress{Type: corev1.NodeHostName, Address: "host.ec2.internal"}
	for what, c := range map[string]struct{ stored, reported, want addresses }{
		"a name is left out":    {addresses{ip, own, name}, addresses{own, ip}, addresses{ip, own, name}},
		"an address goes":       {addresses{ip, public, own, name}, addresses{ip, own}, addresses{ip, own, name}},
		"an address comes":      {addresses{ip, own, name}, addresses{ip, public, own}, addresses{ip, public, own, name}},
		"the host is renamed":   {addresses{own, name}, addresses{dns("new.ec2.internal"), dns("new.a")}, addresses{dns("new.ec2.internal"), dns("new.a")}},
		"two domains":           {nil, addresses{own, dns("host.a b")}, addresses{own, dns("host.a"), dns("host.b")}},
		"two domains as before": {addresses{dns("host.b"), dns("host.a"), own}, addresses{own, dns("host.a b")}, addresses{dns("host.b"), dns("host.a"), own}},
		"no domain":             {nil, addresses{own, ip}, addresses{own, ip, dns("host")}},
		"all go":                {addresses{name}, nil, addresses{}},
	} {
		mirror := &mapiv1.Machine{Status: mapiv1.MachineStatus{Addresses: c.reported}}
		completeHostNames(&mapiv1.Machine{Status: mapiv1.MachineStatus{Addresses: c.stored}}, mirror)
		NewWithT(t).Expect(mirror.Status.Addresses).To(Equal(c.want), what)
	}
}
