package unknownkeys_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	mapiv1 "github.com/openshift/api/machine/v1beta1"

	"github.com/machine-handover/machine-handover/pkg/unknownkeys"
)

func TestFind(t *testing.T) {
	var document any
	if err := json.Unmarshal([]byte(`{"kind": "Machine", "metadata": {"labels": {"any": "key"}}, "spec": {
		"versions": {"inner": 1}, "Taints": [{"key": "a"}, {"efect": "b"}], "hooks": {}, "providerSpec": {"value": {"any": "key"}}}}`), &document); err != nil {
		t.Fatal(err)
	}
	want := []unknownkeys.Stray{
		{Path: "spec.Taints", Likely: "taints", WrongCase: true},
		{Path: "spec.Taints[1].efect", Likely: "effect"},
		{Path: "spec.hooks", Likely: "lifecycleHooks"},
		{Path: "spec.versions"},
	}
	if got := unknownkeys.Find(document, reflect.TypeFor[*mapiv1.Machine]()); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
