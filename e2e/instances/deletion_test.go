package instances

import (
	"fmt"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func deletionCases(c *f.Cases) {
	c.It("the MachineAPI set after a whole handover retires its copies and terminates nothing", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 3)
		t.HandOver(f.CAPI, set.Whole()...)
		t.Delete(set.MAPI())
		t.Until(func(g Gomega) { g.Expect(t.Own(&mapiv1.MachineSetList{}, &mapiv1.MachineList{})).To(BeEmpty()) })
		t.ExpectEC2(3, 0)
		t.Expect(set.Members()).To(Equal(members))
		t.Expect(t.Fleet()).To(HaveEach(And(HaveField("GetDeletionTimestamp()", BeNil()), HaveField("GetFinalizers()", Not(ContainElement(keys.SyncFinalizer))))))

		set.Scale(f.CAPI, 2)
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 3, Terminated: 1}))
	})

	c.SlowIt("a mirror set on the MachineAPI side keeps the members still under MachineAPI running", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 2)
		t.HandOver(f.CAPI, set, members[0])
		t.Delete(set.MAPI())
		t.Until(func(g Gomega) {
			g.Expect(f.Names(t.Own(&mapiv1.MachineSetList{}, &mapiv1.MachineList{}))).To(ConsistOf(members[1].Name))
		})
		t.ExpectEC2(2, 0)
		t.Until(func(g Gomega) { f.Running(g, members[1]) })
	})

	c.It("a mirror set on the ClusterAPI side rebuilds it and terminates nothing", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 2)
		t.HandOver(f.CAPI, members[0])
		old := set.CAPI()
		t.Delete(old)
		t.Until(func(g Gomega) {
			g.Expect(set.CAPI().UID).NotTo(Equal(old.UID))
			f.Settled(g, set, f.MAPI)
			g.Expect(members[1].CAPI().OwnerReferences).To(ConsistOf(HaveField("UID", set.CAPI().UID)))
		})
		t.Expect(set.AwaitMembers(2)).To(Equal(members))

		// sync gives no authority an owner. The set adopts that member once it is in charge.
		t.HandOver(f.CAPI, set)
		t.Until(func(g Gomega) {
			g.Expect(members[0].CAPI().OwnerReferences).To(ContainElement(HaveField("UID", set.CAPI().UID)))
		})
		t.Expect(set.AwaitMembers(2)).To(Equal(members))
		t.ExpectEC2(2, 0)
	})

	for _, authority := range f.BothSides {
		c.SlowIt(fmt.Sprintf("a set that %s leads takes both sides, its members under either, and its template", authority), func(t *f.T) {
			set, members := t.StartSet(authority, 2)
			t.HandOver(mapi.Other(authority), members[0])
			t.Delete(set.On(authority))
			t.Until(func(g Gomega) { g.Expect(f.Names(t.Fleet())).To(BeEmpty()) })
			t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2, Terminated: 2}))
		})

		for _, deleted := range f.BothSides {
			c.SlowIt(fmt.Sprintf("the %s side of a Machine that %s leads takes both, and the instance", deleted, authority), func(t *f.T) {
				machine := t.StartMachine(authority)
				t.Delete(machine.On(deleted))
				t.AwaitGone(machine)
				t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 1, Terminated: 1}))
			})
		}
	}

	c.SlowIt("a Machine whose mirror has someone else's finalizer removes the mirror all the same", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		f.Edit(t, machine.CAPI(), func(mirror *clusterv1.Machine) { mirror.Finalizers = append(mirror.Finalizers, f.Hold) })
		t.Delete(machine.MAPI())
		t.AwaitGone(machine)
	})
}
