package mirror

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// For some seconds of an upgrade, the limits and the cached objects can each be of either release.
func TestADefaultThatAnUpgradeAddsIsNoDifferenceWhicheverIsSeenFirst(t *testing.T) {
	f := newFixture(t)
	set := f.mapi()
	raw := set.Spec.Template.Spec.ProviderSpec.Value
	raw.Raw = append([]byte(`{"metadataServiceOptions":{"authentication":"Required"},`), raw.Raw[1:]...)
	f.Expect(f.live.Update(f.ctx, set)).To(Succeed())
	f.Expect(f.sync()).To(Succeed())

	for _, limits := range []release.Limits{{}, release.Limits{}.Without(release.MetadataIPv6)} {
		for _, stored := range []awsv1.InstanceMetadataState{"", awsv1.InstanceMetadataEndpointStateDisabled} {
			facts, err := cluster.Source{Platform: aws.Platform{}, Reader: f.live, MAPINamespace: "mapi", CAPINamespace: "capi"}.Load(f.ctx)
			f.Expect(err).NotTo(HaveOccurred())
			p, err := pair.Observe(f.ctx, f.live, facts.Within(limits), pair.MachineSet, setName)
			f.Expect(err).NotTo(HaveOccurred())
			// Unlike a generated template, an admin's own is compared field by field.
			own := p.Infra.(*awsv1.AWSMachineTemplate)
			own.ObjectMeta, pair.InfraRef(p.CAPI).Name = metav1.ObjectMeta{Name: "own"}, "own"
			own.Spec.Template.Spec.InstanceMetadataOptions.HTTPProtocolIPv6 = stored
			f.Expect(plan.Carry(p, pair.CAPI, false)).To(HaveField("Writes", BeEmpty()), "%v, with %q stored", limits.Lacking(), stored)
		}
	}
}
