package convert_test

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/convert"
)

const roundTrips, otherProperties = 10_000, 500

// forSeeds checks a property for the seeds from 0 on. A failure names its seed.
func forSeeds(t *testing.T, count int, property func(*generator)) {
	t.Parallel()
	if testing.Short() {
		count /= 10
	}
	seed := 0
	defer func() {
		if t.Failed() {
			t.Logf("with seed %d", seed)
		}
	}()
	for ; seed < count; seed++ {
		property(newGenerator(seed))
	}
}

func TestRoundTripFromMAPI(t *testing.T) {
	forSeeds(t, roundTrips, func(g *generator) {
		if c := g.converter; g.chance(2) {
			machine := g.mapiMachine()
			expectSame(t, "Machine", machine, converts(t, c.MachineToMAPI)(converts(t, c.MachineToCAPI)(machine)))
		} else {
			set := g.mapiSet()
			expectSame(t, "MachineSet", set, converts(t, c.MachineSetToMAPI)(converts(t, c.MachineSetToCAPI)(set)))
		}
	})
}

func TestRoundTripFromCAPI(t *testing.T) {
	forSeeds(t, roundTrips, func(g *generator) {
		if c := g.converter; g.chance(2) {
			machine := g.capiMachine()
			mirror := converts(t, c.MachineToMAPI)(machine)
			mirror.OwnerReferences = machine.Machine.OwnerReferences
			expectSame(t, "Machine", machine, converts(t, c.MachineToCAPI)(mirror))
		} else {
			set := g.capiSet()
			expectSame(t, "MachineSet", set, converts(t, c.MachineSetToCAPI)(converts(t, c.MachineSetToMAPI)(set)))
		}
	})
}

func TestAnEditChangesOnlyItsField(t *testing.T) {
	edits := []struct {
		// field is part of the path of every value that may change, in lower case.
		field string
		edit  func(*clusterv1.MachineSet, *awsv1.AWSMachineSpec)
	}{
		{"replicas", func(s *clusterv1.MachineSet, _ *awsv1.AWSMachineSpec) { s.Spec.Replicas = ptr.To[int32](77) }},
		{"labels.added", func(s *clusterv1.MachineSet, _ *awsv1.AWSMachineSpec) { s.Spec.Template.Labels["added"] = "new" }},
		{"instancetype", func(_ *clusterv1.MachineSet, a *awsv1.AWSMachineSpec) { a.InstanceType = "c7g.large" }},
		{"ami.id", func(_ *clusterv1.MachineSet, a *awsv1.AWSMachineSpec) { a.AMI.ID = ptr.To("ami-new") }},
		{"keyname", func(_ *clusterv1.MachineSet, a *awsv1.AWSMachineSpec) { a.SSHKeyName = ptr.To("new") }},
		{"volumesize", func(_ *clusterv1.MachineSet, a *awsv1.AWSMachineSpec) {
			if a.RootVolume != nil {
				a.RootVolume.Size = 999
			}
		}},
	}
	forSeeds(t, otherProperties, func(g *generator) {
		original, e := g.mapiSet(), pick(g, edits...)
		edited := converts(t, g.converter.MachineSetToCAPI)(original)
		e.edit(edited.MachineSet, awsSpec(edited))
		convert.RefreshAutoscalerKeys(edited.MachineSet) // As sync does.
		edited.Template.SetName(g.converter.TemplateName(original.Name, edited.Template))
		edited.MachineSet.Spec.Template.Spec.InfrastructureRef.Name = edited.Template.GetName()
		back := converts(t, g.converter.MachineSetToMAPI)(edited)

		// Without the annotation, the edit can only have arrived in a real field.
		expectSame(t, "the edit", withData(edited, ""), withData(converts(t, g.converter.MachineSetToCAPI)(withData(back, "")), ""))
		before, after := leaves(view(original), ""), leaves(view(back), "")
		for _, path := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
			if before[path] != after[path] && before[path] != "{}" && !strings.Contains(strings.ToLower(path), e.field) {
				t.Fatalf("an edit of %s changed %s from %s to %s", e.field, path, before[path], after[path])
			}
		}
	})
}

// Another object's annotation is as stale as one can be.
func TestForeignDataOverridesNothing(t *testing.T) {
	forSeeds(t, otherProperties/5, func(g *generator) {
		toCAPI, toMAPI := converts(t, g.converter.MachineSetToCAPI), converts(t, g.converter.MachineSetToMAPI)
		launches := func(set *mapiv1.MachineSet) *mapiv1.MachineSet {
			return withData(toMAPI(withData(toCAPI(withData(set, "")), "")), "")
		}
		capi := withData(toCAPI(g.mapiSet()), "")
		want := launches(toMAPI(capi))
		expectSame(t, "towards Machine API", want, launches(toMAPI(withData(capi, dataOf(toCAPI(g.mapiSet()))))))

		mapi := g.mapiSet()
		want = launches(toMAPI(withData(toCAPI(mapi), "")))
		got := toMAPI(withData(toCAPI(withData(mapi, dataOf(toMAPI(g.capiSet())))), ""))
		expectSame(t, "towards Cluster API", want, launches(got))
	})
}

func TestResultsAreRepeatableAndShareNoMemory(t *testing.T) {
	forSeeds(t, otherProperties/5, func(g *generator) {
		isolated(t, g.mapiMachine(), g.converter.MachineToCAPI)
		isolated(t, g.mapiSet(), g.converter.MachineSetToCAPI)
		isolated(t, g.capiMachine(), g.converter.MachineToMAPI)
		isolated(t, g.capiSet(), g.converter.MachineSetToMAPI)
	})
}

func isolated[From, Into any](t *testing.T, input From, conversion func(From) (Into, convert.Findings)) {
	t.Helper()
	run := func() (Into, string) {
		result, findings := conversion(input)
		all, _ := json.Marshal([]any{input, result, findings})
		return result, string(all)
	}
	untouched, _ := json.Marshal(input)
	result, first := run()
	scribble(reflect.ValueOf(&result))
	if now, _ := json.Marshal(input); string(now) != string(untouched) {
		t.Fatalf("the input changed from\n%s to\n%s", untouched, now)
	}
	if _, second := run(); first != second {
		t.Fatalf("two runs gave\n%s and\n%s", first, second)
	}
}

// scribble overwrites all memory that a value can reach.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		scribble(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				scribble(v.Field(i))
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case reflect.Map:
		v.Clear()
	}
	if v.CanSet() {
		v.SetZero()
	}
}

func TestMembersMatchTheirSetInBothAPIs(t *testing.T) {
	forSeeds(t, otherProperties, func(g *generator) {
		c := g.converter
		mapiSet := g.mapiSet()
		capiSet := converts(t, c.MachineSetToCAPI)(mapiSet)
		if g.chance(2) {
			capiSet = g.capiSet()
			mapiSet = converts(t, c.MachineSetToMAPI)(capiSet)
		}
		mapiTemplate, capiTemplate := mapiSet.Spec.Template, capiSet.MachineSet.Spec.Template
		if _, found := capiTemplate.Annotations[convert.DataAnnotation]; found {
			t.Fatal("the template's Machines would get the DataAnnotation")
		}

		mirror := converts(t, c.MachineToCAPI)(stampMAPI(mapiSet)).Machine
		expectSelected(t, capiSet.MachineSet.Spec.Selector, mirror.Labels)
		expectSubset(t, mapiTemplate.Spec.Labels, mirror.Labels)
		if len(mirror.Spec.Taints) != len(capiTemplate.Spec.Taints) {
			t.Fatalf("a Machine API member has the taints %v, its set %v", mirror.Spec.Taints, capiTemplate.Spec.Taints)
		}

		member := converts(t, c.MachineToMAPI)(stampCAPI(capiSet))
		expectSelected(t, mapiSet.Spec.Selector, member.Labels)
		// Machine API's own keys are taken to describe the Machine.
		maps.DeleteFunc(mapiTemplate.Spec.Labels, func(key, _ string) bool { return key == mo+"custom" })
		expectSubset(t, mapiTemplate.Spec.Labels, member.Spec.Labels)
		for _, taint := range mapiTemplate.Spec.Taints {
			if !slices.ContainsFunc(member.Spec.Taints, func(got corev1.Taint) bool { return got.MatchTaint(&taint) }) {
				t.Fatalf("a Cluster API member lacks the taint %v", taint)
			}
		}
	})
}

func stampMAPI(set *mapiv1.MachineSet) *mapiv1.Machine {
	template := set.Spec.Template.DeepCopy()
	return &mapiv1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: set.Name + "-1", Labels: template.Labels, Annotations: template.Annotations, OwnerReferences: ownedBy(set.Name),
	}}
}

func stampCAPI(set convert.MachineSet) convert.Machine {
	template := set.MachineSet.Spec.Template.DeepCopy()
	template.Labels[clusterv1.MachineSetNameLabel] = set.MachineSet.Name
	meta := metav1.ObjectMeta{Name: set.MachineSet.Name + "-1", Labels: template.Labels, Annotations: template.Annotations}
	return convert.Machine{
		Machine: &clusterv1.Machine{ObjectMeta: meta, Spec: template.Spec},
		Infra:   &awsv1.AWSMachine{ObjectMeta: *meta.DeepCopy(), Spec: *awsSpec(set).DeepCopy()},
	}
}

func expectSelected(t *testing.T, from metav1.LabelSelector, set labels.Set) {
	t.Helper()
	if selector, err := metav1.LabelSelectorAsSelector(&from); err != nil || !selector.Matches(set) {
		t.Fatalf("the selector %v does not match %v (%v)", selector, set, err)
	}
}

func expectSubset(t *testing.T, want, got map[string]string) {
	t.Helper()
	expectSelected(t, metav1.LabelSelector{MatchLabels: want}, got)
}
