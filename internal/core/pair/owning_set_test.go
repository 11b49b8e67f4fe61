package pair_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
)

// A mirror without a set is shielded for good, so a set that is taken for a rival launches a Machine in its member's place.
func TestASetRestoredBetweenAnyTwoReadsIsNoRivalOfItsOwnMember(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(cluster.AddToScheme(scheme, aws.Platform{})).To(Succeed())
	member := metav1.ObjectMeta{Name: "web-kdxnj", Labels: map[string]string{mapi.SetLabel: "web"}}
	membership.Record(&member, "web")

	for restoredAt, reads := 1, 1; restoredAt <= reads; restoredAt++ {
		reads = 0
		restore := func(server client.Client) {
			if reads++; reads == restoredAt {
				g.Expect(server.Create(t.Context(), &clusterv1.MachineSet{
					ObjectMeta: metav1.ObjectMeta{Name: "web"},
					Spec:       clusterv1.MachineSetSpec{Selector: metav1.LabelSelector{MatchLabels: member.Labels}},
				})).To(Succeed())
			}
		}
		server := fake.NewClientBuilder().WithScheme(scheme).WithObjects(&clusterv1.Machine{ObjectMeta: member}, &mapiv1.Machine{
			ObjectMeta: member,
			Spec:       mapiv1.MachineSpec{AuthoritativeAPI: pair.MAPI, ProviderID: new("aws:///us-east-1a/i-1")},
			Status:     mapiv1.MachineStatus{AuthoritativeAPI: pair.MAPI},
		}).WithInterceptorFuncs(interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
				restore(c)
				return c.Get(ctx, key, obj, options...)
			},
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				restore(c)
				return c.List(ctx, list, options...)
			},
		}).Build()

		p, err := pair.Observe(t.Context(), server, &cluster.Facts{Platform: aws.Platform{}}, pair.Machine, member.Name)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(p.ActiveRival(pair.CAPI, p.CAPI)).To(BeEmpty(), "restored before read %d", restoredAt)
		g.Expect(p.Recorded).To(Equal("web"), "restored before read %d", restoredAt)
	}
}

// With a set on record that never comes, the deletion of its mirror would never be forwarded.
func TestANameThatLooksGeneratedIsTakenForAMissingSetsOnlyInARestore(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(cluster.AddToScheme(scheme, aws.Platform{})).To(Succeed())
	for set, prepare := range map[string]func(metav1.Object){"": func(metav1.Object) {}, "web": role.Hold} {
		machine := &mapiv1.Machine{
			ObjectMeta: metav1.ObjectMeta{Name: "web-kdxnj"},
			Spec:       mapiv1.MachineSpec{ProviderID: new("aws:///us-east-1a/i-1")},
			Status:     mapiv1.MachineStatus{AuthoritativeAPI: pair.MAPI},
		}
		prepare(machine)
		server := fake.NewClientBuilder().WithScheme(scheme).WithObjects(machine).Build()
		g.Expect(pair.Observe(t.Context(), server, &cluster.Facts{Platform: aws.Platform{}}, pair.Machine, machine.Name)).To(HaveField("Recorded", set))
	}
}
