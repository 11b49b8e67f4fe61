package merge

import (
	"cmp"
	"slices"
)

// Rule says what becomes of the target's edit to a field.
type Rule int

// The rules.
const (
	// Undo puts the source's value back.
	Undo Rule = iota
	// Keep lets the edit stand, even against one of the source's.
	Keep
	// Forward hands the edit to the source. If that has changed the field too, the edit is undone.
	Forward
)

// Merge describes a merge of Source into Target.
type Merge struct {
	// Base is Source as it was last merged. If it is nil, every difference counts as an edit on both sides.
	Base           Base
	Source, Target Fields
	// Rule gives each field's. Without it every edit is undone.
	Rule func(Path) Rule
	// Innocent holds values that a controller, not a person, put in the target. They are replaced without a Loss.
	Innocent Fields
	// Defaulted holds values that the server puts back when they are undone. They stay until the source changes.
	Defaulted Fields
}

// Result is the outcome of a merge. The new base is BaseOf(Source).
type Result struct {
	// ToTarget and ToSource are changes for Apply.
	ToTarget, ToSource Fields
	// Losses are in the order of their paths.
	Losses []Loss
}

// Loss is an edit that did not survive a merge. An empty value means absent.
type Loss struct {
	Path       Path
	Lost, Kept string
	// Conflict is set if the source's edit lost to the target's. Otherwise the target's was undone.
	Conflict bool
}

// Run settles each field on which the two sides differ.
func (m Merge) Run() Result {
	r := Result{ToTarget: Fields{}, ToSource: Fields{}}
	for path := range m.Target.ChangesTo(m.Source) {
		source, target, rule := m.Source[path], m.Target[path], Undo
		sourceEdited, targetEdited := m.Base == nil || !m.Base.Holds(path, source), m.Base == nil || !m.Base.Holds(path, target)
		if m.Rule != nil {
			rule = m.Rule(path)
		}
		switch {
		case !targetEdited, target != "" && m.Innocent[path] == target:
			r.ToTarget[path] = source
		case target != "" && m.Defaulted[path] == target:
			if sourceEdited {
				r.ToTarget[path] = source
			}
		case rule == Forward && !sourceEdited:
			r.ToSource[path] = target
		case rule != Keep:
			r.ToTarget[path] = source
			r.Losses = append(r.Losses, Loss{Path: path, Lost: target, Kept: source})
		case sourceEdited:
			r.Losses = append(r.Losses, Loss{Path: path, Lost: source, Kept: target, Conflict: true})
		}
	}
	r.Losses = slices.DeleteFunc(r.Losses, m.onlyGainedOrLostChildren)
	slices.SortFunc(r.Losses, func(a, b Loss) int { return cmp.Compare(a.Path, b.Path) })
	return r
}

// An object that is empty on one side and filled on the other is reported through its children.
func (m Merge) onlyGainedOrLostChildren(l Loss) bool {
	return m.Source[l.Path] == emptyObject && m.Target.hasBelow(l.Path) || m.Target[l.Path] == emptyObject && m.Source.hasBelow(l.Path)
}
