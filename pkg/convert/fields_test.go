package convert_test

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	cases "github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/unknownkeys"
)

// TestEverySpecFieldHasACase fails when an API gains a field. Convert or report the field, then add a case for it.
func TestEverySpecFieldHasACase(t *testing.T) {
	toCAPI, toMAPI := cases.ToCAPI(), cases.ToMAPI()
	for _, api := range []struct {
		kind   reflect.Type
		prefix string
		cases  []cases.Case
		input  func(cases.Case) json.RawMessage
		// elsewhere are the fields that another row has, or that are not conversion's business.
		elsewhere []string
	}{
		{reflect.TypeFor[mapiv1.AWSMachineProviderConfig](), "", toCAPI, func(c cases.Case) json.RawMessage { return c.MAPI.Provider }, nil},
		{reflect.TypeFor[mapiv1.MachineSpec](), "spec.", toCAPI, func(c cases.Case) json.RawMessage { return c.MAPI.Machine }, []string{"spec.providerSpec", "spec.authoritativeAPI"}},
		{reflect.TypeFor[mapiv1.MachineTemplateSpec](), "", toCAPI, func(c cases.Case) json.RawMessage { return c.MAPI.Machine }, []string{"spec"}},
		{reflect.TypeFor[mapiv1.MachineSetSpec](), "spec.", toCAPI, func(c cases.Case) json.RawMessage { return c.MAPI.Set }, []string{"spec.template", "spec.authoritativeAPI"}},
		{reflect.TypeFor[awsv1.AWSMachineSpec](), "", toMAPI, func(c cases.Case) json.RawMessage { return c.CAPI.Provider }, nil},
		{reflect.TypeFor[clusterv1.MachineTemplateSpec](), "", toMAPI, func(c cases.Case) json.RawMessage { return c.CAPI.Machine }, []string{"spec.infrastructureRef"}},
		{reflect.TypeFor[clusterv1.MachineSetSpec](), "spec.", toMAPI, func(c cases.Case) json.RawMessage { return c.CAPI.Set }, []string{"spec.template"}},
	} {
		var inputs []string
		whole := api.elsewhere
		for _, c := range api.cases {
			var input any
			recode(api.input(c), &input)
			inputs = append(inputs, slices.Collect(maps.Keys(leaves(input, "")))...)
			whole = append(whole, reportedWhole(c)...)
		}
		for i, path := range inputs {
			inputs[i] = index.ReplaceAllString(path, "")
		}
		for _, path := range fieldPaths(api.kind, api.prefix) {
			if !slices.ContainsFunc(inputs, func(input string) bool { return within(input, path) }) &&
				!slices.ContainsFunc(whole, func(parent string) bool {
					return parent != path && within(path, parent) || slices.Contains(api.elsewhere, path)
				}) {
				t.Errorf("%s: no case sets %s", api.kind, path)
			}
		}
	}
}

// reportedWhole returns the fields that a case shows to be reported whatever is in them.
func reportedWhole(c cases.Case) (paths []string) {
	for _, finding := range c.Findings {
		words := strings.Fields(finding)
		if code, path := words[1], words[2]; (code == "NoCounterpart" || code == "NoEffect") && !strings.HasSuffix(path, "]") {
			paths = append(paths, index.ReplaceAllString(path, ""))
		}
	}
	return paths
}

// TestEveryStatusFieldIsDecided fails when a status gains a field. Convert it, or list it as left to its own side.
func TestEveryStatusFieldIsDecided(t *testing.T) {
	for kind, decided := range map[reflect.Type]struct{ converted, left string }{
		reflect.TypeFor[mapiv1.MachineStatus](): {
			"phase nodeRef addresses lastUpdated errorReason errorMessage providerStatus",
			"conditions lastOperation authoritativeAPI synchronizedAPI synchronizedGeneration"},
		reflect.TypeFor[mapiv1.MachineSetStatus](): {
			"replicas fullyLabeledReplicas readyReplicas availableReplicas observedGeneration labelSelector errorReason errorMessage",
			"conditions authoritativeAPI synchronizedAPI synchronizedGeneration"},
		reflect.TypeFor[mapiv1.AWSMachineProviderStatus](): {"instanceId instanceState dedicatedHost conditions", "apiVersion kind"},
		reflect.TypeFor[clusterv1.MachineStatus](): {
			"phase nodeRef addresses lastUpdated conditions initialization observedGeneration deprecated",
			"nodeInfo failureDomain certificatesExpiryDate deletion"},
		reflect.TypeFor[clusterv1.MachineSetStatus](): {
			"replicas readyReplicas availableReplicas upToDateReplicas selector conditions observedGeneration deprecated", ""},
		reflect.TypeFor[awsv1.AWSMachineStatus](): {"ready interruptible addresses instanceState conditions dedicatedHost", "failureReason failureMessage"},
	} {
		want := slices.Sorted(slices.Values(strings.Fields(decided.converted + " " + decided.left)))
		if got := slices.Sorted(maps.Keys(unknownkeys.Fields(kind))); !slices.Equal(got, want) {
			t.Errorf("%s has the fields\n%v, but these are decided:\n%v", kind, got, want)
		}
	}
}

var index = regexp.MustCompile(`\[\d+\]`)

func within(path, parent string) bool { return path == parent || strings.HasPrefix(path, parent+".") }

// fieldPaths lists the fields of a struct that hold values, at any depth.
func fieldPaths(kind reflect.Type, prefix string) (paths []string) {
	for name, field := range unknownkeys.Fields(kind) {
		for field.Kind() == reflect.Pointer || field.Kind() == reflect.Slice {
			field = field.Elem()
		}
		if field.Kind() == reflect.Struct && len(unknownkeys.Fields(field)) > 0 {
			paths = append(paths, fieldPaths(field, prefix+name+".")...)
		} else {
			paths = append(paths, prefix+name)
		}
	}
	return paths
}

// leaves returns a JSON value's scalars, and its empty objects and lists, by path.
func leaves(node any, path string) map[string]string {
	found := map[string]string{}
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			maps.Copy(found, leaves(child, strings.TrimPrefix(path+"."+key, ".")))
		}
	case []any:
		for i, child := range node {
			position, _ := json.Marshal([]int{i})
			maps.Copy(found, leaves(child, path+string(position)))
		}
	}
	if len(found) == 0 {
		value, _ := json.Marshal(node)
		found[path] = string(value)
	}
	return found
}
