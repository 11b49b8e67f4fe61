package mirror

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
	"github.com/machine-handover/machine-handover/pkg/release"
)

func TestOnlyAChangeOfStatusLeavesAPairInStep(t *testing.T) {
	c := fleettest.New(t, "web")
	c.Add(&awsv1.AWSCluster{ObjectMeta: metav1.ObjectMeta{Namespace: keys.DefaultCAPINamespace, Name: "test"}})
	observe := func() *pair.Pair {
		return &pair.Pair{
			Kind: pair.Machine, Name: "web-0", Facts: c.Read().Facts, MAPI: c.Object("web-0"), Infra: &awsv1.AWSMachine{},
			CAPI: &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{OwnerReferences: c.Object("web-0").GetOwnerReferences()}},
			Set:  &pair.Pair{MAPI: c.Object("web"), CAPI: &clusterv1.MachineSet{}},
		}
	}
	var known inStep
	known.remember(observe(), plan.Step{Name: stepCopyStatus})
	p := observe()
	p.CAPI.(*clusterv1.Machine).Status.Phase = "Running"
	NewWithT(t).Expect(known.holds(p)).To(BeTrue())

	for name, change := range map[string]func(*pair.Pair){
		"spec":           func(p *pair.Pair) { p.MAPI.SetGeneration(2) },
		"mirror's label": func(p *pair.Pair) { p.CAPI.SetLabels(map[string]string{"a": ""}) },
		"annotation":     func(p *pair.Pair) { p.Infra.SetAnnotations(map[string]string{"a": ""}) },
		"finalizer":      func(p *pair.Pair) { p.CAPI.SetFinalizers([]string{"a"}) },
		"deletion":       func(p *pair.Pair) { p.Infra.SetDeletionTimestamp(new(metav1.Now())) },
		"set's template": func(p *pair.Pair) { p.Set.CAPI.SetGeneration(2) },
		"request":        func(p *pair.Pair) { mapi.Request(p.MAPI, pair.CAPI) },
		"release":        func(p *pair.Pair) { p.Facts = p.Facts.Within(release.Limits{}.Without(release.Taints)) },
	} {
		p := observe()
		change(p)
		NewWithT(t).Expect(known.holds(p)).To(BeFalse(), name)
	}

	stop := func(p *pair.Pair) { p.Infra.(*awsv1.AWSMachine).Status.InstanceState = new(awsv1.InstanceStateStopped) }
	note := func(p *pair.Pair) { keys.SetAnnotation(p.Infra, p.Facts.Provider().LastApplied[0], "{}") }
	for _, leader := range pair.Sides {
		c.Put(leader, "web-0")
		known.remember(observe(), plan.Step{Name: stepCopyStatus})
		stopped, noted := observe(), observe()
		stop(stopped)
		note(noted)
		NewWithT(t).Expect(known.holds(stopped)).To(Equal(leader == pair.MAPI), "a Machine API mirror has the state in an annotation")
		NewWithT(t).Expect(known.holds(noted)).To(Equal(leader == pair.CAPI), "a Cluster API mirror must drop the provider's notes")
	}
}
