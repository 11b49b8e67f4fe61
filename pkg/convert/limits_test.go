package convert_test

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	cases "github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

func on(t *testing.T, c cases.Case, version string) *convert.Converter {
	limits, err := release.Of(version)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return c.Converter().Within(limits)
}

func TestASettingIsBlockedUntilTheReleaseThatItsFindingNames(t *testing.T) {
	for _, c := range []struct {
		example             cases.Case
		path, before, first string
	}{
		{cases.Case{MAPI: cases.Side{Machine: json.RawMessage(`{"spec":{"taints":[{"key":"a","effect":"NoSchedule"}]}}`)}}, "spec.taints", "4.22", "5.0"},
		{cases.Case{Infrastructure: json.RawMessage(`{"ipFamily":"DualStackIPv4Primary"}`)}, "ipFamily", "4.22", "5.0"},
		{cases.Case{MAPI: cases.Side{Provider: json.RawMessage(`{"cpuOptions":{"confidentialCompute":"Disabled"}}`)}}, "cpuOptions", "4.20", "4.21"},
		{cases.Case{MAPI: cases.Side{Provider: json.RawMessage(
			`{"placement":{"tenancy":"host","host":{"affinity":"DedicatedHost","dedicatedHost":{"id":"h-0123456789abcdef0"}}}}`)}}, "placement.host", "4.19", "4.20"},
	} {
		g := NewWithT(t)
		_, findings := on(t, c.example, c.before).MachineSetToCAPI(c.example.MAPISet())
		g.Expect(findings).To(ConsistOf(And(HaveField("Severity", convert.Blocker), HaveField("Code", convert.CodeNeedsNewerRelease),
			HaveField("Path", HaveSuffix(c.path)), HaveField("Message", HaveSuffix("before OpenShift "+c.first)))))
		_, findings = on(t, c.example, c.first).MachineSetToCAPI(c.example.MAPISet())
		g.Expect(findings).To(BeEmpty(), c.path)
	}
}

func TestARunningInstanceWithIPv6MetadataIsBlocked(t *testing.T) {
	g, machine := NewWithT(t), cases.Case{}.MAPIMachine()
	machine.Spec.ProviderID = new("aws:///us-east-1a/i-1")
	machine.Annotations = map[string]string{keys.MetadataOptionsAnnotation: keys.MetadataOptions{HTTPProtocolIPv6: "enabled"}.String()}
	_, findings := on(t, cases.Case{}, "4.21").MachineToCAPI(machine)
	g.Expect(findings.Blockers()).To(ConsistOf(HaveField("Path", ContainSubstring(keys.MetadataOptionsAnnotation))))
}

func TestAnUpgradeChangesNoTemplateNameNoAnnotationAndNoWayBack(t *testing.T) {
	g, compared := NewWithT(t), 0
	for _, c := range cases.ToCAPI() {
		if !c.HasSet() {
			continue
		}
		old, findings := on(t, c, "4.21").MachineSetToCAPI(c.MAPISet())
		if len(findings.Blockers()) > 0 {
			continue
		}
		compared++
		newest, _ := c.Converter().MachineSetToCAPI(c.MAPISet())
		expectSame(t, c.Name, newest.MachineSet, old.MachineSet)
		for _, version := range []string{"4.21", "5.0"} {
			expectSame(t, c.Name, c.MAPISet(), converts(t, on(t, c, version).MachineSetToMAPI)(old))
		}
	}
	g.Expect(compared).To(BeNumerically(">", 20))
}

func TestTheOldDefaultOfHostAffinityIsKeptOnlyWhereCAPATakesIt(t *testing.T) {
	g, c := NewWithT(t), cases.Case{CAPI: cases.Side{Provider: json.RawMessage(`{"hostAffinity":"host"}`)}}
	back, findings := on(t, c, "4.21").MachineSetToMAPI(c.CAPISet())
	g.Expect(findings).To(BeEmpty())
	for version, want := range map[string]string{"4.21": "host", "5.0": "default"} {
		again, _ := on(t, c, version).MachineSetToCAPI(back)
		g.Expect(again.Template.(*awsv1.AWSMachineTemplate).Spec.Template.Spec.HostAffinity).To(HaveValue(Equal(want)), version)
	}
}

func TestAFileThatLeavesOutHostAffinityGetsItsReleasesDefault(t *testing.T) {
	c := cases.Case{CAPI: cases.Side{Provider: json.RawMessage(`{"hostAffinity":null,"tenancy":"host","hostID":"h-0123456789abcdef0"}`)}}
	for version, want := range map[string]string{"4.21": "DedicatedHost", "5.0": "AnyAvailable"} {
		set, _ := on(t, c, version).MachineSetToMAPI(c.CAPISet())
		NewWithT(t).Expect(providerConfig(set).Placement.Host.Affinity).To(HaveValue(BeEquivalentTo(want)), version)
	}
}
