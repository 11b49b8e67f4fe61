package pair_test

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
)

func TestASetThatHasChangedIsReadWithItsNewTemplateAndMembers(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(cluster.AddToScheme(scheme, aws.Platform{})).To(Succeed())
	server := fake.NewClientBuilder().WithScheme(scheme).Build()
	set := &clusterv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	g.Expect(server.Create(t.Context(), set)).To(Succeed())
	p := &pair.Pair{Kind: pair.MachineSet, Name: set.Name, Facts: &cluster.Facts{Platform: aws.Platform{}}}

	for _, name := range []string{"old", "new"} {
		own := metav1.ObjectMeta{Name: name, Labels: map[string]string{"of": name}}
		g.Expect(server.Create(t.Context(), &clusterv1.Machine{ObjectMeta: own})).To(Succeed())
		g.Expect(server.Create(t.Context(), &awsv1.AWSMachineTemplate{ObjectMeta: own})).To(Succeed())
		set.Spec.Selector.MatchLabels = own.Labels
		set.Spec.Template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: "AWSMachineTemplate", Name: name}
		g.Expect(server.Update(t.Context(), set)).To(Succeed())
		for range 2 { // The second read finds it unchanged.
			g.Expect(p.Reread(t.Context(), server, pair.CAPI, pair.SelectedMembers)).To(Succeed())
			g.Expect(p.Infra.GetName()).To(Equal(name))
			g.Expect(p.Members).To(ConsistOf(HaveField("Name", name)))
		}
	}
}
