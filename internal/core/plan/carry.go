package plan

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

var (
	setNamePath    = merge.NewPath("metadata.labels", clusterv1.MachineSetNameLabel)
	providerIDPath = merge.NewPath("spec", "providerID")
	// identity says which instance a Machine is. An edit to it that stood could launch or leak one.
	identity = []merge.Path{providerIDPath, merge.NewPath("spec", "infrastructureRef"), pair.DataPath}
)

// carry is one merge of a source into the other side.
type carry struct {
	*pair.Pair
	into      pair.Side
	keepEdits bool
}

// Carry plans the next write that brings a mirror in step with the other side, creating it if need be. The step has
// no writes when it is in step. With keepEdits the mirror's own edits stand; otherwise they are undone.
func Carry(p *pair.Pair, into pair.Side, keepEdits bool) (Step, error) {
	if p.Rejection != nil {
		return Step{}, p.Rejection
	}
	desired, err := p.ConvertForMirror(into)
	if err != nil {
		return Step{}, err
	}

	c := carry{p, into, keepEdits}
	step := Step{Name: "Carry", Side: into}
	switch {
	case into == pair.MAPI:
		step.Writes, err = c.object(p.MAPI, withoutLateHooks(p, desired.Object), nil)
	case p.Kind == pair.MachineSet:
		step.Writes, err = c.setAndTemplate(desired)
	default:
		step.Writes, err = c.machineAndInfra(desired)
	}
	for i, w := range step.Writes {
		step.Writes[i].Carries = true
		// What looks like an edit or a wrong owner may only be a set that the cache has yet to catch up with.
		if p.Set != nil && w.Before != nil && w.After != nil && (len(w.Losses) > 0 || ownersDiffer(w.Before, w.After)) {
			step.Confirm |= pair.OwningSet
		}
	}
	return step, err
}

func (c carry) machineAndInfra(desired pair.Converted) ([]Write, error) {
	machine, infra := c.Selectable(desired.Object), desired.Infra
	if c.CAPI != nil && pair.InfraRef(c.CAPI).Name != infra.GetName() {
		// An AWSMachine that was made by hand keeps its name.
		machine, infra = pair.Copy(machine), pair.Copy(infra)
		pair.InfraRef(machine).Name = pair.InfraRef(c.CAPI).Name
		infra.SetName(pair.InfraRef(c.CAPI).Name)
	}

	var innocent merge.Fields
	if forced := c.Forced(machine); forced != nil {
		var err error
		if innocent, err = c.Fields(forced, nil); err != nil {
			return nil, err
		}
		if c.SetIsActive() {
			machine = forced
		}
	}
	if writes, err := c.object(c.CAPI, machine, innocent); err != nil || len(writes) > 0 {
		return writes, err
	}

	if pair.Deleting(c.Infra) {
		return []Write{{Verb: Remove, Before: c.Infra}}, nil
	}
	if c.Infra != nil && !c.HasBase(pair.CAPI, c.Infra) {
		c.keepEdits = false // Its spec is all but immutable, so without a base a difference is no edit.
	}
	writes, err := c.object(c.Infra, infra, nil)
	if len(writes) > 0 && writes[0].Verb == Patch {
		writes[0].Verb = PatchOrReplace
	}
	return writes, err
}

// object plans the write that creates or updates one object without a template.
func (c carry) object(current, desired client.Object, innocent merge.Fields) ([]Write, error) {
	source, err := c.Fields(desired, nil)
	if err != nil {
		return nil, err
	}
	if current == nil {
		return c.create(pair.Copy(desired), source)
	}
	target, err := c.Fields(current, nil)
	if err != nil {
		return nil, err
	}
	changes, losses := c.merge(current, source, target, innocent)
	after, _, err := pair.WithChanges(current, nil, changes)
	if err != nil {
		return nil, err
	}
	return c.update(current, after, source, losses), nil
}

func (c carry) create(obj client.Object, source merge.Fields) ([]Write, error) {
	if c.into == pair.MAPI {
		mapi.Request(obj, pair.CAPI)
	} else if err := c.Facts.MissingCluster(); err != nil {
		return nil, err
	}
	setOwners(c.Pair, c.into, obj)
	dress(c.Pair, c.into, obj, "", merge.BaseOf(source))
	return []Write{{Verb: Create, After: obj}}, nil
}

func (c carry) update(current, after client.Object, source merge.Fields, losses []merge.Loss) []Write {
	setOwners(c.Pair, c.into, after)
	writes := mark(c.Pair, c.into, current, after, merge.BaseOf(source))
	if len(writes) > 0 {
		writes[0].Losses = losses
	}
	return writes
}

func (c carry) merge(current client.Object, source, target, innocent merge.Fields) (merge.Fields, []merge.Loss) {
	base := c.Base(c.into, current)
	if base == nil && !c.keepEdits {
		base = safety.RestoredBase(current) // The source wins all the same, and only real edits are reported.
	}
	if plain := c.withoutImplied(target, source, base); c.Kind == pair.MachineSet && c.keepEdits && c.into == pair.CAPI {
		// The set is about to launch. Spelled out, the provider's defaults would win over AWS's stricter ones.
		innocent = lo.OmitByKeys(target, lo.Keys(plain))
	} else {
		target = plain
	}
	if base == nil && !c.keepEdits && c.leftByStock(current) {
		base = merge.BaseOf(target) // It differs only as two converters do.
	}
	result := merge.Merge{Base: base, Source: source, Target: target, Rule: c.rule, Innocent: innocent, Defaulted: c.Defaulted}.Run()
	for _, d := range c.Facts.Provider().LateDefaults {
		if path := c.InfraPath(d.Path); result.ToTarget[path] == d.Value {
			result.ToTarget[path] = ""
		}
	}

	// What a new object simply leaves out was never anyone's edit, and nor is conversion's own bookkeeping.
	isNew := base == nil && !c.WasSynchronized()
	return result.ToTarget, slices.DeleteFunc(result.Losses, func(l merge.Loss) bool {
		return l.Path == pair.DataPath || l.Path == setNamePath || isNew && l.Lost == ""
	})
}

// rule forwards nothing: what Forward has left of such edits does not convert.
func (c carry) rule(path merge.Path) merge.Rule {
	return lo.Ternary(c.keepEdits && !c.pinned(path), merge.Keep, merge.Undo)
}

func (c carry) pinned(path merge.Path) bool {
	if path == replicasPath && c.State().HasRequest() && TargetWasScaled(c.Pair) {
		before, _ := c.ScaledBeforeRequest()
		return before
	}
	return slices.ContainsFunc(identity, path.Within) || c.Kind == pair.Machine &&
		slices.ContainsFunc(c.Facts.Provider().Identity, func(field merge.Path) bool { return path.Within(c.InfraPath(field)) })
}

// withoutImplied hides what the target only spells out, as OpenShift's converter does. Removing that from a mirror
// would replace an AWSMachine or a template to no effect. What the source has set, now or at the last merge, is merged as usual.
func (c carry) withoutImplied(target, source merge.Fields, base merge.Base) merge.Fields {
	if c.into == pair.MAPI {
		return target
	}
	for _, group := range c.Facts.ImpliedFields(c.Facts.Name) {
		implied := true
		for field, value := range group {
			path := c.InfraPath(field)
			implied = implied && target[path] == value && source[path] == "" && !base.Has(path)
		}
		if implied {
			target = maps.Clone(target)
			for field := range group {
				delete(target, c.InfraPath(field))
			}
		}
	}
	return target
}

// leftByStock recognises a pair from OpenShift's own controllers: their finalizer on both sides, and no marker.
func (c carry) leftByStock(mirror client.Object) bool {
	_, hasMarker := mirror.GetAnnotations()[keys.MarkerAnnotation]
	return !hasMarker && pair.HasSyncFinalizer(mirror) && pair.HasSyncFinalizer(c.On(mapi.Other(c.into)))
}
