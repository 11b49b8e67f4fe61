package drift

import (
	"bytes"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func TestOnlyWhatWouldChangeSomethingDiffers(t *testing.T) {
	provider := func(old, replacement string) func(*mapiv1.MachineSet) {
		return func(set *mapiv1.MachineSet) {
			value := set.Spec.Template.Spec.ProviderSpec.Value
			value.Raw = bytes.Replace(value.Raw, []byte(old), []byte(replacement), 1)
		}
	}
	for name, test := range map[string]struct {
		edit    func(*mapiv1.MachineSet)
		outcome Outcome
		path    string
	}{
		"a default spelled out": {provider(`{`, `{"deviceIndex":0,"kind":"AWSMachineProviderConfig",`), Same, ""},
		"no replicas or labels": {func(set *mapiv1.MachineSet) { set.Spec.Replicas, set.Labels = nil, nil }, Same, ""},
		"autoscaled": {func(set *mapiv1.MachineSet) {
			set.Spec.Replicas, set.Annotations = new(int32(9)), map[string]string{keys.AutoscalerOwner: "x/a"}
		}, Same, ""},
		"replicas":               {func(set *mapiv1.MachineSet) { set.Spec.Replicas = new(int32(9)) }, Differs, "spec.replicas"},
		"a list":                 {provider("sg-1", "sg-2"), Differs, "securityGroups"},
		"an empty object":        {provider(`{`, `{"spotMarketOptions":{},`), Differs, "spotMarketOptions"},
		"what only this API has": {provider(`{`, `{"deviceIndex":1,`), Differs, "deviceIndex"},
		"another name":           {func(set *mapiv1.MachineSet) { set.Name = "b" }, Missing, ""},
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), fleettest.New(t, "a")
			set := c.Object("a").(*mapiv1.MachineSet)
			test.edit(set)
			subject := assess.Subject{Group: &fleet.Group{Root: &pair.Pair{Kind: pair.MachineSet, Name: set.Name, MAPI: set}}, Target: pair.CAPI}
			report, err := Compare(t.Context(), c.Read(), []assess.Subject{subject})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(report.Results).To(ConsistOf(HaveField("Outcome", test.outcome)))
			if test.path != "" {
				g.Expect(report.Results[0].Fields).To(ContainElement(HaveField("Path", HaveSuffix(test.path))))
			}
		})
	}
}
