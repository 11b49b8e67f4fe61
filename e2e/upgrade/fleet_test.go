package upgrade

import (
	"fmt"
	"reflect"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/sandbox"
)

// snapshot has every instance and Node, and the spec of each object that is in charge. A mirror's spec follows the
// release's conversion.
func snapshot(t *f.T, sb *sandbox.Sandbox) map[string]any {
	all := map[string]any{}
	for _, obj := range t.Fleet() {
		if _, isTemplate := obj.(*awsv1.AWSMachineTemplate); isTemplate {
			continue // Its set's spec names it, and it cannot change.
		}
		if safety.Marked(obj) {
			all[fmt.Sprintf("%T %s", obj, obj.GetName())] = obj.GetUID()
			continue
		}
		all[fmt.Sprintf("%T %s", obj, obj.GetName())] = []any{obj.GetUID(), reflect.ValueOf(obj).Elem().FieldByName("Spec").Interface()}
	}
	for _, i := range sb.EC2.Instances(t.Name) {
		all[i.ID] = i.Terminated
	}
	var nodes corev1.NodeList
	t.Expect(t.Client.List(t.Ctx, &nodes)).To(Succeed())
	for _, node := range nodes.Items {
		all[node.Name] = []any{node.UID, node.Labels, node.Annotations, node.Spec}
	}
	return all
}

var _ = It("Today's controllers take over a fleet in every state, and change no instance, Node or spec", func(ctx SpecContext) {
	startEarlier(ctx, "5.0")
	t := f.New(f.InSandbox(sb))

	// The earlier release words its Paused condition differently, so the waits before the upgrade ask for less.
	inStep := func(side f.Side, pairs ...f.Pair) {
		GinkgoHelper()
		t.Until(func(g Gomega) {
			for _, p := range pairs {
				g.Expect(f.Authority(p)).To(Equal(side), p.On(f.MAPI).GetName())
				g.Expect(f.Condition(p, mapi.SynchronizedCondition)).To(HavePrefix("True"))
				if m, isMachine := p.(f.Machine); isMachine {
					g.Expect(m.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseRunning)))
				}
			}
		})
	}
	move := func(side f.Side, pairs ...f.Pair) {
		t.Request(side, pairs...)
		inStep(side, pairs...)
	}
	set := func(suffix string, side f.Side, replicas int) (f.Set, []f.Machine) {
		obj := t.WorkerSet(suffix, side, int32(replicas))
		obj.Spec.Template.Spec.Labels = map[string]string{"example.com/team": "red"}
		obj.Spec.Template.Labels[sandbox.RoleLabel] = "infra"
		if suffix == "-moved" || suffix == "-returning" {
			f.Autoscaled(obj)
			t.Configure(&obj.Spec.Template.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.SpotMarketOptions = &mapiv1.SpotMarketOptions{} })
		}
		obj.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "example.com/gpu", Effect: corev1.TaintEffectNoSchedule}}
		t.Create(obj)
		s := t.Set(obj.Name)
		t.Eventually(s.Members).Should(HaveLen(replicas))
		inStep(side, s.Whole()...)
		return s, s.Members()
	}
	machine := func(suffix string, side f.Side, change func(*mapiv1.Machine)) f.Machine {
		obj := t.Worker(suffix, side)
		change(obj)
		t.Create(obj)
		return t.Machine(obj.Name)
	}
	asIs := func(*mapiv1.Machine) {}

	alone, aloneUnderCAPI := machine("-alone", f.MAPI, asIs), machine("-born", f.CAPI, asIs)
	hooked := machine("-hooked", f.MAPI, func(m *mapiv1.Machine) {
		m.Spec.LifecycleHooks.PreDrain = []mapiv1.LifecycleHook{{Name: "backup", Owner: "e2e"}}
	})
	failed := machine("-failed", f.MAPI, func(m *mapiv1.Machine) {
		t.Configure(&m.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.AMI.ID = new("ami-00000000000000000") })
	})
	stays, staysMembers := set("-stays", f.MAPI, 2)
	moved, movedMembers := set("-moved", f.MAPI, 2)
	retired, _ := set("-retired", f.CAPI, 1)
	refused, _ := set("-refused", f.MAPI, 0)
	leaving, _ := set("-leaving", f.MAPI, 1)
	returning, _ := set("-returning", f.CAPI, 1)
	move(f.CAPI, staysMembers[0], moved, movedMembers[0])
	inStep(f.MAPI, alone, hooked)
	inStep(f.CAPI, aloneUnderCAPI)
	t.Delete(hooked.MAPI())
	t.Delete(retired.MAPI())
	t.Patch(refused.MAPI(), `{"spec":{"authoritativeAPI":"ClusterAPI","template":{"spec":{"providerSpec":{"value":{"deviceIndex":1}}}}}}`)
	t.AwaitCondition(refused, mapi.HandoverCondition, "^False Refused")
	t.Until(func(g Gomega) {
		g.Expect(failed.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseFailed)))
		g.Expect(hooked.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseDeleting)))
		g.Expect(f.Exists(retired.MAPI())).To(BeFalse())
	})
	var before map[string]any
	t.Eventually(func() bool {
		previous := before
		before = snapshot(t, sb)
		return reflect.DeepEqual(previous, before)
	}).WithPolling(f.Moment).Should(BeTrue())

	By("leaving a handover in each direction under way")
	sb.CAPI.Freeze()
	t.Request(f.MAPI, returning)
	t.Eventually(returning.CAPI).Should(HaveField("Annotations", HaveKey(clusterv1.PausedAnnotation)))
	sb.MAPIMachine.Kill()
	t.Request(f.CAPI, leaving)
	t.Eventually(f.Authority).WithArguments(leaving).Should(Equal(mapi.Migrating))

	replaceControllers()
	for _, p := range sb.Controllers() {
		Expect(p.Start(ctx)).To(Succeed())
	}
	sb.CAPI.Thaw()
	t.AwaitSettled(f.MAPI, stays, staysMembers[1], movedMembers[1], alone, failed, returning)
	t.AwaitSettled(f.CAPI, moved, staysMembers[0], movedMembers[0], aloneUnderCAPI, leaving)
	butForTheMoving := func(all map[string]any) map[string]any {
		return lo.OmitBy(all, func(key string, _ any) bool {
			return strings.HasSuffix(key, leaving.Name) || strings.HasSuffix(key, returning.Name)
		})
	}
	t.Consistently(func() map[string]any { return butForTheMoving(snapshot(t, sb)) }, 4*f.Moment, f.Moment).Should(BeComparableTo(butForTheMoving(before)))
	writes, err := sb.Writes()
	Expect(err).NotTo(HaveOccurred())
	t.Consistently(sb.Writes, 2*f.Moment, f.Moment).Should(HaveLen(len(writes)), "the fleet is at rest")
	t.Expect(f.Condition(refused, mapi.HandoverCondition)).To(HavePrefix("False Refused"))

	for _, obj := range t.Own(&mapiv1.MachineSetList{}, &mapiv1.MachineList{}, &clusterv1.MachineSetList{}) {
		set, recorded := membership.Recorded(obj)
		unwritten := obj.GetDeletionTimestamp() != nil || safety.Marked(obj) && obj.GetName() == refused.Name // Nothing is carried to that mirror.
		Expect(recorded || unwritten).To(BeTrue(), "%T %s has no record", obj, obj.GetName())
		Expect(set).To(Equal(membership.SetOf(obj)), obj.GetName())
	}

	By("moving everything that can move")
	tally := t.EC2()
	t.HandOver(f.CAPI, stays, staysMembers[1], alone)
	const infraRole = clusterv1.NodeRoleLabelPrefix + "/infra"
	gaveRole := lo.HasKey(moved.CAPI().Spec.Template.Labels, infraRole) // The first release did.
	if gaveRole {
		t.Request(f.CAPI, movedMembers[1])
		t.AwaitCondition(movedMembers[1], mapi.HandoverCondition, "^False Refused: .*would get the role infra from its set's template")
		t.Request(f.MAPI, movedMembers[1])
	}
	t.HandOver(f.MAPI, moved, staysMembers[0], movedMembers[0], aloneUnderCAPI)
	t.ExpectDeletionHeld(tally.Launched)
	t.Expect(lo.HasKey(movedMembers[0].Node().Labels, infraRole)).To(Equal(gaveRole), "a role that the earlier release gave stays")
	t.Expect(staysMembers[1].Node().Labels).NotTo(HaveKey(infraRole))
	t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
	Expect(sb.Forbidden()).To(BeEmpty())
})
