package merge

import (
	"cmp"
	"slices"
)

// Merge describes a merge of Source into Target.
type Merge struct {
	// Base is Source as it was last merged. If it is nil, every difference counts as an edit on both sides.
	Base           Base
	Source, Target Fields
	// KeepEdits lets the target's edits stand. Without it they are undone.
	KeepEdits bool
	// Pinned fields take the source's value even with KeepEdits.
	Pinned func(Path) bool
	// Innocent holds values that a controller, not a person, put in the target. They are replaced without a Loss.
	Innocent Fields
	// Defaulted holds values that the server puts back when they are undone. They stay until the source changes.
	Defaulted Fields
}

// Loss is an edit that did not survive a merge. An empty value means absent.
type Loss struct {
	Path       Path
	Lost, Kept string
	// Conflict is set if the source's edit lost to the target's. Otherwise the target's was undone.
	Conflict bool
}

// Run returns the changes to make to the target, for Apply, and the edits that are lost, by path.
// The new base is BaseOf(Source).
func (m Merge) Run() (changes Fields, losses []Loss) {
	changes = Fields{}
	visit := func(path Path) {
		change, loss := m.resolve(path)
		if change {
			changes[path] = m.Source[path]
		}
		if loss != nil && !m.onlyGainedOrLostChildren(path) {
			losses = append(losses, *loss)
		}
	}
	for path, value := range m.Source {
		if m.Target[path] != value {
			visit(path)
		}
	}
	for path := range m.Target {
		if m.Source[path] == "" {
			visit(path)
		}
	}
	slices.SortFunc(losses, func(a, b Loss) int { return cmp.Compare(a.Path, b.Path) })
	return changes, losses
}

// resolve settles one field on which the two sides differ.
func (m Merge) resolve(path Path) (takeSource bool, loss *Loss) {
	source, target := m.Source[path], m.Target[path]
	base := m.Base[digestOf(path)]
	sourceEdited := m.Base == nil || digestOf(source) != base
	targetEdited := m.Base == nil || digestOf(target) != base

	switch {
	case !targetEdited, target != "" && m.Innocent[path] == target:
		return true, nil
	case target != "" && m.Defaulted[path] == target:
		return sourceEdited, nil
	case !m.KeepEdits, m.Pinned != nil && m.Pinned(path):
		return true, &Loss{Path: path, Lost: target, Kept: source}
	case sourceEdited:
		return false, &Loss{Path: path, Lost: source, Kept: target, Conflict: true}
	default:
		return false, nil
	}
}

// An object that is empty on one side and filled on the other is reported through its children.
func (m Merge) onlyGainedOrLostChildren(path Path) bool {
	return m.Source[path] == emptyObject && m.Target.hasBelow(path) || m.Target[path] == emptyObject && m.Source.hasBelow(path)
}
