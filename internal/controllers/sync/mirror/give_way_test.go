package mirror

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

func TestAMirrorWaitsForTheLaunch(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		age        time.Duration
		providerID string
		verb       plan.Verb
		want       time.Duration
	}{
		"it is launching":                   {age: time.Second, verb: plan.Create, want: usualLaunch - time.Second},
		"it has its instance":               {age: time.Second, verb: plan.Create, providerID: "aws:///us-east-1a/i-1"},
		"it gets none":                      {age: usualLaunch, verb: plan.Create},
		"the server's clock is a bit ahead": {age: -time.Second, verb: plan.Create, want: usualLaunch + time.Second},
		"the server's clock is far ahead":   {age: -time.Hour, verb: plan.Create},
		"a mirror is there to be paused":    {age: time.Second, verb: plan.Patch},
	} {
		t.Run(name, func(t *testing.T) {
			machine := &mapiv1.Machine{Spec: mapiv1.MachineSpec{ProviderID: &c.providerID}}
			machine.CreationTimestamp = metav1.NewTime(now.Add(-c.age))
			mapi.InitAuthority(machine)
			step := plan.Step{Writes: []plan.Write{{Verb: c.verb}}}
			NewWithT(t).Expect(giveWay(&pair.Pair{Kind: pair.Machine, MAPI: machine}, step, now)).To(Equal(c.want))
		})
	}
}

func TestAfterAReturnMapiMachineWritesFirst(t *testing.T) {
	g, machine := NewWithT(t), &mapiv1.Machine{}
	mapi.SetAuthority(machine, pair.MAPI, pair.MAPI)
	mapi.SetHandover(machine, mapi.ReasonCompleted, "")
	wait := func(paused corev1.ConditionStatus, after time.Duration) time.Duration {
		mapi.SetCondition(machine, mapiv1.Condition{Type: mapi.PausedCondition, Status: paused})
		step := plan.Step{Name: stepCopyStatus, Writes: []plan.Write{{Verb: plan.PatchStatus, Before: machine}}}
		return giveWay(&pair.Pair{Kind: pair.Machine, MAPI: machine}, step, mapi.Condition(machine, mapi.HandoverCondition).LastTransitionTime.Add(after))
	}
	g.Expect(wait(corev1.ConditionTrue, time.Second)).To(Equal(2 * time.Second))
	g.Expect(wait(corev1.ConditionFalse, time.Second)).To(BeZero())
	g.Expect(wait(corev1.ConditionTrue, time.Minute)).To(BeZero(), "it is down")
}

func TestClusterAPIAnswersANewMirrorFirst(t *testing.T) {
	g, machine, mirror := NewWithT(t), &mapiv1.Machine{}, &clusterv1.Machine{}
	mapi.InitAuthority(machine)
	mirror.CreationTimestamp = metav1.Now()
	wait := func(after time.Duration) time.Duration {
		step := plan.Step{Name: stepCopyStatus, Writes: []plan.Write{{Verb: plan.PatchStatus, Before: mirror}}}
		return giveWay(&pair.Pair{Kind: pair.Machine, MAPI: machine, CAPI: mirror}, step, mirror.CreationTimestamp.Add(after))
	}
	g.Expect(wait(time.Second)).To(Equal(usualAnswer - time.Second))
	g.Expect(wait(usualAnswer)).To(BeZero(), "it is down")
	safety.AcknowledgePause(mirror)
	g.Expect(wait(time.Second)).To(BeZero())
}
