package instances

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

func mirroringCases(c *f.Cases) {
	c.SlowIt("writes nothing in a minute to a settled fleet under either authority or both", func(t *f.T) {
		t.StartMixedFleet()
		quiet := t.AwaitQuiet()
		// A write that changes nothing shows in no resourceVersion.
		writes := func() (own []string) {
			if sb != nil {
				all, err := sb.Writes()
				t.Expect(err).NotTo(HaveOccurred())
				own = f.Matching(all, t.Name)
			}
			return own
		}
		before := writes()
		t.Consistently(func() map[string]string { return t.Versions() }, time.Minute, time.Second).Should(Equal(quiet))
		t.Expect(writes()[len(before):]).To(BeEmpty())
	})

	for _, home := range f.BothSides {
		away := mapi.Other(home)
		c.SlowIt(fmt.Sprintf("scales a set from %s both ways on either side, while its members keep their authority", home), func(t *f.T) {
			set, _ := t.StartSet(home, 0)
			set.Scale(home, 2)
			natives := set.AwaitMembers(2)
			t.HandOver(away, set)
			set.Scale(away, 3)
			newAuthority := f.CAPI // A Machine API set's new Machines take its template's.
			if away == f.MAPI {
				newAuthority = set.MAPI().Spec.Template.Spec.AuthoritativeAPI
			}
			t.Expect(f.Authorities(set.AwaitMembers(3))).To(ConsistOf(home, home, newAuthority))

			markForDeletion(t, natives[0], away)
			set.Scale(away, 2)
			t.Expect(set.AwaitMembers(2)).To(And(ContainElement(natives[1]), Not(ContainElement(natives[0]))))
			t.HandOver(home, set)
			set.Scale(home, 0)
			set.AwaitMembers(0)
			t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 3, Terminated: 3}))
			t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))

			t.Delete(set.On(home))
			t.Until(func(g Gomega) { g.Expect(f.Names(t.Fleet())).To(BeEmpty()) })
		})
	}

	c.It("has ClusterAPI run the Machines of a MachineAPI set whose template asks for it", func(t *f.T) {
		_, members := t.StartSet(f.MAPI, 1, func(set *mapiv1.MachineSet) { set.Spec.Template.Spec.AuthoritativeAPI = f.CAPI })
		t.Expect(f.Authorities(members)).To(ConsistOf(f.CAPI))
		t.ExpectEC2(1, 0)
	})

	c.SlowIt("mirrors the members of a ClusterAPI set at rest as soon as a MachineAPI set is created over it", func(t *f.T) {
		set := startNativeSet(t, 2)
		t.AwaitQuiet()
		t.Expect(t.Own(&mapiv1.MachineSetList{}, &mapiv1.MachineList{})).To(BeEmpty())

		over := t.WorkerSet("", f.CAPI, 5)
		t.Configure(&over.Spec.Template.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.InstanceType = "t3.nano" })
		t.Create(over)
		t.AwaitSettled(f.CAPI, set)
		t.Expect(f.Authorities(set.AwaitMembers(2))).To(HaveEach(f.CAPI))
		t.Expect(f.ProviderConfig(set.MAPI().Spec.Template.Spec).InstanceType).To(Equal(set.Template().Spec.Template.Spec.InstanceType))
		t.ExpectEC2(2, 0)
	})

	c.SlowIt("lets a MachineAPI Machine that is created over a ClusterAPI one adopt it", func(t *f.T) {
		machine := startNativeMachine(t)
		t.Create(t.Worker("", f.CAPI))
		t.Until(func(g Gomega) { f.Running(g, machine) })
		t.HandOver(f.MAPI, machine)
		t.ExpectEC2(1, 0)
	})

	c.SlowIt("refuses a set whose name an unrelated ClusterAPI set has, and leaves that one alone", func(t *f.T) {
		set := startNativeSet(t, 1)
		t.Eventually(set.CAPI).Should(HaveField("Annotations", HaveKey(keys.RecordAnnotation)))
		native, written := set.CAPI(), writesToClusterAPI(t)
		t.PastPolicies().Create(t.WorkerSet("", f.MAPI, 0))
		t.AwaitCondition(set, mapi.SynchronizedCondition, "^False NameClash")
		t.Request(f.CAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused")
		t.Delete(set.MAPI())
		t.ExpectEC2(1, 0)
		expectLeftAlone(t, native, set.CAPI(), written)
		t.Expect(t.Own(&mapiv1.MachineList{})).To(BeEmpty())
	})

	c.SlowIt("refuses a Machine whose name an unrelated ClusterAPI Machine has, and leaves that one alone", func(t *f.T) {
		machine := startNativeMachine(t)
		native := machine.CAPI()
		t.PastPolicies().Create(t.Worker("", f.MAPI))
		t.AwaitCondition(machine, mapi.SynchronizedCondition, "^False NameClash")
		t.Until(func(g Gomega) { g.Expect(machine.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseRunning))) })
		t.Delete(machine.MAPI())
		t.Until(func(g Gomega) { g.Expect(f.Exists(machine.MAPI())).To(BeFalse()) })
		t.ExpectEC2(2, 1)
		expectLeftAlone(t, native, machine.CAPI(), nil)
	})

	c.It("launches nothing for a Machine under ClusterAPI that has an instance but no counterpart", func(t *f.T) {
		restored := t.Worker("", f.CAPI)
		restored.Spec.ProviderID = new("aws:///us-east-1a/i-00000000000000000")
		t.Create(restored)
		t.AwaitCondition(t.Machine(t.Name), mapi.SynchronizedCondition, "^False AuthorityMissing")
		t.ExpectEC2(0, 0)
		t.Expect(f.Exists(t.Machine(t.Name).CAPI())).To(BeFalse())
	})

	c.It("undoes an edit to a mirror, with an Event that names the field and both values", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		set.Scale(f.CAPI, 7)
		t.AwaitWarning(`^EditUndone.*spec.replicas.*(7.*0|0.*7)`)
		t.Until(func(g Gomega) { g.Expect(set.Replicas()).To(HaveEach(BeZero())) })
		t.ExpectEC2(0, 0)
	})

	c.SlowIt("carries the removal of a hook", func(t *f.T) {
		const hook = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/backup"
		machine := t.StartMachine(f.MAPI)
		t.Patch(machine.MAPI(), `{"spec":{"lifecycleHooks":{"preDrain":[{"name":"backup","owner":"e2e"}]}}}`)
		t.Until(func(g Gomega) { g.Expect(machine.CAPI().Annotations).To(HaveKeyWithValue(hook, "e2e")) })
		t.Patch(machine.MAPI(), `{"spec":{"lifecycleHooks":{"preDrain":null}}}`)
		t.Until(func(g Gomega) { g.Expect(machine.CAPI().Annotations).NotTo(HaveKey(hook)) })
	})

	c.SlowIt("replaces a mirror AWSMachine that is deleted or differs in an immutable field, paused and with its providerID", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		for _, spoil := range []func(){
			func() { t.Delete(machine.AWS()) },
			func() { setInstanceType(t, machine.MAPI(), "m6i.2xlarge") },
		} {
			old := machine.AWS().UID
			spoil()
			t.Until(func(g Gomega) {
				g.Expect(machine.AWS().UID).NotTo(Equal(old))
				f.Running(g, machine)
			})
		}
		t.Expect(machine.AWS().Spec.InstanceType).To(Equal("m6i.2xlarge"))
		t.ExpectEC2(1, 0)
	})

	c.It("makes a new template for a new instance type, and then deletes the old one", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		old := set.Template()
		f.Edit(t, set.MAPI(), func(set *mapiv1.MachineSet) {
			t.Configure(&set.Spec.Template.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.InstanceType = "m6i.2xlarge" })
		})
		t.Until(func(g Gomega) {
			g.Expect(set.Template().Spec.Template.Spec.InstanceType).To(Equal("m6i.2xlarge"))
			g.Expect(f.Names(t.Own(&awsv1.AWSMachineTemplateList{}))).To(ConsistOf(And(Equal(set.Template().Name), Not(Equal(old.Name)))))
		})
	})

	c.It("deletes a generated template once it is unused, and never a user's own", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		t.Expect(set.Template().Annotations).NotTo(HaveKey(clusterv1.PausedAnnotation))
		own := repoint(t, set, "m6i.2xlarge")
		onlyOwn := func(g Gomega) { g.Expect(f.Names(t.Own(&awsv1.AWSMachineTemplateList{}))).To(ConsistOf(own.Name)) }
		t.Until(onlyOwn)
		t.HandOver(f.MAPI, set)
		t.Delete(set.MAPI())
		t.AwaitGone(set)
		t.Until(onlyOwn)
		t.Stays(onlyOwn)
	})

	c.SlowIt("keeps a generated template while another set uses it", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		shared := set.Template()
		other := &clusterv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: shared.Namespace, Name: t.Name + "-other"}, Spec: set.CAPI().Spec}
		t.Create(other)
		t.Delete(set.MAPI())
		t.AwaitGone(set)
		t.Stays(func(g Gomega) { g.Expect(f.Names(t.Own(&awsv1.AWSMachineTemplateList{}))).To(ConsistOf(shared.Name)) })
		t.Delete(other)
		t.Until(func(g Gomega) { g.Expect(f.Names(t.Fleet())).To(BeEmpty()) })
	})
}

// expectLeftAlone leaves status to the audit log, since Cluster API may add to its own at any time.
func expectLeftAlone(t *f.T, before, after client.Object, earlier []string) {
	before.SetResourceVersion(after.GetResourceVersion())
	t.Expect(meta.AsPartialObjectMetadata(after)).To(Equal(meta.AsPartialObjectMetadata(before)))
	if sb != nil {
		writes, err := sb.Writes()
		t.Expect(err).NotTo(HaveOccurred())
		t.Expect(f.Matching(writes, t.Name)).NotTo(BeEmpty())
		t.Expect(writesToClusterAPI(t)).To(HaveLen(len(earlier)))
	}
}

func startNativeSet(t *f.T, replicas int32) f.Set {
	native, template := t.NativeSet(replicas)
	t.Create(template, native)
	set := t.Set(t.Name)
	t.Until(func(g Gomega) { g.Expect(set.CAPI().Status.ReadyReplicas).To(HaveValue(Equal(replicas))) })
	return set
}

func startNativeMachine(t *f.T) f.Machine {
	native, infra := t.NativeMachine()
	t.Create(infra, native)
	machine := t.Machine(t.Name)
	t.Until(func(g Gomega) {
		g.Expect(machine.CAPI().Status.Phase).To(BeEquivalentTo(clusterv1.MachinePhaseRunning))
	})
	return machine
}

func setInstanceType(t *f.T, machine *mapiv1.Machine, instanceType string) {
	f.Edit(t, machine, func(machine *mapiv1.Machine) {
		t.Configure(&machine.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.InstanceType = instanceType })
	})
}

// markForDeletion marks the Machine on its authority, and waits until a set on that side would see the mark.
func markForDeletion(t *f.T, machine f.Machine, seenBy f.Side) {
	marks := map[f.Side]string{f.MAPI: "machine.openshift.io/delete-machine", f.CAPI: clusterv1.DeleteMachineAnnotation}
	side := f.Authority(machine)
	t.Patch(machine.On(side), `{"metadata":{"annotations":{%q:"true"}}}`, marks[side])
	t.Until(func(g Gomega) { g.Expect(machine.On(seenBy).GetAnnotations()).To(HaveKey(marks[seenBy])) })
}

// repoint changes a Cluster API set's instance type as an admin would: with a template of their own.
func repoint(t *f.T, set f.Set, instanceType string) *awsv1.AWSMachineTemplate {
	own := &awsv1.AWSMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: set.Name + "-own"}, Spec: set.Template().Spec}
	own.Spec.Template.Spec.InstanceType = instanceType
	t.Create(own)
	t.Patch(set.CAPI(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":%q}}}}}`, own.Name)
	t.Until(func(g Gomega) {
		g.Expect(f.ProviderConfig(set.MAPI().Spec.Template.Spec).InstanceType).To(Equal(instanceType))
	})
	return own
}

func writesToClusterAPI(t *f.T) []string {
	if sb == nil {
		return nil
	}
	writes, err := sb.Writes()
	t.Expect(err).NotTo(HaveOccurred())
	return f.Matching(writes, clusterv1.GroupVersion.Group+".*"+t.Name)
}
