package accidents

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/policies"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

var _ = Describe("While sync is down,", func() {
	var t *f.T
	BeforeEach(func() { t = f.New(env) })

	scale := func(set f.Set, side f.Side, replicas int) {
		oc(t).Run(0, "scale", "-n", set.On(side).GetNamespace(), resourceOf(side, "machinesets"), set.Name, fmt.Sprint("--replicas=", replicas))
	}

	It("a scale of the mirror that comes before the request is undone, and one that follows it stands", func() {
		sets := map[f.Side]f.Set{}
		for _, side := range f.BothSides {
			obj := t.WorkerSet("-"+strings.ToLower(string(side)), side, 1)
			t.Create(obj)
			sets[side] = t.Set(obj.Name)
		}
		for _, set := range sets {
			set.AwaitMembers(1)
		}
		sb.Sync.Freeze()
		for side, set := range sets {
			scale(set, mapi.Other(side), 0)
			t.Eventually(set.Replicas).Should(ContainElement(BeZero()))
			t.Request(mapi.Other(side), set)
			t.Eventually(f.Authority).WithArguments(set).Should(Equal(mapi.Other(side)))
			t.AwaitWarning("^EditUndone: .*" + string(mapi.Other(side)) + " mirror: spec.replicas was 0 and is now 1")
		}
		t.ExpectEC2(2, 0)

		sb.Migrate.Freeze()
		for side, set := range sets {
			t.Request(side, set)
			scale(set, side, 2)
		}
		sb.Migrate.Thaw()
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 4}))
	})

	It("a request whose order nobody saw is refused with both counts", f.Slow, func() {
		set, _ := t.StartSet(f.CAPI, 1)
		sb.Sync.Freeze()
		sb.Migrate.Freeze()
		scale(set, f.MAPI, 0)
		t.Request(f.MAPI, set)
		t.Patch(set.MAPI(), `{"metadata":{"annotations":{%q:null}}}`, keys.EarlierScaleAnnotation)
		sb.Migrate.Thaw()
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused: spec.replicas is 0 in MachineAPI and 1 in ClusterAPI")
		scale(set, f.MAPI, 1)
		t.Eventually(f.Authority).WithArguments(set).Should(Equal(f.MAPI))
		t.ExpectEC2(1, 0)
	})

	It("retire loses neither a hook nor the autoscaler's count", f.Slow, func() {
		lone := t.Machine(t.Name + "lone")
		t.Create(t.Worker("lone", f.CAPI))
		set, members := t.StartSet(f.CAPI, 1, f.Autoscaled)
		t.Until(func(g Gomega) { f.Running(g, lone) })
		sb.Sync.Freeze()
		for _, m := range append(members, lone) {
			t.Patch(m.MAPI(), `{"spec":{"lifecycleHooks":{"preTerminate":[{"name":"flush","owner":"database"}]}}}`)
		}
		scale(set, f.MAPI, 2)
		for _, name := range []string{set.Name, lone.Name} {
			oc(t).Handover(1, "retire", name, "--yes", "--timeout", "1s", "--accept-loss", "autoscaler")
		}
		sb.Sync.Thaw()
		t.Eventually(t.Own).WithArguments(&mapiv1.MachineSetList{}, &mapiv1.MachineList{}).Should(BeEmpty())
		for _, m := range append(members, lone) {
			Expect(m.CAPI().Annotations).To(HaveKey(clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/flush"))
		}
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 3}))
	})

	It("Machine API takes a restored set back by itself, and scales it", f.Slow, func() {
		set, _ := t.StartSet(f.MAPI, 1)
		backup := lose(t)
		sb.Sync.Freeze()
		t.Restore(backup, f.RestoreOrders["sets first"], f.Keeping{})
		set.Scale(f.MAPI, 2)
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
	})
})

var _ = It("No handover begins without the policies", f.Slow, func(ctx SpecContext) {
	t := f.New(env)
	set, _ := t.StartSet(f.MAPI, 0)
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: policies.Prefix + "old-copy"}}
	t.Delete(binding)
	DeferCleanup(sb.Install)
	Expect(oc(t).Try("handover", "doctor").Stdout).To(MatchRegexp(`(?s)problem +policies.*` + binding.Name))
	t.Request(f.CAPI, set)
	t.AwaitCondition(set, mapi.HandoverCondition, "^False Waiting: the admission policies .*"+binding.Name)
	Expect(sb.Install(ctx)).To(Succeed())
	t.AwaitSettled(f.CAPI, set)
})
