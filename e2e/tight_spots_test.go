package e2e

import (
	"context"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
	"github.com/machine-handover/machine-handover/e2e/sandbox/ec2proxy"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

var _ = f.SideBySide(&env, "In a tight spot", func(c *f.Cases) {
	c.It("the control plane is mirrored and never handed over, so that ClusterAPI honours hooks and drains", controlPlane)

	for predicament, getInto := range map[string]func(*f.T, f.Pair){
		"as they are": func(*f.T, f.Pair) {},
		"with synchronizedGeneration 0 stored": func(t *f.T, p f.Pair) {
			t.PatchStatus(p.On(f.MAPI), `{"status":{"synchronizedGeneration":0}}`)
		},
		"with a refused request standing": func(t *f.T, p f.Pair) {
			t.Request(f.CAPI, p)
			t.AwaitCondition(p, mapi.HandoverCondition, "^False Refused.*credentialsSecret")
		},
	} {
		c.It("a set and a Machine with credentials of their own launch, scale, drain and go, "+predicament, func(t *f.T) {
			set, solo := t.Set(t.Name+"-set"), t.Machine(t.Name+"-solo")
			setObj, soloObj := t.WorkerSet("-set", f.MAPI, 0), t.Worker("-solo", f.MAPI)
			for _, spec := range []*mapiv1.MachineSpec{&setObj.Spec.Template.Spec, &soloObj.Spec} {
				t.Configure(spec, func(config *mapiv1.AWSMachineProviderConfig) { config.CredentialsSecret.Name = t.Name })
			}
			launches := sb.EC2.Hold(ec2proxy.Selector{Action: "RunInstances", Name: solo.Name})
			t.Create(&corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MAPINamespace, Name: t.Name},
				StringData: map[string]string{"aws_access_key_id": t.Name, "aws_secret_access_key": "another"},
			}, setObj, soloObj)
			for _, p := range []f.Pair{set, solo} {
				t.AwaitCondition(p, mapi.SynchronizedCondition, "^False .*credentialsSecret")
				getInto(t, p)
			}
			launches.Clear()

			set.Scale(f.MAPI, 1)
			t.Until(func(g Gomega) {
				g.Expect(set.MAPI().Status.ReadyReplicas).To(BeEquivalentTo(1))
				g.Expect(solo.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseRunning)))
			})
			t.Expect(sb.EC2.Instances(t.Name)).To(And(HaveLen(2), HaveEach(HaveField("Launch.AccessKey", t.Name))))

			memberPod, releaseMember := set.Members()[0].RunPod()
			soloPod, releaseSolo := solo.RunPod()
			releaseMember()
			releaseSolo()
			set.Scale(f.MAPI, 0)
			t.Delete(solo.MAPI())
			t.Until(func(g Gomega) { g.Expect(t.Own(&mapiv1.MachineList{})).To(BeEmpty()) })
			t.Expect([]bool{f.Exists(memberPod()), f.Exists(soloPod())}).To(HaveEach(BeFalse()))
			t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2, Terminated: 2}))
			t.Delete(set.MAPI())
			t.AwaitGone(set)
		})
	}

	c.It("a request waits for a Machine that has no Node yet, and can be withdrawn or left to complete", func(t *f.T) {
		join := sb.Kubelet.Withhold(t.Name)
		machine := t.Machine(t.Name)
		t.Create(t.Worker("", f.MAPI))
		t.AwaitSettled(f.MAPI, machine)
		t.Request(f.CAPI, machine)
		t.AwaitCondition(machine, mapi.HandoverCondition, "^False Waiting.*no Node")
		t.Request(f.MAPI, machine)
		t.AwaitSettled(f.MAPI, machine)
		t.Request(f.CAPI, machine)
		join()
		t.AwaitSettled(f.CAPI, machine)
		t.ExpectEC2(1, 0)
	})

	c.It("sync does not write to an AWSMachine that CAPA is launching, and mapi-machine launches nothing for it", func(t *f.T) {
		launch := sb.EC2.HoldReply(ec2proxy.Selector{Action: "RunInstances", Name: t.Name})
		machine := t.Machine(t.Name)
		t.Create(t.Worker("", f.CAPI))
		t.Eventually(launch.Hits).Should(Equal(1))
		launching := machine.AWS().ResourceVersion
		t.Stays(func(g Gomega) { g.Expect(machine.AWS().ResourceVersion).To(Equal(launching)) })
		launch.Clear()
		t.Until(func(g Gomega) { f.Running(g, machine) })
		t.Expect(sb.EC2.Instances(t.Name)).To(ConsistOf(HaveField("Launch.AccessKey", sandbox.CAPAAccessKey)))
	})

	c.It("adoption leaves IMDSv2 enforced on an instance whose spec never mentioned it", func(t *f.T) {
		// As an account's or an image's default would.
		sb.EC2.Inject(ec2proxy.Selector{Action: "RunInstances", Name: t.Name}, 1, func(call ec2proxy.Call, serve func() ec2proxy.Reply) ec2proxy.Reply {
			call.Params.Set("MetadataOptions.HttpTokens", "required")
			call.Params.Set("MetadataOptions.HttpPutResponseHopLimit", "2")
			return serve()
		})
		set, members := t.StartSet(f.MAPI, 1)
		t.AwaitWarning("^ConversionWarning.*metadataServiceOptions")
		t.HandOver(f.CAPI, set.Whole()...)
		t.Eventually(func() []ec2proxy.Call {
			return sb.EC2.Calls(ec2proxy.Selector{Name: t.Name, AccessKey: sandbox.CAPAAccessKey})
		}).ShouldNot(BeEmpty())
		t.Expect(members[0].AWS().Spec.InstanceMetadataOptions).To(And(
			HaveField("HTTPTokens", awsv1.HTTPTokensStateRequired), HaveField("HTTPPutResponseHopLimit", BeEquivalentTo(2))))
		t.Stays(func(g Gomega) {
			g.Expect(sb.EC2.Calls(ec2proxy.Selector{Name: t.Name, Action: "ModifyInstanceMetadataOptions"})).To(BeEmpty())
		})
	})

	c.It("a default that a newer CAPA might add is not drift", func(t *f.T) {
		defer installWebhook(t, "awsmachines", "true", admission.WithDefaulter[*awsv1.AWSMachine](sandbox.Scheme, defaultTenancy{}))()
		machine := t.StartMachine(f.MAPI)
		awaitQuiet(t)
		stored := machine.AWS()
		t.Expect(stored.Spec.Tenancy).To(Equal("default"))
		f.Edit(t, machine.MAPI(), func(machine *mapiv1.Machine) {
			t.Configure(&machine.Spec, func(config *mapiv1.AWSMachineProviderConfig) {
				config.Tags = append(config.Tags, mapiv1.TagSpecification{Name: "team", Value: "blue"})
			})
		})
		t.Until(func(g Gomega) { g.Expect(machine.AWS().Spec.AdditionalTags).To(HaveKey("team")) })
		awaitQuiet(t)
		t.Expect(machine.AWS().UID).To(Equal(stored.UID))

		// An immutable field has the AWSMachine replaced, which must not make an edit of the default either.
		f.Edit(t, machine.MAPI(), func(machine *mapiv1.Machine) {
			t.Configure(&machine.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.InstanceType = "m6i.2xlarge" })
		})
		t.Until(func(g Gomega) { g.Expect(machine.AWS().Spec.InstanceType).To(Equal("m6i.2xlarge")) })
		t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
	})

	c.It("a mirror that oc replace has stripped is paused again under a held Lease, and then loses to its authority", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		held := holdLease(t, set)
		pastPolicies(t).Patch(set.CAPI(), `{"metadata":{"annotations":null,"finalizers":null},"spec":{"deletion":{"order":"Oldest"}}}`)
		t.Until(func(g Gomega) { g.Expect(set.CAPI().Annotations).To(HaveKey(clusterv1.PausedAnnotation)) })
		t.Patch(held, `{"spec":{"holderIdentity":null}}`)
		t.AwaitWarning("^Edit.*Oldest")
		t.AwaitSettled(f.MAPI, set)
		t.Expect(set.CAPI().Spec.Deletion.Order).NotTo(BeEquivalentTo("Oldest"))
	})

	c.It("an edit to a MachineAPI mirror that got past the policies is undone, with an Event", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		pastPolicies(t).Patch(set.MAPI(), `{"spec":{"replicas":7}}`)
		t.AwaitWarning("^EditUndone.*spec.replicas.*7")
		t.Until(func(g Gomega) { g.Expect(set.Replicas()).To(HaveEach(BeZero())) })
		t.ExpectEC2(0, 0)
	})

	c.It("a copy of a mirror under another name is not taken for one", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0)
		mirror, copied := set.CAPI(), t.Set(t.Name+"-copy")
		t.Create(&clusterv1.MachineSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: mirror.Namespace, Name: copied.Name, Annotations: mirror.Annotations}, Spec: mirror.Spec,
		})
		t.Stays(func(g Gomega) { g.Expect(f.Exists(copied.CAPI())).To(BeTrue()) })
		pastPolicies(t).Patch(copied.CAPI(), `{"metadata":{"annotations":null}}`)
	})
}, inSandbox)

type defaultTenancy struct{}

func (defaultTenancy) Default(_ context.Context, machine *awsv1.AWSMachine) error {
	machine.Spec.Tenancy = "default"
	return nil
}
