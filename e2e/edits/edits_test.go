package edits

import (
	"fmt"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// recreateTemplate gives the template of a set under Cluster API other content, under the same name.
func recreateTemplate(t *f.T, set f.Set, change func(*awsv1.AWSMachineSpec)) {
	old := set.Template()
	again := &awsv1.AWSMachineTemplate{Spec: old.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: old.Namespace, Name: old.Name, Labels: old.Labels, Annotations: old.Annotations,
	}}
	change(&again.Spec.Template.Spec)
	t.Delete(old)
	t.Create(again)
}

var _ = f.SideBySide(&env, "Edits:", editCases)

func editCases(c *f.Cases) {
	for name, change := range map[string]func(*awsv1.AWSMachineSpec){
		"another value":  func(spec *awsv1.AWSMachineSpec) { spec.InstanceType = "c6i.8xlarge" },
		"one field more": func(spec *awsv1.AWSMachineSpec) { spec.SpotMarketOptions = &awsv1.SpotMarketOptions{} },
	} {
		c.It("a template that is created again with "+name+" is not taken for what its name stands for", func(t *f.T) {
			set, _ := t.StartSet(f.CAPI, 0)
			first, original := set.Template().Spec, set.MAPI().Spec.Template.Spec.ProviderSpec
			recreateTemplate(t, set, change)
			t.Until(func(g Gomega) {
				g.Expect(set.MAPI().Spec.Template.Spec.ProviderSpec.Value.Raw).NotTo(MatchJSON(original.Value.Raw))
			})
			t.HandOver(f.MAPI, set)
			f.Edit(t, set.MAPI(), func(s *mapiv1.MachineSet) { s.Spec.Template.Spec.ProviderSpec = original })
			t.Until(func(g Gomega) {
				g.Expect(set.Template().Spec).To(BeComparableTo(first))
				f.Settled(g, set, f.MAPI)
			})
			t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
		})
	}

	for _, side := range f.BothSides {
		c.It(fmt.Sprintf("an edit to the mirror of a Machine that %s is deleting is reported, though a request stands", side), func(t *f.T) {
			obj := t.Worker("", side)
			obj.Spec.LifecycleHooks.PreTerminate = []mapiv1.LifecycleHook{{Name: "backup", Owner: "e2e"}}
			t.Create(obj)
			machine := t.Machine(obj.Name)
			t.Until(func(g Gomega) { f.Running(g, machine) })
			held := t.HoldLease(machine) // OpenShift denies a request that follows the deletion.
			t.Request(mapi.Other(side), machine)
			t.Delete(machine.On(side))
			t.Delete(held)
			if side == f.CAPI {
				t.Until(func(g Gomega) { g.Expect(machine.MAPI().DeletionTimestamp).NotTo(BeNil()) })
				t.PastPolicies().Patch(machine.MAPI(), `{"metadata":{"labels":{"backup":"yes"}}}`)
			} else {
				t.Patch(machine.CAPI(), `{"metadata":{"annotations":{%q:null}}}`, clusterv1.PreTerminateDeleteHookAnnotationPrefix+"/backup")
			}
			t.AwaitWarning("^EditUndone: .*backup")
			t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 1}))
		})
	}

	c.It("Synchronized is not True while a waiting request's target has edits of its own", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		t.Patch(set.CAPI(), `{"metadata":{"annotations":{%q:"mine"}}}`, clusterv1.PausedAnnotation)
		t.Request(f.MAPI, set)
		t.Patch(set.MAPI(), `{"spec":{"minReadySeconds":7}}`)
		t.AwaitCondition(set, mapi.SynchronizedCondition, "^Unknown EditsPending: .*spec.minReadySeconds is 7")
		t.Patch(set.CAPI(), `{"metadata":{"annotations":{%q:null}}}`, clusterv1.PausedAnnotation)
		t.AwaitSettled(f.MAPI, set)
		t.Expect(set.MAPI().Spec.MinReadySeconds).To(BeEquivalentTo(7))
	})

	c.It("a set that was written without security groups goes to Machine API as it is, but one that lost them under Cluster API does not", func(t *f.T) {
		bare, _ := t.StartSet(f.CAPI, 0, func(s *mapiv1.MachineSet) {
			t.Configure(&s.Spec.Template.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.SecurityGroups = nil })
		})
		before := bare.MAPI().Spec.Template
		bare.Scale(f.CAPI, 0)
		t.HandOver(f.MAPI, bare)
		t.Expect(bare.MAPI().Spec.Template).To(BeComparableTo(before))

		t.Create(t.WorkerSet("x", f.CAPI, 0))
		whole := t.Set(t.Name + "x")
		t.AwaitSettled(f.CAPI, whole)
		recreateTemplate(t, whole, func(spec *awsv1.AWSMachineSpec) { spec.AdditionalSecurityGroups = nil })
		t.Request(f.MAPI, whole)
		t.AwaitCondition(whole, mapi.HandoverCondition, "^False Refused: .*security group")
	})
}
