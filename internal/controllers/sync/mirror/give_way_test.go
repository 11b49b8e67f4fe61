package mirror

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // CAPA's status has its types.
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

func TestGiveWay(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		age                    time.Duration
		capiWrote, capaWrote   bool
		toMAPI, failure, patch bool
		want                   time.Duration
	}{
		"neither manager has written":       {age: time.Second, want: 2 * time.Second},
		"only CAPI has":                     {age: time.Second, capiWrote: true, want: 2 * time.Second},
		"only CAPA has":                     {age: time.Second, capaWrote: true, want: 2 * time.Second},
		"both have":                         {age: time.Second, capiWrote: true, capaWrote: true},
		"they are down":                     {age: 3 * time.Second},
		"the server's clock is a bit ahead": {age: -time.Second, want: 4 * time.Second},
		"the server's clock is far ahead":   {age: -time.Hour},
		"the status is Machine API's":       {toMAPI: true},
		"there is a failure to report":      {failure: true},
		"the write is not one of status":    {patch: true},
	} {
		t.Run(name, func(t *testing.T) {
			created := metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-c.age))}
			machine, infra := &clusterv1.Machine{ObjectMeta: created}, &awsv1.AWSMachine{ObjectMeta: created}
			if c.capiWrote {
				machine.Status.Conditions = []metav1.Condition{{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue}}
			}
			if c.capaWrote {
				infra.Status.Conditions = clusterv1beta1.Conditions{{Type: clusterv1.PausedCondition, Status: corev1.ConditionTrue}}
			}
			p := &pair.Pair{Kind: pair.Machine, MAPI: &mapiv1.Machine{}, CAPI: machine, Infra: infra}
			step := plan.Step{Name: stepCopyStatus, Writes: []plan.Write{{Verb: plan.PatchStatus, Before: machine}}}
			switch {
			case c.toMAPI:
				step.Writes[0].Before = p.MAPI
			case c.failure:
				step.WaitingFor = "a blocker"
			case c.patch:
				step.Name, step.Writes[0].Verb = "RestorePause", plan.Patch
			}
			NewWithT(t).Expect(giveWay(p, step, now)).To(Equal(c.want))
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
