package pair_test

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
	"github.com/machine-handover/machine-handover/pkg/release"
)

func TestAConversionOutlastsItsPassOnlyWhileAllThatItRestsOnDoes(t *testing.T) {
	ownCredentials := func(p *pair.Pair) {
		value := p.MAPI.(*mapiv1.Machine).Spec.ProviderSpec.Value
		value.Raw = append([]byte(`{"credentialsSecret":{"name":"own"},`), value.Raw[1:]...)
	}
	same := func(*pair.Pair) {}
	for name, test := range map[string]struct {
		first, second func(*pair.Pair)
		remembered    bool
	}{
		"nothing changes":    {same, same, true},
		"the status changes": {same, func(p *pair.Pair) { p.MAPI.(*mapiv1.Machine).Status.Phase = new("Failed") }, true},
		"a label changes":    {same, func(p *pair.Pair) { p.MAPI.SetLabels(map[string]string{"a": ""}) }, false},
		"the release does":   {same, func(p *pair.Pair) { p.Facts = p.Facts.Within(release.Limits{}.Without(release.Taints)) }, false},
		"a Secret may have":  {ownCredentials, ownCredentials, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), fleettest.New(t, "web")
			c.Add(&awsv1.AWSCluster{ObjectMeta: metav1.ObjectMeta{Namespace: keys.DefaultCAPINamespace, Name: "test"}})
			var passes pair.RecentPasses
			convert := func(change func(*pair.Pair)) client.Object {
				p := &pair.Pair{Kind: pair.Machine, Name: "web-0", Facts: c.Read().Facts, MAPI: c.Object("web-0")}
				change(p)
				passes.Recall(p)
				defer passes.Keep(p)
				converted, err := p.ConvertPartly(pair.CAPI)
				g.Expect(err).NotTo(HaveOccurred())
				return converted.Object
			}
			first := convert(test.first)
			for range 2 {
				remembered := convert(test.second) == first
				g.Expect(remembered).To(Equal(test.remembered))
			}
		})
	}
}
