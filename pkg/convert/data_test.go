package convert_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	cases "github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

var plain = cases.Case{}.Converter()

func withProvider(patch string) cases.Case {
	return cases.Case{MAPI: cases.Side{Provider: []byte(patch)}}
}

// installerSet has a providerSpec in the installer's style, with its nulls and zeros.
func installerSet() *mapiv1.MachineSet {
	set := cases.Case{MAPI: cases.Side{Machine: []byte(`{"metadata": {"labels": {
		"machine.openshift.io/cluster-api-machine-role": "worker", "machine.openshift.io/cluster-api-machine-type": "worker"}}}`)}}.MAPISet()
	set.Spec.Template.Spec.ProviderSpec.Value.Raw = []byte(`{
		"apiVersion": "machine.openshift.io/v1beta1", "kind": "AWSMachineProviderConfig", "metadata": {"creationTimestamp": null},
		"ami": {"id": "ami-1"}, "instanceType": "m6i.large", "deviceIndex": 0, "capacityReservationId": "", "publicIp": null,
		"blockDevices": [{"ebs": {"encrypted": true, "iops": 0, "kmsKey": {"arn": ""}, "volumeSize": 120, "volumeType": "gp3"}}],
		"credentialsSecret": {"name": "aws-cloud-credentials"}, "userDataSecret": {"name": "worker-user-data"},
		"iamInstanceProfile": {"id": "demo-worker-profile"}, "metadataServiceOptions": {},
		"placement": {"availabilityZone": "us-east-1a", "region": "us-east-1"},
		"securityGroups": [{"filters": [{"name": "tag:Name", "values": ["demo-node"]}]}, {"filters": [{"name": "tag:Name", "values": ["demo-lb"]}]}],
		"subnet": {"filters": [{"name": "tag:Name", "values": ["demo-private"]}]},
		"tags": [{"name": "kubernetes.io/cluster/demo", "value": "owned"}]}`)
	return set
}

// Clusters hold this text. If the test fails, the annotation needs a new version, and the old one must still be read.
func TestDataFormatIsStable(t *testing.T) {
	const start = `{"version":1,"edits":[`
	const rest = `{"op":"set","path":["providerSpec","blockDevices","","ebs","kmsKey","arn"],"value":""},` +
		`{"op":"set","path":["providerSpec","blockDevices","","ebs","iops"],"value":0},` +
		`{"op":"set","path":["providerSpec","metadata","creationTimestamp"]},` +
		`{"op":"set","path":["providerSpec","publicIp"]},` +
		`{"op":"insert","path":["providerSpec","tags"],"value":{"name":"kubernetes.io/cluster/demo","value":"owned"}}]}`
	const want = start + rest
	capi := converts(t, plain.MachineSetToCAPI)(installerSet())
	if got := dataOf(capi); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	expectSame(t, "the way back", installerSet(), converts(t, plain.MachineSetToMAPI)(withData(capi, want)))

	// Release 7c8b5cc added a Node role, and noted that it had. The Nodes have it now, so the way back must keep it.
	const role = "node-role.kubernetes.io/worker"
	const earlier = start + `{"op":"remove","path":["labels","` + role + `"]},{"op":"remove","path":["node","labels","` + role + `"]},` + rest
	capi.MachineSet.Spec.Template.Labels[role] = ""
	withRole := installerSet()
	withRole.Spec.Template.Spec.Labels = map[string]string{role: ""}
	expectSame(t, "the way back from 7c8b5cc", withRole, withData(converts(t, plain.MachineSetToMAPI)(withData(capi, earlier)), ""))
}

func TestNoDataWhenNothingIsLeftOver(t *testing.T) {
	base := cases.Case{}
	for what, result := range map[string]any{
		"CAPI Machine":    converts(t, plain.MachineToCAPI)(withZeros(base.MAPIMachine())),
		"CAPI MachineSet": converts(t, plain.MachineSetToCAPI)(withZeros(base.MAPISet())),
		"MAPI Machine":    converts(t, plain.MachineToMAPI)(base.CAPIMachine()),
		"MAPI MachineSet": converts(t, plain.MachineSetToMAPI)(base.CAPISet()),
	} {
		if data := dataOf(result); data != "" {
			t.Errorf("the %s has %s", what, data)
		}
	}
}

func TestDataStaysTheSameThroughAMachinesLife(t *testing.T) {
	machine := stampMAPI(installerSet())
	newborn := converts(t, plain.MachineToCAPI)(machine)
	if _, found := newborn.Machine.Annotations[convert.DataAnnotation]; found || dataOf(newborn) == "" {
		t.Fatal("the DataAnnotation must be on the AWSMachine alone, or it would reach the Node")
	}

	machine.Spec.ProviderID = ptr.To(providerID)
	maps.Copy(machine.Labels, map[string]string{mo + "instance-type": "m6i.large", mo + "region": "us-east-1", mo + "zone": "us-east-1a"})
	record := keys.MetadataOptions{HTTPTokens: "optional", HTTPEndpoint: "enabled", HTTPPutResponseHopLimit: 2, HTTPProtocolIPv6: "disabled", InstanceMetadataTags: "disabled"}
	for _, state := range []string{"pending", "running", "stopped", "Unknown"} {
		machine.Annotations = map[string]string{mo + "instance-state": state, keys.MetadataOptionsAnnotation: record.String()}
		if got := dataOf(converts(t, plain.MachineToCAPI)(machine)); got != dataOf(newborn) {
			t.Errorf("when %s it is\n%s, and at birth\n%s", state, got, dataOf(newborn))
		}
	}
}

func TestWhatCAPIAddsDoesNotGoBack(t *testing.T) {
	machine := stampMAPI(installerSet())
	machine.Namespace, machine.Spec.ProviderID = cases.Cluster.MAPINamespace, ptr.To(providerID)
	machine.Annotations = map[string]string{keys.MetadataOptionsAnnotation: keys.MetadataOptions{HTTPTokens: "required"}.String()}

	capi := converts(t, plain.MachineToCAPI)(machine)
	capi.Machine.Spec.MinReadySeconds = ptr.To[int32](30)
	capi.Machine.Annotations = map[string]string{clusterv1.PausedAnnotation: "", keys.MarkerAnnotation: "x", "argocd.argoproj.io/tracking-id": "x"}
	maps.Copy(capi.Infra.GetAnnotations(), map[string]string{
		"sigs.k8s.io/cluster-api-provider-aws-last-applied-tags":            "{}",
		"sigs.k8s.io/cluster-api-provider-aws-last-applied-security-groups": "{}",
		"sigs.k8s.io/cluster-api-provider-last-applied-tags-on-volumes":     "{}",
		clusterv1.TemplateClonedFromNameAnnotation:                          "web",
		clusterv1.PreDrainDeleteHookAnnotationPrefix + "/removed":           "from the Machine",
	})
	expectSame(t, "the way back", machine, converts(t, plain.MachineToMAPI)(capi))
}

func TestEditsToListsKeepTheAdminsOrder(t *testing.T) {
	set := withProvider(`{"tags": [{"name": "z", "value": "1"}, {"name": "Name", "value": "web"}, {"name": "m", "value": "2"}, {"name": "b", "value": "3"}]}`).MAPISet()
	set.Spec.Template.Spec.LifecycleHooks.PreDrain = []mapiv1.LifecycleHook{{Name: "zzz", Owner: "one"}, {Name: "mmm", Owner: "two"}, {Name: "aaa", Owner: "three"}}
	capi := converts(t, plain.MachineSetToCAPI)(set)
	awsSpec(capi).AdditionalTags = awsv1.Tags{"z": "edited", "b": "3", "a": "added"}
	delete(capi.MachineSet.Spec.Template.Annotations, clusterv1.PreDrainDeleteHookAnnotationPrefix+"/mmm")

	back := converts(t, plain.MachineSetToMAPI)(capi)
	wantTags := []mapiv1.TagSpecification{{Name: "z", Value: "edited"}, {Name: "Name", Value: "web"}, {Name: "b", Value: "3"}, {Name: "a", Value: "added"}}
	if diff := cmp.Diff(wantTags, providerConfig(back).Tags); diff != "" {
		t.Errorf("tags (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(slices.Delete(set.Spec.Template.Spec.LifecycleHooks.PreDrain, 1, 2), back.Spec.Template.Spec.LifecycleHooks.PreDrain); diff != "" {
		t.Errorf("hooks (-want +got):\n%s", diff)
	}
}

func TestBadData(t *testing.T) {
	for data, want := range map[string][]string{
		`not JSON`:                  {"Warning DataUnreadable"},
		`{"edits": []}`:             {"Warning DataUnreadable"},
		`{"version": 2, "edits":7}`: {"Blocker DataTooNew"},
		`{"version": 1, "edits": [{"op": "set", "path": ["providerSpec", "instanceType"], "value": "p5.48xlarge"}]}`:          nil,
		`{"version": 1, "edits": [{"op": "set", "path": ["providerSpec", "credentialsSecret", "name"], "value": "other"}]}`:   nil,
		`{"version": 1, "edits": [{"op": "set", "path": ["providerSpec", "deviceIndex"], "value": 3}]}`:                       nil,
		`{"version": 1, "edits": [{"op": "set", "path": ["set", "annotations", "cluster.x-k8s.io/paused"], "value": ""}]}`:    nil,
		`{"version": 1, "edits": [{"op": "set", "path": ["infra"]}, {"op": "remove", "path": ["set"]}, {"op": "remove"}]}`:    nil,
		`{"version": 1, "edits": [{"op": "insert", "path": ["labels"], "at": -4}, {"op": "order", "path": ["spec", "x"]}]}`:   nil,
		`{"version": 1, "edits": [{"op": "remove", "path": ["infra", "kind"]}, {"op": "remove", "path": ["infra", "spec"]}]}`: nil,
	} {
		t.Run(data, func(t *testing.T) {
			base := cases.Case{}
			toMAPI, mapiFindings := plain.MachineSetToMAPI(withData(base.CAPISet(), data))
			toCAPI, capiFindings := plain.MachineSetToCAPI(withData(withZeros(base.MAPISet()), data))
			for _, findings := range []convert.Findings{mapiFindings, capiFindings} {
				if got := strings.Join(summarize(findings), ""); strings.TrimSuffix(got, " metadata.annotations["+convert.DataAnnotation+"]") != strings.Join(want, "") {
					t.Errorf("got the findings %q, want %q", got, want)
				}
			}
			expectSame(t, "towards Machine API", withZeros(base.MAPISet()), toMAPI)
			expectSame(t, "towards Cluster API", base.CAPISet(), toCAPI)
		})
	}
}

func TestCustomCredentialsGoBackUnlessKnownToDiffer(t *testing.T) {
	capi := converts(t, plain.MachineSetToCAPI)(withProvider(`{"credentialsSecret": {"name": "copy"}}`).MAPISet())
	platform := plainPlatform
	for want, compare := range map[string]func(string) (bool, error){
		"copy":                           nil,
		convert.DefaultCredentialsSecret: func(string) (bool, error) { return false, nil },
	} {
		platform.SameCredentials = compare
		if got := providerConfig(converts(t, convert.New(cases.Cluster, platform).MachineSetToMAPI)(capi)).CredentialsSecret.Name; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkMachineSetToCAPI(b *testing.B) {
	set := installerSet()
	for b.Loop() {
		plain.MachineSetToCAPI(set)
	}
}

func BenchmarkMachineSetToMAPI(b *testing.B) {
	set, _ := plain.MachineSetToCAPI(installerSet())
	for b.Loop() {
		plain.MachineSetToMAPI(set)
	}
}
