package convert_test

import (
	"encoding/json"
	"maps"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/convert"
)

// essence returns what conversion answers for: each object's name, labels, annotations and spec.
func essence(value any) any {
	switch v := value.(type) {
	case convert.Machine:
		return []any{essence(v.Machine), essence(v.Infra)}
	case convert.MachineSet:
		return []any{essence(v.MachineSet), essence(v.Template)}
	}
	obj := value.(convert.Object)
	return map[string]any{
		"metadata": metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations()},
		"spec":     reflect.ValueOf(obj).Elem().FieldByName("Spec").Interface(),
	}
}

// view returns the essence as JSON values.
func view(value any) (tree any) {
	recode(essence(value), &tree)
	return tree
}

func recode(from, into any) {
	data, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		panic(err)
	}
}

func expectSame(t *testing.T, what string, want, got any) {
	t.Helper()
	wantJSON, _ := json.Marshal(essence(want))
	gotJSON, _ := json.Marshal(essence(got))
	if string(wantJSON) != string(gotJSON) && !reflect.DeepEqual(view(want), view(got)) {
		t.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(view(want), view(got)))
	}
}

// converts returns a function that passes on a conversion's result, and fails the test on a blocker.
func converts[From, Into any](t *testing.T, conversion func(From) (Into, convert.Findings)) func(From) Into {
	return func(from From) Into {
		t.Helper()
		into, findings := conversion(from)
		if blockers := findings.Blockers(); len(blockers) > 0 {
			t.Fatalf("blocked: %s", blockers)
		}
		return into
	}
}

// carrier returns the object that would have the DataAnnotation.
func carrier(value any) convert.Object {
	switch v := value.(type) {
	case convert.Machine:
		return v.Infra
	case convert.MachineSet:
		return v.MachineSet
	}
	return value.(convert.Object)
}

func dataOf(value any) string { return carrier(value).GetAnnotations()[convert.DataAnnotation] }

// withData replaces the DataAnnotation in place. An empty value removes it.
func withData[T any](value T, data string) T {
	annotations := map[string]string{}
	maps.Copy(annotations, carrier(value).GetAnnotations())
	annotations[convert.DataAnnotation] = data
	if data == "" {
		delete(annotations, convert.DataAnnotation)
	}
	carrier(value).SetAnnotations(annotations)
	return value
}

func awsSpec(value any) *awsv1.AWSMachineSpec {
	if machine, isMachine := value.(convert.Machine); isMachine {
		return &machine.Infra.(*awsv1.AWSMachine).Spec
	}
	return &value.(convert.MachineSet).Template.(*awsv1.AWSMachineTemplate).Spec.Template.Spec
}

func machineSpec(value any) *mapiv1.MachineSpec {
	if machine, isMachine := value.(*mapiv1.Machine); isMachine {
		return &machine.Spec
	}
	return &value.(*mapiv1.MachineSet).Spec.Template.Spec
}

func providerConfig(value any) (config mapiv1.AWSMachineProviderConfig) {
	recode(machineSpec(value).ProviderSpec.Value, &config)
	return config
}
