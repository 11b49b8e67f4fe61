package accidents

import (
	"fmt"
	"strings"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

func manifestCases(c *f.Cases) {
	for _, autoscaled := range []bool{false, true} {
		c.It(fmt.Sprintf("the old manifest of a moved set that has grown is denied in every way; autoscaled: %t", autoscaled), func(t *f.T) {
			set, _ := t.StartSet(f.MAPI, 0, func(set *mapiv1.MachineSet) {
				if autoscaled {
					f.Autoscaled(set)
				}
			})
			manifests := []client.Object{f.Manifest(set.MAPI())}
			t.HandOver(f.CAPI, set)
			manifests = append(manifests, f.Manifest(set.MAPI()))
			set.Scale(f.CAPI, 1)
			set.AwaitMembers(1)
			for _, manifest := range manifests {
				for _, way := range f.Ways[1:] {
					t.Expect(t.Write(manifest, way)).To(deniedFor("this is a mirror"), "%s", way)
				}
			}
			t.ExpectEC2(1, 0)
			t.AwaitSettled(f.CAPI, set)
		})
	}

	c.SlowIt("an early Cluster API manifest does not shrink an autoscaled set", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 0, f.Autoscaled)
		manifest := f.Manifest(set.CAPI())
		set.Scale(f.MAPI, 1)
		set.AwaitMembers(1)
		for _, way := range f.Ways[1:] {
			t.Expect(t.Write(manifest, way)).To(deniedFor("this is a mirror"), "%s", way)
		}
		t.ExpectEC2(1, 0)
	})

	c.It("an old manifest of a retired set or of its Machine is denied, and may come back as a mirror", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1)
		machine := f.Manifest(members[0].MAPI())
		retire(t, set)
		denial := deniedFor("Cluster API runs a .* set spec.authoritativeAPI to ClusterAPI")
		t.Expect(t.Write(t.WorkerSet("", f.MAPI, 1), f.Applied)).To(denial)
		for _, labels := range []map[string]string{machine.GetLabels(), {sandbox.SetLabel: set.Name}, nil} {
			machine.SetLabels(labels)
			t.Expect(t.Write(machine, f.Applied)).To(denial)
		}
		t.Create(t.WorkerSet("", f.CAPI, 1))
		set.AwaitMembers(1)
		t.ExpectEC2(1, 0)
	})

	c.SlowIt("a retired Machine's manifest that gets past the policies neither takes its instance nor terminates it", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		retire(t, machine)
		t.PastPolicies().Create(t.Worker("", f.MAPI))
		t.AwaitCondition(machine, mapiv1.InstanceExistsCondition, "^False .*Cluster API has run it")
		t.Delete(machine.MAPI())
		t.Eventually(t.Own).WithArguments(&mapiv1.MachineList{}).Should(BeEmpty())
		t.ExpectEC2(1, 0)
	})

	c.It("a Cluster API manifest is denied while Machine API runs that name without a mirror", func(t *f.T) {
		set, machine := t.WorkerSet("", f.MAPI, 0), t.Worker("", f.MAPI)
		for _, spec := range []*mapiv1.MachineSpec{&set.Spec.Template.Spec, &machine.Spec} {
			t.Configure(spec, func(config *mapiv1.AWSMachineProviderConfig) { config.CredentialsSecret.Name = "absent" })
		}
		t.Create(set, machine)
		t.AwaitCondition(t.Set(t.Name), mapi.SynchronizedCondition, "^False")
		native, _ := t.NativeSet(1)
		t.Expect(t.Write(native, f.Applied)).To(deniedFor("Machine API runs a MachineSet"))
		t.Expect(t.Write(&clusterv1.Machine{ObjectMeta: native.ObjectMeta, Spec: native.Spec.Template.Spec}, f.AppliedOnServer)).To(deniedFor("Machine API runs a Machine "))
		member := &clusterv1.Machine{ObjectMeta: *native.ObjectMeta.DeepCopy(), Spec: native.Spec.Template.Spec}
		member.Labels = map[string]string{clusterv1.MachineSetNameLabel: native.Name}
		t.Expect(t.Client.Create(t.Ctx, member, client.DryRunAll)).To(Succeed())
		t.Expect(member.Annotations).To(HaveKey(clusterv1.PausedAnnotation), "with a member's label it is let in, but cannot act")
		t.Patch(machine, `{"spec":{"providerSpec":{"value":{"credentialsSecret":{"name":%q}}}}}`, convert.DefaultCredentialsSecret) // So that it can go.
	})

	for _, side := range f.BothSides {
		c.SlowIt(fmt.Sprintf("an export of a set under %s, with a new name, makes a new set at once", side), func(t *f.T) {
			set, _ := t.StartSet(side, 0)
			t.Until(func(g Gomega) { g.Expect(set.On(side).GetAnnotations()).To(HaveKey(keys.RecordAnnotation)) })
			text := oc(t).Run(0, "get", "-o", "yaml", "-n", set.On(side).GetNamespace(), resourceOf(side, "machinesets"), set.Name).Stdout
			text = strings.NewReplacer("name: "+set.Name+"\n", "name: "+set.Name+"-copy\n", "machineset: "+set.Name, "machineset: "+set.Name+"-copy", "replicas: 0", "replicas: 1").Replace(text)
			oc(t).Feeding(text).Run(0, "create", "-f", "-")
			t.Expect(role.Held(t.Set(set.Name + "-copy").On(side))).To(BeFalse())
			t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 1}))
		})
	}

	c.SlowIt("a copy of a mirror under a new name launches nothing until its marker is removed", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		obj := t.WorkerSet("x", f.CAPI, 1)
		obj.Annotations = set.MAPI().Annotations
		t.Create(obj)
		t.AwaitCondition(t.Set(obj.Name), mapi.SynchronizedCondition, "^False AuthorityMissing: .*remove its annotation")
		t.ExpectEC2(0, 0)
		t.Patch(obj, `{"metadata":{"annotations":{%q:null}}}`, keys.MarkerAnnotation)
		t.Set(obj.Name).AwaitMembers(1)
	})
}

func resourceOf(side f.Side, resource string) string {
	return resource + lo.Ternary(side == f.MAPI, ".machine.openshift.io", ".cluster.x-k8s.io")
}
