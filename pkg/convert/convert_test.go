package convert_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	cases "github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

func ExampleConverter_MachineSetToCAPI() {
	set := withProvider(`{"blockDevices": [{"ebs": {"volumeType": "gp3", "throughput": 500}}]}`).MAPISet()

	converter := convert.New(convert.Cluster{Name: "demo", CAPINamespace: "openshift-cluster-api"}, convert.AWS{})
	_, findings := converter.MachineSetToCAPI(set)
	for _, finding := range findings {
		fmt.Println(finding.Severity, finding)
	}
	// Output:
	// Warning spec.template.spec.providerSpec.value.blockDevices[0].ebs.throughput: there is no such field, so it has no effect; remove it, or write throughputMib if that was meant [UnknownField]
	// Blocker spec.template.spec.providerSpec.value.blockDevices[0].ebs.volumeSize: CAPA cannot take a volume's size from its snapshot; give the size in GiB [MissingField]
}

func expectFindings(t *testing.T, got convert.Findings, want ...string) {
	t.Helper()
	if !slices.Equal(summarize(got), want) {
		t.Errorf("got the findings %q, want %q", summarize(got), want)
	}
}

func TestWithoutACluster(t *testing.T) {
	offline := convert.New(cases.Cluster, convert.AWS{})
	capi, findings := offline.MachineSetToCAPI(withProvider(`{"publicIP": true}`).MAPISet())
	expectFindings(t, findings, "Warning WrongCase publicIP", "Warning PublicSubnetUnlisted publicIp")
	if public := awsSpec(capi).PublicIP; public == nil || !*public {
		t.Error("publicIP is not honoured")
	}

	_, findings = offline.MachineSetToCAPI(withProvider(`{"credentialsSecret": {"name": "copy"}}`).MAPISet())
	expectFindings(t, findings, "Blocker CredentialsUnverified credentialsSecret.name")

	if region := providerConfig(converts(t, offline.MachineSetToMAPI)(cases.Case{}.CAPISet())).Placement.Region; region != "us-east-1" {
		t.Errorf("the zone gave the region %q", region)
	}
}

func TestMissingPartsAreBlockers(t *testing.T) {
	_, findings := plain.MachineToCAPI(&mapiv1.Machine{})
	expectFindings(t, findings, "Blocker InvalidProviderSpec spec.providerSpec.value")

	for _, infra := range []convert.Object{nil, (*awsv1.AWSMachine)(nil), (*awsv1.AWSMachineTemplate)(nil), &corev1.Node{}} {
		_, findings = plain.MachineToMAPI(convert.Machine{Machine: &clusterv1.Machine{}, Infra: infra})
		expectFindings(t, findings, "Blocker InvalidProviderSpec spec.infrastructureRef")
		_, findings = plain.MachineSetToMAPI(convert.MachineSet{MachineSet: &clusterv1.MachineSet{}, Template: infra})
		expectFindings(t, findings, "Blocker InvalidProviderSpec spec.infrastructureRef")
	}
}

func TestLimitsCountEveryItem(t *testing.T) {
	var tags []string
	for i := range 50 {
		tags = append(tags, fmt.Sprintf(`{"name": "tag%d", "value": ""}`, i))
	}
	c := withProvider(`{"tags": [` + strings.Join(tags, ",") + `]}`)
	c.Infrastructure = []byte(`{"resourceTags": [{"key": "cost", "value": "shared"}]}`)
	machine := c.MAPIMachine()
	for i := range 65 {
		machine.Spec.Taints = append(machine.Spec.Taints, corev1.Taint{Key: fmt.Sprint("key", i), Effect: corev1.TaintEffectNoSchedule})
	}
	_, findings := c.Converter().MachineToCAPI(machine)
	expectFindings(t, findings, "Blocker InvalidValue spec.taints[64]", "Blocker InvalidValue Infrastructure.status.platformStatus.aws.resourceTags[0]",
		"Blocker InvalidValue tags")
}

func TestALaunchLeavesRoomForCAPAsOwnTags(t *testing.T) {
	for count, want := range map[int][]string{44: nil, 45: {"Blocker InvalidValue tags"}} {
		var tags []string
		for i := range count {
			tags = append(tags, fmt.Sprintf(`{"name": "tag%d", "value": ""}`, i))
		}
		c := withProvider(`{"tags": [` + strings.Join(tags, ",") + `]}`)
		c.AWSCluster = []byte(`{"additionalTags": {"tag0": "", "cost": "shared"}}`)
		_, findings := c.Converter().MachineToCAPI(c.MAPIMachine())
		expectFindings(t, findings, want...)
	}
}

func TestAUsersTemplateIsKeptUntilItsContentChanges(t *testing.T) {
	capi := cases.Case{}.CAPISet()
	capi.Template.SetName("mine")
	capi.Template.SetLabels(nil)
	mirror := converts(t, plain.MachineSetToMAPI)(capi)

	isGenerated := func(set *mapiv1.MachineSet) bool {
		got := converts(t, plain.MachineSetToCAPI)(set)
		name := got.MachineSet.Spec.Template.Spec.InfrastructureRef.Name
		if name != got.Template.GetName() || (name == "mine") == (got.Template.GetLabels()[convert.TemplateLabel] == set.Name) {
			t.Fatalf("the set refers to %s, and the template is %s with the labels %v", name, got.Template.GetName(), got.Template.GetLabels())
		}
		return name == plain.TemplateName(set.Name, got.Template)
	}
	if isGenerated(mirror) {
		t.Error("an unchanged set left the user's template")
	}
	copied := mirror.DeepCopy()
	if copied.Name = "copy"; !isGenerated(copied) {
		t.Error("a copy of the set took the user's template")
	}
	if mirror.Spec.Template.Spec.ProviderSpec = withProvider(`{"instanceType": "c7g.large"}`).MAPISet().Spec.Template.Spec.ProviderSpec; !isGenerated(mirror) {
		t.Error("an edited set kept the user's template, which cannot change")
	}
}

func TestLongSetNamesGiveValidTemplates(t *testing.T) {
	names := map[string]bool{}
	for _, last := range []string{"a", "b"} {
		set := cases.Case{}.MAPISet()
		set.Name = strings.Repeat("x", 243) + ".yyyyyyyy" + last
		template := converts(t, plain.MachineSetToCAPI)(set).Template
		if faults := slices.Concat(validation.IsDNS1123Subdomain(template.GetName()), validation.IsValidLabelValue(template.GetLabels()[convert.TemplateLabel])); faults != nil {
			t.Error(faults)
		}
		names[template.GetName()] = true
	}
	if len(names) != 2 {
		t.Error("two sets share a template's name")
	}
}

func TestEveryCodeIsDocumented(t *testing.T) {
	matches := func(file, pattern string) (codes []string) {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			codes = append(codes, match[1])
		}
		slices.Sort(codes)
		return codes
	}
	declared := matches("findings.go", `Code = "(\w+)"`)
	documented := matches("../../docs/conversion.md", "(?m)^\\|`(\\w+)`\\|(?:Warning|Blocker)\\|[^|]+\\|[^|]+\\|$")
	if len(declared) == 0 || !slices.Equal(declared, documented) {
		t.Errorf("the codes are\n%v, and those with a meaning and a way out in the reference\n%v", declared, documented)
	}
}
