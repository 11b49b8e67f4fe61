package ending

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
	"github.com/machine-handover/machine-handover/sandbox"
)

const bannedLabel = "example.com/banned"

var _ = Describe("A request that cannot go ahead", f.NeedsSandbox, func() {
	It("names its cause, takes no Lease and rests; and if a manager was the cause, goes on when that is back", f.Slow, func(ctx SpecContext) {
		t := f.New(env)
		create := func(suffix string, side f.Side, replicas int32) f.Set {
			t.Create(t.WorkerSet(suffix, side, replicas))
			return t.Set(t.Name + suffix)
		}
		rejected, blocked, census, paused := create("-rejected", f.MAPI, 0), create("-blocked", f.MAPI, 0), create("-census", f.MAPI, 0), create("-paused", f.CAPI, 0)
		held, toCAPA, edited, toMAPI := create("-held", f.CAPI, 0), create("-capa", f.MAPI, 0), create("-edited", f.MAPI, 0), create("-mapi", f.CAPI, 0)
		failing := t.Worker("-failed", f.MAPI)
		t.Configure(&failing.Spec, func(config *mapiv1.AWSMachineProviderConfig) { config.AMI.ID = new("ami-00000000000000000") })
		native, infra := t.NativeMachine()
		native.Labels[sandbox.SetLabel] = census.Name
		t.Create(t.Worker("-machine", f.MAPI), failing, infra, native)
		machine, failed := t.Machine(t.Name+"-machine"), t.Machine(failing.Name)
		t.AwaitSettled(f.MAPI, rejected, blocked, census, toCAPA, edited, failed)
		t.AwaitSettled(f.CAPI, paused, held, toMAPI)
		t.Until(func(g Gomega) { f.Running(g, machine) })

		causes := map[f.Pair]string{}
		ask := func(p f.Pair, cause, more string) {
			causes[p] = cause
			t.Patch(p.On(f.MAPI), `{"spec":{"authoritativeAPI":%q%s}`, mapi.Other(f.Authority(p)), more)
			t.AwaitCondition(p, mapi.HandoverCondition, "^False "+cause)
		}
		const providerSpec = `,"template":{"spec":{"providerSpec":{"value":%s}}}}`
		defer t.Forbid(rejected.CAPI(), fmt.Sprintf("%q in object.metadata.labels", bannedLabel), fmt.Sprintf(`{"metadata":{"labels":{%q:"yes"}}}`, bannedLabel))()
		ask(rejected, "Refused: .*not allowed here", fmt.Sprintf(`},"metadata":{"labels":{%q:"yes"}}`, bannedLabel))
		ask(blocked, "Refused: .*deviceIndex", fmt.Sprintf(providerSpec, `{"deviceIndex":1}`))
		ask(census, "Refused: .*would also count", "}")
		ask(failed, "Refused: .*has failed", "}")
		t.Patch(paused.CAPI(), `{"metadata":{"annotations":{%q:"mine"}}}`, clusterv1.PausedAnnotation)
		ask(paused, "Waiting: someone else has paused", "}")
		t.Create(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MAPINamespace, Name: held.Lease().Name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("someone"), LeaseDurationSeconds: new(int32(600))},
		})
		ask(held, "Waiting: .*someone", "}")
		sb.CAPA.Kill()
		ask(toCAPA, "Waiting: CAPA's manager does not answer", "}")
		ask(machine, "Waiting: CAPA's manager does not answer", "}")
		ask(edited, "Waiting: CAPA's manager does not answer", fmt.Sprintf(providerSpec, `{"instanceType":"c6i.large"}`))
		sb.MAPIMachine.Kill()
		ask(toMAPI, "Waiting: mapi-machine has not answered", "}")

		for p, controller := range map[f.Pair]string{toCAPA: "CAPA", machine: "CAPA", toMAPI: "mapi-machine", blocked: "", paused: ""} {
			expectAtFault(t, p, controller)
		}

		before := map[f.Pair]int{}
		for p := range causes {
			before[p], _ = sb.RequestsAbout(p.On(f.MAPI).GetName())
		}
		t.Consistently(func(g Gomega) {
			for p, cause := range causes {
				g.Expect(f.Condition(p, mapi.HandoverCondition)).To(MatchRegexp("^False " + cause))
			}
		}, time.Minute, time.Second).Should(Succeed())
		for p, cause := range causes {
			after, err := sb.RequestsAbout(p.On(f.MAPI).GetName())
			AddReportEntry("requests in a minute, for "+cause, after-before[p])
			t.Expect(after-before[p], err).To(BeNumerically("<=", 10), cause)
		}
		for _, set := range []f.Set{rejected, blocked, census, paused, toCAPA, edited, toMAPI} {
			t.Expect(f.Exists(set.Lease())).To(BeFalse(), set.Name)
		}

		Expect(sb.Restore(ctx)).To(Succeed())
		t.Delete(held.Lease())
		t.AwaitSettled(f.CAPI, toCAPA, machine, edited)
		t.AwaitSettled(f.MAPI, toMAPI, held)
	})

	It("waits for Cluster API's manager too", f.Slow, func(ctx SpecContext) {
		t := f.New(env)
		set, _ := t.StartSet(f.MAPI, 0)
		sb.CAPI.Kill()
		t.Request(f.CAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Waiting: Cluster API's manager does not answer")
		expectAtFault(t, set, "CAPI")
		Expect(sb.Restore(ctx)).To(Succeed())
		t.AwaitSettled(f.CAPI, set)
	})

	It("waits for a new member's mirror, and for Cluster API to pause it, and status says whose turn it is", func(ctx SpecContext) {
		t := f.New(env)
		set, _ := t.StartSet(f.MAPI, 0)
		sb.CAPI.Freeze()
		sb.Sync.Freeze()
		set.Scale(f.MAPI, 1)
		t.Eventually(set.Members).Should(HaveLen(1))
		t.Request(f.CAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Waiting")
		expectAtFault(t, set, "sync")
		sb.Sync.Thaw()
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Waiting: .*Paused=True")
		expectAtFault(t, set, "CAPI")
		sb.CAPI.Thaw()
		t.AwaitSettled(f.CAPI, set)
	})
})

var _ = It("A request waits for a Machine that has no Node yet, and can be withdrawn or left to complete", f.NeedsSandbox, f.Slow, func() {
	t := f.New(env)
	join := sb.Kubelet.Withhold(t.Name)
	machine := t.Machine(t.Name)
	t.Create(t.Worker("", f.MAPI))
	t.Eventually(machine.MAPI).Should(HaveField("Status.Phase", HaveValue(Equal(mapiv1.PhaseProvisioned)))) // OpenShift denies an earlier request.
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

var _ = It("A request waits while Cluster API cannot reach the Nodes", f.NeedsSandbox, f.Slow, func(ctx SpecContext) {
	t := f.New(env)
	set, _ := t.StartSet(f.MAPI, 0)
	secret := f.Get(t, sandbox.CAPINamespace, sandbox.ClusterName+"-kubeconfig", &corev1.Secret{})
	working := secret.Data["value"]
	mend := func() { f.Edit(t, secret, func(s *corev1.Secret) { s.Data["value"] = working }) }
	defer mend()
	// As on a new cluster, whose manager has yet to connect for the first time.
	sb.CAPI.Kill()
	f.Edit(t, secret, func(s *corev1.Secret) {
		s.Data["value"] = bytes.ReplaceAll(working, []byte("token: "), []byte("token: x"))
	})
	stored := f.Get(t, sandbox.CAPINamespace, sandbox.ClusterName, &clusterv1.Cluster{})
	meta.RemoveStatusCondition(&stored.Status.Conditions, clusterv1.ClusterRemoteConnectionProbeCondition)
	Expect(t.Client.Status().Update(ctx, stored)).To(Succeed())
	Expect(sb.CAPI.Start(ctx)).To(Succeed())
	t.Request(f.CAPI, set)
	t.AwaitCondition(set, mapi.HandoverCondition, "^False Waiting: .*has not connected to the Nodes")
	expectAtFault(t, set, "CAPI")

	mend()
	Expect(sb.CAPI.Restart(ctx)).To(Succeed())
	t.AwaitSettled(f.CAPI, set)
})

// expectAtFault checks whom status blames for the controllers' own words.
func expectAtFault(t *f.T, p f.Pair, controller string) {
	GinkgoHelper()
	var report status.Status
	printed := f.Shell{Kubeconfig: sb.Kubeconfig, Quiet: true}.Handover(0, "status", p.On(f.MAPI).GetName(), "-o", "json")
	Expect(json.Unmarshal([]byte(printed), &report)).To(Succeed())
	t.Expect(report.Rows).To(ConsistOf(HaveField("AtFault", controller)))
}
