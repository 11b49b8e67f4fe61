package lifecycle

import (
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

var _ = f.SideBySide(&env, "Whatever conversion and sync do,", func(c *f.Cases) {
	for predicament, getInto := range map[string]func(t *f.T, p f.Pair, launch func()){
		"as they are": func(*f.T, f.Pair, func()) {},
		"with synchronizedGeneration 0 stored": func(t *f.T, p f.Pair, _ func()) {
			t.PatchStatus(p.On(f.MAPI), `{"status":{"synchronizedGeneration":0}}`)
		},
		"with a refused request standing": func(t *f.T, p f.Pair, launch func()) {
			if machine, isMachine := p.(f.Machine); isMachine {
				launch() // OpenShift denies a request on a Machine that is being launched.
				t.Eventually(machine.MAPI).Should(inPhase("Running"))
			}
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
				getInto(t, p, launches.Clear)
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
}, f.NeedsSandbox)
