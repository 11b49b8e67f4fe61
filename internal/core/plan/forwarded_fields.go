package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// forwarded is a group of a mirror's fields whose edits go to the authority instead of being undone. The policies let
// the same edits through: TestThePoliciesLetThroughWhatIsForwarded writes their list from this one.
type forwarded struct {
	kind pair.Kind
	// paths are those in each side's mirror. A side without any forwards nothing.
	paths map[pair.Side][]merge.Path
	// autoscaled limits the row to sets that have the autoscaler's limit, or had it in the base.
	autoscaled bool
	// bootImage is the machine-config operator's row. No object says who wrote a field, so it is the policy that admits
	// nobody else. While a request waits, such an edit is left to the handover.
	bootImage bool
}

var (
	replicasPath = merge.NewPath("spec", "replicas")
	hooksPath    = merge.NewPath("spec", "lifecycleHooks")
)

// forwardedFields are tried in this order. Replicas come before the annotation that allows them, which may be leaving.
var forwardedFields = []forwarded{
	{kind: pair.Machine, paths: map[pair.Side][]merge.Path{
		pair.MAPI: annotations(keys.MAPIDeleteMark, keys.LegacyDeleteMark),
		pair.CAPI: annotations(keys.CAPIDeleteMark),
	}},
	{kind: pair.Machine, paths: map[pair.Side][]merge.Path{pair.MAPI: {hooksPath}}},
	{kind: pair.Machine, paths: map[pair.Side][]merge.Path{pair.MAPI: annotations(keys.SkipDrain), pair.CAPI: annotations(keys.SkipDrain)}},
	{kind: pair.MachineSet, autoscaled: true, paths: map[pair.Side][]merge.Path{pair.MAPI: {replicasPath}, pair.CAPI: {replicasPath}}},
	{kind: pair.MachineSet, autoscaled: true, paths: map[pair.Side][]merge.Path{pair.MAPI: annotations(
		keys.MAPIMinSize, keys.MAPIMaxSize, keys.AutoscalerOwner, keys.CapacityPrefix,
		"machine.openshift.io/vCPU", "machine.openshift.io/memoryMb", "machine.openshift.io/GPU", "machine.openshift.io/maxPods",
	)}},
	{kind: pair.MachineSet, bootImage: true, paths: map[pair.Side][]merge.Path{pair.MAPI: {providerPath("ami"), providerPath("userDataSecret")}}},
}

func annotations(names ...string) []merge.Path {
	return lo.Map(names, func(name string, _ int) merge.Path { return merge.NewPath("metadata.annotations", name) })
}

func providerPath(field string) merge.Path {
	return merge.NewPath("spec", "template", "spec", "providerSpec", "value", field)
}

// covers takes a path that ends in a slash for all the annotations of that domain.
func (f forwarded) covers(side pair.Side, path merge.Path) bool {
	return slices.ContainsFunc(f.paths[side], func(listed merge.Path) bool {
		return path.Within(listed) || strings.HasSuffix(string(listed), "/") && strings.HasPrefix(string(path), string(listed))
	})
}

func (f forwarded) appliesTo(p *pair.Pair, mirror client.Object, base merge.Base) bool {
	return f.kind == p.Kind && (!f.bootImage || !p.State().HasRequest()) && (!f.autoscaled || autoscaled(mirror, base))
}

// TargetWasScaled reports whether the target of a set's request has been given another count, which is not one to forward.
func TargetWasScaled(p *pair.Pair) bool {
	side := p.State().Requested
	if p.Kind != pair.MachineSet || p.MAPI == nil || p.CAPI == nil || pair.Replicas(p.MAPI) == pair.Replicas(p.CAPI) {
		return false
	}
	base := p.Base(side, p.On(side))
	return !base.Holds(replicasPath, fmt.Sprint(pair.Replicas(p.On(side)))) && !autoscaled(p.On(side), base)
}

func autoscaled(mirror client.Object, base merge.Base) bool {
	return keys.Autoscaled(mirror.GetAnnotations()) || slices.ContainsFunc(annotations(keys.MAPIMaxSize, keys.CAPIMaxSize), base.Has)
}
