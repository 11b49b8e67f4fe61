package instances

import (
	"fmt"
	"reflect"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

func handoverCases(c *f.Cases) {
	for _, home := range f.BothSides {
		c.It(fmt.Sprintf("takes a set and its members from %s there and back, unseen by EC2", home), func(t *f.T) {
			set, members := t.StartSet(home, 2)
			written := set.On(home)
			t.HandOver(mapi.Other(home), set.Whole()...)
			t.Expect(set.AwaitMembers(2)).To(Equal(members))
			t.HandOver(home, set.Whole()...)
			t.Expect(set.AwaitMembers(2)).To(Equal(members))
			t.Expect(set.On(home)).To(HaveField("Spec", Equal(specOf(written))))
			t.ExpectEC2(2, 0)
			t.Expect(set.Holder()).To(BeEmpty())
			t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
		})

		c.SlowIt(fmt.Sprintf("takes a Machine without a set from %s there and back, unseen by EC2", home), func(t *f.T) {
			machine := t.StartMachine(home)
			awsMachine := machine.AWS().UID
			t.HandOver(mapi.Other(home), machine)
			t.HandOver(home, machine)
			t.Until(func(g Gomega) { f.Running(g, machine) })
			t.ExpectEC2(1, 0)
			t.Expect(machine.AWS().UID).To(Equal(awsMachine))
			t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
		})
	}

	c.SlowIt("gives ClusterAPI the new Machine when the request also raises replicas", func(t *f.T) {
		set, old := t.StartSet(f.MAPI, 1)
		t.Patch(set.MAPI(), `{"spec":{"authoritativeAPI":"ClusterAPI","replicas":2}}`)
		t.AwaitSettled(f.CAPI, set)
		members := set.AwaitMembers(2)
		t.Expect(members).To(ContainElement(old[0]))
		t.Expect(f.Authority(old[0])).To(Equal(f.MAPI))
		t.Expect(f.Authorities(members)).To(ConsistOf(f.MAPI, f.CAPI))
		t.ExpectEC2(2, 0)
	})

	c.It("is refused, by name, for a set with a member that cannot be mirrored", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 1)
		member := t.Machine(t.Name + "-odd")
		odd := t.Worker("-odd", f.MAPI)
		odd.Labels = set.MAPI().Spec.Template.Labels
		odd.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set.MAPI(), mapiv1.GroupVersion.WithKind("MachineSet"))}
		t.Configure(&odd.Spec, func(config *mapiv1.AWSMachineProviderConfig) {
			config.BlockDevices = append(config.BlockDevices, mapiv1.BlockDeviceMappingSpec{
				DeviceName: new("/dev/sdb"), EBS: &mapiv1.EBSBlockDeviceSpec{VolumeSize: new(int64(8)), DeprecatedDeleteOnTermination: new(false)},
			})
		})
		t.Patch(set.Members()[0].MAPI(), `{"metadata":{"annotations":{"machine.openshift.io/delete-machine":"true"}}}`)
		t.Create(odd)
		t.Until(func(g Gomega) {
			g.Expect(set.Members()).To(Equal([]f.Machine{member}))
			g.Expect(member.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseRunning)))
		})
		t.AwaitCondition(member, mapi.SynchronizedCondition, "^False .*deleteOnTermination")

		t.Request(f.CAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused.*"+member.Name)
		t.ExpectEC2(2, 1)
		t.Expect(f.Authority(set)).To(Equal(f.MAPI))
		t.Expect(set.CAPI().Annotations).To(HaveKey(clusterv1.PausedAnnotation))
	})

	c.SlowIt("waits for a draining member, and loses no healthy Machine", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 2)
		draining, healthy := members[0], members[1]
		_, release := draining.RunPod()
		t.Delete(draining.MAPI())
		t.Until(func(g Gomega) { g.Expect(set.Members()).To(HaveLen(3)) })

		t.Request(f.CAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Waiting.*"+draining.Name)
		t.Stays(func(g Gomega) { g.Expect(f.Authority(set)).To(Equal(f.MAPI)) })
		release()
		t.AwaitSettled(f.CAPI, set)
		t.Expect(set.AwaitMembers(2)).To(ContainElement(healthy))
		t.ExpectEC2(3, 1)
	})

	c.SlowIt("waits for a Machine that is being deleted, which one controller finishes", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		_, release := machine.RunPod()
		held := t.HoldLease(machine) // OpenShift denies a request that follows the deletion.
		t.Request(f.CAPI, machine)
		t.Delete(machine.MAPI())
		t.Delete(held)
		t.AwaitCondition(machine, mapi.HandoverCondition, "^False Waiting.*delet")
		t.Expect(f.Shell{Kubeconfig: env.Kubeconfig()}.Within(t).Handover(0, "cancel", machine.Name)).To(ContainSubstring("No request stands"))
		t.ExpectDeletionHeld(1)
		release()
		t.AwaitGone(machine)
	})

	c.It("waits for a user's own pause to go, and never removes it", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		t.Patch(set.CAPI(), `{"metadata":{"annotations":{%q:"maintenance"}}}`, clusterv1.PausedAnnotation)
		t.Request(f.MAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Waiting.*"+clusterv1.PausedAnnotation)
		t.Expect(set.CAPI().Annotations).To(HaveKeyWithValue(clusterv1.PausedAnnotation, "maintenance"))
		t.Patch(set.CAPI(), `{"metadata":{"annotations":{%q:null}}}`, clusterv1.PausedAnnotation)
		t.AwaitSettled(f.MAPI, set)
	})

	c.SlowIt("leaves a set alone while someone else holds its Lease, and catches up on the release", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		held := t.HoldLease(set)
		t.Label(set.MAPI(), "edit")
		t.Label(members[0].MAPI(), "edit")
		t.Until(func(g Gomega) { g.Expect(members[0].CAPI().Labels).To(HaveKey("edit")) })
		t.Stays(func(g Gomega) { g.Expect(set.CAPI().Labels).NotTo(HaveKey("edit")) })

		t.Patch(held, `{"spec":{"holderIdentity":null}}`)
		t.Until(func(g Gomega) { g.Expect(set.CAPI().Labels).To(HaveKey("edit")) })
	})

	c.SlowIt("goes on mirroring a member whose own request is held up, whoever holds the Lease", func(t *f.T) {
		set, members := t.StartSet(f.CAPI, 1)
		member, held := members[0], t.HoldLease(set)
		t.Request(f.MAPI, member)
		t.AwaitCondition(member, mapi.HandoverCondition, "^False Waiting.*someone else")

		t.Label(member.CAPI(), "edit")
		t.Until(func(g Gomega) { g.Expect(member.MAPI().Labels).To(HaveKey("edit")) })
		set.Scale(f.CAPI, 0)
		t.AwaitGone(member)
		t.ExpectEC2(1, 1)
		t.Patch(held, `{"spec":{"holderIdentity":null}}`)
	})

	c.SlowIt("keeps a provider setting that changed under ClusterAPI on the way back", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		t.HandOver(f.CAPI, set)
		repoint(t, set, "m6i.2xlarge")
		t.HandOver(f.MAPI, set)
		t.Expect(f.ProviderConfig(set.MAPI().Spec.Template.Spec).InstanceType).To(Equal("m6i.2xlarge"))
	})

	c.It("leaves replicas to the field manager that had it, and reports each revert on the mirror", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		const gitOps = client.FieldOwner("argocd")
		t.Expect(t.Client.Patch(t.Ctx, set.MAPI(), f.MergePatch(`{"spec":{"replicas":1}}`), gitOps)).To(Succeed())
		set.AwaitMembers(1)
		t.HandOver(f.CAPI, set)
		live := set.MAPI()
		t.Expect(t.Client.Get(t.Ctx, client.ObjectKeyFromObject(live), live)).To(Succeed())
		t.Expect(live.ManagedFields).To(ContainElement(And(
			HaveField("Manager", BeEquivalentTo(gitOps)), HaveField("FieldsV1.Raw", ContainSubstring("f:replicas")))))

		// The admission policy does not cover /scale.
		for revert := 1; revert <= 2; revert++ {
			t.Expect(t.Client.SubResource("scale").Patch(t.Ctx, set.MAPI(), f.MergePatch(`{"spec":{"replicas":0}}`),
				client.WithSubResourceBody(&autoscalingv1.Scale{}), gitOps)).To(Succeed())
			t.Until(func(g Gomega) {
				g.Expect(t.Own(&corev1.EventList{})).To(ContainElement(And(
					HaveField("Reason", "EditUndone"), HaveField("Message", ContainSubstring("spec.replicas")), HaveField("Count", BeNumerically(">=", revert)))))
				g.Expect(set.Replicas()).To(HaveEach(BeEquivalentTo(1)))
			})
		}
		t.ExpectEC2(1, 0)
	})

	c.SlowIt("gives the Nodes that ClusterAPI adds to a tainted set its taints and labels", func(t *f.T) {
		taint := corev1.Taint{Key: "example.com/gpu", Value: "yes", Effect: corev1.TaintEffectNoSchedule}
		set, _ := t.StartSet(f.MAPI, 1, func(set *mapiv1.MachineSet) {
			set.Spec.Template.Spec.Taints = []corev1.Taint{taint}
			set.Spec.Template.Spec.Labels = map[string]string{"example.com/pool": "gpu", "node-role.kubernetes.io/infra": ""}
		})
		t.HandOver(f.CAPI, set.Whole()...)
		set.Scale(f.CAPI, 2)
		for _, member := range set.AwaitMembers(2) {
			t.Until(func(g Gomega) {
				g.Expect(member.Node().Spec.Taints).To(ContainElement(taint))
				g.Expect(member.Node().Labels).To(And(HaveKeyWithValue("example.com/pool", "gpu"), HaveKey("node-role.kubernetes.io/infra")))
			})
		}
	}, release.Taints)

	c.SlowIt("refuses a member that would lose a hook to its set's template", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		t.HandOver(f.CAPI, set)
		t.Patch(members[0].MAPI(), `{"spec":{"lifecycleHooks":{"preDrain":[{"name":"backup","owner":"member"}]}}}`)
		t.Patch(set.CAPI(), `{"spec":{"template":{"metadata":{"annotations":{"%s/backup":"set"}}}}}`, clusterv1.PreDrainDeleteHookAnnotationPrefix)
		t.AwaitSettled(f.CAPI, set)
		t.Request(f.CAPI, members[0])
		t.AwaitCondition(members[0], mapi.HandoverCondition, "^False Refused.*backup")
		t.Expect(members[0].MAPI().Spec.LifecycleHooks.PreDrain).To(ConsistOf(HaveField("Owner", "member")))
		t.Patch(set.CAPI(), `{"spec":{"template":{"metadata":{"annotations":null}}}}`)
		t.AwaitSettled(f.CAPI, members[0])
	})

	c.SlowIt("refuses a member whose Node would gain a taint from its set, and ignores what the set forces on it", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		member := members[0]
		t.HandOver(f.CAPI, set)
		f.Edit(t, set.CAPI(), func(set *clusterv1.MachineSet) {
			keys.SetAnnotation(set, keys.AcceptLossAnnotation, "evictions")
			set.Spec.Template.Labels["forced"] = "yes"
			set.Spec.Template.Spec.Taints = []clusterv1.MachineTaint{{
				Key: "example.com/new", Effect: corev1.TaintEffectNoExecute, Propagation: clusterv1.MachineTaintPropagationAlways,
			}}
		})
		t.Until(func(g Gomega) { g.Expect(member.CAPI().Labels).To(HaveKey("forced")) })
		t.Stays(func(g Gomega) {
			g.Expect(member.CAPI().Labels).To(HaveKey("forced"))
			g.Expect(member.MAPI().Labels).NotTo(HaveKey("forced"))
			g.Expect(member.MAPI().Spec.Taints).To(BeEmpty())
			g.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
		})
		t.Request(f.CAPI, member)
		t.AwaitCondition(member, mapi.HandoverCondition, "^False Refused.*example.com/new")
		t.Expect(member.Node().Spec.Taints).To(BeEmpty())
	}, release.Taints)
}

func specOf(obj client.Object) any {
	return reflect.ValueOf(obj).Elem().FieldByName("Spec").Interface()
}
