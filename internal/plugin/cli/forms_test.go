package cli

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// converted is what convert prints for a set.
type converted struct {
	Set *clusterv1.MachineSet
	AWS awsv1.AWSMachineSpec
}

func objectsIn(t *testing.T, text string) (objects []client.Object) {
	t.Helper()
	contents := manifest.Input{Platform: aws.Platform{}, Paths: []string{manifest.Stdin}, Stdin: strings.NewReader(text)}.Read()
	NewWithT(t).Expect(contents.Problems).To(BeEmpty())
	for _, object := range contents.Objects {
		NewWithT(t).Expect(object.Unknown).To(BeEmpty())
		objects = append(objects, object.Object)
	}
	return objects
}

func convertSet(t *testing.T, text string, args ...string) converted {
	t.Helper()
	got := run(t, text, append([]string{"convert", "-f", "-"}, args...)...)
	NewWithT(t).Expect(got.Code).To(BeZero(), got.Stderr)
	objects := objectsIn(t, got.Stdout)
	NewWithT(t).Expect(objects).To(HaveLen(2))
	return converted{objects[1].(*clusterv1.MachineSet), objects[0].(*awsv1.AWSMachineTemplate).Spec.Template.Spec}
}

func finding(code convert.Code, path, wayOut string) types.GomegaMatcher {
	return And(HaveField("Code", code), HaveField("Path", HaveSuffix(path)), HaveField("WayOut", ContainSubstring(wayOut)))
}

// adding returns the edit that puts lines into the providerSpec.
func adding(lines ...string) []string {
	return []string{"instanceType: m6i.xlarge", strings.Join(append(lines, "instanceType: m6i.xlarge"), "\n          ")}
}

func TestFormsThatPeopleWrite(t *testing.T) {
	const providerVersion = "          apiVersion: machine.openshift.io/v1beta1\n"
	const root = "- ebs: {volumeSize: 120, volumeType: gp3, encrypted: true}"
	unchanged := HaveField("AWS", convertSet(t, worker(t)).AWS)
	for name, test := range map[string]struct {
		edits    []string
		findings []any
		result   types.GomegaMatcher
	}{
		"old provider apiVersion": {[]string{providerVersion, "          apiVersion: awsproviderconfig.openshift.io/v1beta1\n"}, nil, unchanged},
		"no provider apiVersion":  {[]string{providerVersion, ""}, nil, unchanged},
		"wrong case": {
			[]string{root, "- {DeviceName: /dev/sdb, ebs: {volumeSize: 50}}"}, []any{finding(convert.CodeWrongCase, "blockDevices[0].DeviceName", "deviceName")},
			And(HaveField("AWS.NonRootVolumes", ConsistOf(HaveField("DeviceName", "/dev/sdb"))), HaveField("AWS.RootVolume", BeNil())),
		},
		"publicIP": {adding("publicIP: true"), []any{finding(convert.CodeWrongCase, "publicIP", "publicIp"), finding(convert.CodePublicSubnetUnlisted, "publicIp", "")},
			HaveField("AWS.PublicIP", HaveValue(BeTrue()))},
		"unknown keys": {
			[]string{"gp3,", "gp3, throughput: 250,", "name: worker-user-data", "{name: worker-user-data, namespace: x}", "  replicas: 2", "  replica: 2\n  versions: {}"},
			[]any{
				finding(convert.CodeUnknownField, "ebs.throughput", "throughputMib"), finding(convert.CodeUnknownField, "userDataSecret.namespace", ""),
				finding(convert.CodeUnknownField, "spec.versions", ""), finding(convert.CodeUnknownField, "spec.replica", "write replicas"),
			}, unchanged,
		},
		"iops on gp2": {[]string{"gp3,", "gp2, iops: 3000,"}, []any{finding(convert.CodeNoEffect, "ebs.iops", "")}, HaveField("AWS.RootVolume.IOPS", BeZero())},
		"empty values": {append(adding(`capacityReservationId: ""`, "publicIp: null", "metadata: {creationTimestamp: null}"),
			"gp3,", `gp3, iops: 0, kmsKey: {arn: ""},`), nil, unchanged},
		"spot":             {adding("spotMarketOptions: {}"), nil, HaveField("AWS.SpotMarketOptions", &awsv1.SpotMarketOptions{})},
		"price as number":  {adding("spotMarketOptions: {maxPrice: 0.05}"), nil, HaveField("AWS.SpotMarketOptions.MaxPrice", HaveValue(Equal("0.05")))},
		"no replicas":      {[]string{"  replicas: 2\n", ""}, nil, HaveField("Set.Spec.Replicas", BeNil())},
		"no block devices": {[]string{root, ""}, nil, HaveField("AWS.RootVolume", BeNil())},
		"taint without a value": {[]string{"      providerSpec:", "      taints: [{key: gpu, effect: NoSchedule}]\n      providerSpec:"}, nil,
			HaveField("Set.Spec.Template.Spec.Taints", ConsistOf(And(HaveField("Key", "gpu"), HaveField("Value", ""))))},
		"other user data": {[]string{"worker-user-data", "edge-user-data"}, nil,
			HaveField("Set.Spec.Template.Spec.Bootstrap.DataSecretName", HaveValue(Equal("edge-user-data")))},
		"tags that are dropped": {[]string{"value: owned}", "value: owned}\n          - {name: Name, value: x}\n          - {name: kubernetes.io/cluster/old, value: owned}"},
			[]any{finding(convert.CodeNoEffect, "tags[1]", ""), finding(convert.CodeNoEffect, "tags[2]", "")}, unchanged},
		"selector of another set": {[]string{"machineset: worker-a", "machineset: other"}, nil,
			HaveField("Set.Spec.Selector.MatchLabels", HaveKeyWithValue("machine.openshift.io/cluster-api-machineset", "other"))},
		"role label without a slash": {[]string{"      providerSpec:", "      metadata: {labels: {node-role.kubernetes.io: infra}}\n      providerSpec:"}, nil,
			HaveField("Set.Spec.Template.Labels", HaveKeyWithValue("node-role.kubernetes.io", "infra"))},
		"no zone and a wildcard": {[]string{"            availabilityZone: eu-west-1a\n", "", "private-eu-west-1a]", "private-*]"}, nil,
			And(HaveField("Set.Spec.Template.Spec.FailureDomain", ""), HaveField("AWS.Subnet.Filters", ConsistOf(HaveField("Values", []string{"shop-4kq7d-private-*"}))))},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			report, code := check(t, worker(t, test.edits...))
			g.Expect(report.Results).To(ConsistOf(HaveField("Findings", ConsistOf(test.findings...))))
			g.Expect(code).To(BeZero())
			g.Expect(convertSet(t, worker(t, test.edits...))).To(test.result)
		})
	}
}

func TestFormsThatAreBlocked(t *testing.T) {
	capi := run(t, worker(t), "convert", "-f", "-").Stdout
	_, setAlone, _ := strings.Cut(capi, "---\n")
	for name, test := range map[string]struct {
		text    string
		args    []string
		finding types.GomegaMatcher
	}{
		"AMI by filters":   {worker(t, "id: ami-0a1b2c3d4e5f60718", "filters: [{name: a, values: [b]}]"), nil, HaveField("Code", convert.CodeAMIWithoutID)},
		"retired group":    {worker(t, "machine.openshift.io/v1beta1", "cluster.k8s.io/v1alpha1"), nil, HaveField("Message", ContainSubstring("cluster.k8s.io/v1alpha1 is a retired API"))},
		"placeholder":      {worker(t, "name: worker-a", "name: <infrastructure_id>-worker"), nil, finding("InvalidName", "metadata.name", "placeholder")},
		"another region":   {worker(t), []string{"--region", "us-east-2"}, finding(convert.CodeClusterMismatch, "placement.region", "")},
		"missing template": {setAlone, nil, finding(assess.CodeMissingInfra, "spec.template.spec.infrastructureRef", "")},
		"old CAPI version": {strings.Replace(setAlone, "v1beta2", "v1alpha4", 1), nil, finding("UnsupportedAPIVersion", "apiVersion", "v1beta2")},
		"way back":         {strings.Replace(capi, "      instanceType:", "      networkInterfaces: [eni-1]\n      instanceType:", 1), []string{"--to", "MachineAPI"}, finding(convert.CodeNoCounterpart, "networkInterfaces", "")},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			report, code := check(t, test.text, test.args...)
			g.Expect(code).To(Equal(ExitFailure))
			g.Expect(report.Results).To(ConsistOf(And(HaveField("Verdict", assess.Blocked), HaveField("Findings", ContainElement(test.finding)))))
			got := run(t, test.text, append([]string{"convert", "-f", "-"}, test.args...)...)
			g.Expect(got.Code).To(Equal(ExitFailure))
			g.Expect(got.Stdout).To(BeEmpty())
		})
	}
}

func TestConvertGoesThereAndBack(t *testing.T) {
	for _, format := range []string{"yaml", "json"} {
		g := NewWithT(t)
		there := run(t, worker(t), "convert", "-f", "-", "-o", format)
		back := run(t, there.Stdout, "convert", "-f", "-")
		g.Expect(there.Stderr + back.Stderr).To(BeEmpty())
		got, want := objectsIn(t, back.Stdout)[0].(*mapiv1.MachineSet), objectsIn(t, worker(t))[0].(*mapiv1.MachineSet)
		g.Expect(got.Spec.Template.Spec.ProviderSpec.Value.Raw).To(MatchJSON(want.Spec.Template.Spec.ProviderSpec.Value.Raw))
		got.Spec.Template.Spec.ProviderSpec = want.Spec.Template.Spec.ProviderSpec
		delete(got.Annotations, convert.DataAnnotation)
		g.Expect(got.Spec).To(Equal(want.Spec))
		g.Expect(got.Labels).To(Equal(want.Labels))
	}
}

func TestTheClusterNameComesFromFlagsThenTheInput(t *testing.T) {
	g := NewWithT(t)
	const infrastructure = "---\n{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster}, status: {infrastructureName: from-file}}\n"
	unlabelled := worker(t, "machine.openshift.io/cluster-api-cluster: shop-4kq7d", "team: shop")
	g.Expect(convertSet(t, worker(t)).Set.Spec.ClusterName).To(Equal("shop-4kq7d"))
	g.Expect(convertSet(t, unlabelled+infrastructure).Set.Spec.ClusterName).To(Equal("from-file"))
	g.Expect(convertSet(t, unlabelled+infrastructure, "--cluster-name", "from-flag").Set.Spec.ClusterName).To(Equal("from-flag"))
	g.Expect(run(t, unlabelled, "convert", "-f", "-").Stderr).To(ContainSubstring("--cluster-name"))
	g.Expect(run(t, unlabelled, "check", "-f", "-").Code).To(BeZero())
}

func TestOtherCredentialsNeedTheAdminsWord(t *testing.T) {
	g := NewWithT(t)
	text := worker(t, "aws-cloud-credentials", "team-credentials")
	g.Expect(run(t, text, "check", "-f", "-")).To(And(HaveField("Code", ExitFailure), HaveField("Stdout", ContainSubstring("--same-credentials team-credentials"))))
	g.Expect(run(t, text, "check", "-f", "-", "--same-credentials", "team-credentials").Code).To(BeZero())
}

// machine returns a running Machine made from the set's template, as oc get prints it.
func machine(t *testing.T, name, owner string, edits ...string) string {
	_, template, _ := strings.Cut(worker(t, edits...), "  template:\n    metadata:\n")
	return "---\napiVersion: machine.openshift.io/v1beta1\nkind: Machine\nmetadata:\n  name: " + name + `
  uid: 5a1f
  resourceVersion: "7"
  finalizers: [machine.machine.openshift.io]
  ownerReferences: [` + owner + `]
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: "{}"
    machine-handover.io/mirror: "{}"
    machine.openshift.io/instance-state: running` + strings.ReplaceAll("\n"+template, "\n    ", "\n") + `  providerID: aws:///eu-west-1a/i-0123456789abcdef0
status: {phase: Running, authoritativeAPI: MachineAPI}
`
}

func TestAnExportOfAFleet(t *testing.T) {
	g := NewWithT(t)
	const inSet = "{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker-a, controller: true}"
	old := []string{"gp3,", "gp2, iops: 3000,"}
	export := machine(t, "worker-a-1", inSet, old...) + machine(t, "worker-a-2", inSet, old...) + "---\n" + worker(t) + machine(t, "bastion", "")

	report, code := check(t, export+machine(t, "master-0", "", "role: worker", "role: master"))
	g.Expect(code).To(BeZero())
	g.Expect(report.Notes).To(ConsistOf(ContainSubstring("Left out 1 control-plane Machine")))
	g.Expect(report.Results).To(HaveExactElements(
		And(HaveField("Name", "worker-a"), HaveField("Machines", 2), HaveField("Findings", ConsistOf(HaveField("Members", []string{"worker-a-1", "worker-a-2"})))),
		And(HaveField("Name", "bastion"), HaveField("Verdict", assess.Ready)),
	))
	report, _ = check(t, machine(t, "master-0", "", "role: worker", "role: master"))
	g.Expect(report.Results).To(ConsistOf(HaveField("Findings", ConsistOf(HaveField("Code", assess.CodeControlPlane)))))

	got := run(t, export, "convert", "-f", "-")
	g.Expect(got.Code).To(BeZero())
	g.Expect(objectsIn(t, got.Stdout)).To(HaveExactElements(
		BeAssignableToTypeOf(&awsv1.AWSMachineTemplate{}), BeAssignableToTypeOf(&clusterv1.MachineSet{}),
		BeAssignableToTypeOf(&awsv1.AWSMachine{}), BeAssignableToTypeOf(&clusterv1.Machine{})))
	g.Expect(got.Stdout).NotTo(MatchRegexp(`status|uid|resourceVersion|finalizers|ownerRef|last-applied|mirror|paused|instance-state|i-0123456789abcdef0|null|\{\}\n`))
}
