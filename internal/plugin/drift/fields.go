package drift

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/export"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// comparison compares a manifest with the side of a live pair that is in charge.
type comparison struct {
	*pair.Pair
	side    pair.Side
	subject assess.Subject
}

var (
	// additive are the fields that applying a manifest leaves alone if it does not have them.
	additive = []merge.Path{"metadata.labels", "metadata.annotations", merge.NewPath("spec", "replicas")}
	// serverDefaults are those that show in the other API too, though they say nothing.
	serverDefaults = merge.Fields{
		merge.NewPath("spec", "deletePolicy"): `"Random"`, merge.NewPath("spec", "deletion", "order"): `"Random"`,
		merge.NewPath("spec", "template", "spec", "minReadySeconds"): "0",
	}
)

func (c comparison) fields(file pair.Converted) (fields []Field, err error) {
	file = c.fitForGit(file.Object, file.Infra)
	live := c.fitForGit(c.On(c.side), lo.Ternary(c.side == pair.CAPI, c.Infra, nil))
	written, fileErr := c.Fields(file.Object, file.Infra)
	stored, liveErr := c.Fields(live.Object, live.Infra)
	if err := cmp.Or(fileErr, liveErr); err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(lo.Assign(written, stored))) {
		inFile, inCluster := cmp.Or(written[path], serverDefaults[path]), cmp.Or(stored[path], serverDefaults[path])
		if inFile == inCluster || path == pair.DataPath || inFile == "" && slices.ContainsFunc(additive, path.Within) {
			continue
		}
		// Servers fill in defaults, also inside lists. What one side merely spells out is no difference.
		if mayBeDefault := inFile == "" || inCluster == "" || inFile[0] == '['; mayBeDefault && c.meansTheSame(file, path, inCluster) {
			continue
		}
		name := strings.Replace(path.String(), "infrastructureTemplate.", c.InfraKind().Name+": ", 1)
		fields = append(fields, Field{name, json.RawMessage(stored[path]), json.RawMessage(written[path])})
	}
	return fields, nil
}

func (c comparison) fitForGit(obj, infra client.Object) (fit pair.Converted) {
	fit.Object = export.Clean(c.Facts, obj)
	delete(fit.Object.GetAnnotations(), convert.DataAnnotation)
	export.DropLiveFields(c.subject, fit.Object)
	if infra != nil {
		fit.Infra = export.Clean(c.Facts, infra)
		delete(fit.Infra.GetAnnotations(), convert.DataAnnotation)
	}
	return fit
}

// meansTheSame reports whether the manifest converts alike with another value in one field. Conversion knows what each
// API does with a field that is not set.
func (c comparison) meansTheSame(file pair.Converted, path merge.Path, value string) bool {
	changed, changedInfra, err := pair.WithChanges(file.Object, file.Infra, merge.Fields{path: value})
	if err != nil {
		return false
	}
	before, after := c.ConvertFrom(c.side, file.Object, file.Infra), c.ConvertFrom(c.side, changed, changedInfra)
	// What is blocked is missing from the result, whatever its value.
	if !slices.Equal(before.Findings.Blockers(), after.Findings.Blockers()) || slices.ContainsFunc(before.Findings.Blockers(), func(f convert.Finding) bool {
		return strings.Contains(strings.Replace(path.String(), "infrastructureTemplate.", "", 1), strings.Split(f.Path, "[")[0])
	}) {
		return false
	}
	before, after = c.fitForGit(before.Object, before.Infra), c.fitForGit(after.Object, after.Infra)
	one, oneErr := c.Fields(before.Object, before.Infra)
	other, otherErr := c.Fields(after.Object, after.Infra)
	return oneErr == nil && otherErr == nil && maps.Equal(one, other)
}
