package takeover

import (
	"slices"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
)

type override = configv1.ComponentOverride

// usualOverrides are those of a record that does not list its own.
var usualOverrides = []override{unmanaged(mapiNamespace, mapiOperatorName), unmanaged(operatorNamespace, capiOperatorName)}

func unmanaged(namespace, deployment string) override {
	return override{Group: "apps", Kind: "Deployment", Namespace: namespace, Name: deployment, Unmanaged: true}
}

// indexOf finds the override for the same object.
func indexOf(all []override, o override) int {
	return slices.IndexFunc(all, func(other override) bool { other.Unmanaged = o.Unmanaged; return other == o })
}

// neededOverrides name what a takeover changes and the cluster-version operator would restore.
func (s *Survey) neededOverrides() []override {
	needed := []override{unmanaged(mapiNamespace, mapiOperatorName)}
	if s.Deployment(operatorNamespace, capiOperatorName) != nil {
		needed = append(needed, unmanaged(operatorNamespace, capiOperatorName))
	}
	if migration, _ := s.withContainer(stockcontrollers.MigrationContainer); migration != nil && s.Deployment(operatorNamespace, installerName) == nil {
		needed = append(needed, unmanaged(migration.Namespace, migration.Name))
	}
	if s.policySource != nil {
		needed = append(needed, override{Kind: "ConfigMap", Namespace: capiNamespace, Name: policySourceName, Unmanaged: true})
	}
	return needed
}

func (s *Survey) addOverrides() (Step, error) {
	before, err := overrides.recorded(s.Version)
	if before == nil {
		before = &record[[]override]{Version: recordVersion, Path: overrides.path, Value: s.Version.Spec.Overrides}
	} else if before.Ours == nil {
		before.Ours = slices.Clone(usualOverrides)
	}
	step := edit(s.Version, "leave what is changed below unmanaged, which blocks upgrades", func(v *configv1.ClusterVersion) {
		for _, needed := range s.neededOverrides() {
			switch i := indexOf(v.Spec.Overrides, needed); {
			case i < 0:
				v.Spec.Overrides = append(v.Spec.Overrides, needed)
			case !v.Spec.Overrides[i].Unmanaged:
				v.Spec.Overrides[i] = needed
			default:
				continue
			}
			if indexOf(before.Ours, needed) < 0 {
				before.Ours = append(before.Ours, needed)
			}
			before.store(v)
		}
	})
	step.stock = s.Version
	return step, err
}

func (s *Survey) removeOverrides() (Step, error) {
	before, err := overrides.recorded(s.Version)
	if before == nil {
		return Step{}, err
	}
	if before.Ours == nil {
		before.Ours = usualOverrides
	}
	return edit(s.Version, "manage all of it again", func(v *configv1.ClusterVersion) {
		var restored []override
		for _, was := range before.Value {
			if indexOf(before.Ours, was) >= 0 {
				restored = append(restored, was)
			} else if i := indexOf(v.Spec.Overrides, was); i >= 0 {
				restored = append(restored, v.Spec.Overrides[i])
			}
		}
		since := where(v.Spec.Overrides, func(o override) bool { return indexOf(before.Value, o) < 0 && indexOf(before.Ours, o) < 0 })
		v.Spec.Overrides = append(restored, since...)
		delete(v.Annotations, RecordAnnotation)
	}), nil
}
