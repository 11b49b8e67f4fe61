package jsonedit

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime"
)

// Apply returns base with as many of the edits as accept lets through, or nil if it lets none through. The result is
// the last document that accept approved.
func Apply(base []byte, edits []Edit, accept func(document []byte) bool) []byte {
	s := search{edits: edits, accept: accept, chosen: make([]bool, len(edits))}
	if unmarshal(base, &s.base) != nil {
		return nil
	}
	pending := lo.Range(len(edits))
	// A second pass serves edits that are acceptable only after a later one.
	if rejected := s.try(pending); len(rejected) < len(pending) {
		s.try(rejected)
	}
	return s.best
}

type search struct {
	base   any
	edits  []Edit
	accept func([]byte) bool
	chosen []bool
	best   []byte
}

// try adds a group of edits to those chosen, halving it to find the ones that are not acceptable. It returns those.
func (s *search) try(group []int) (rejected []int) {
	if len(group) == 0 {
		return nil
	}
	s.choose(group, true)
	if document, err := s.render(); err == nil && s.accept(document) {
		s.best = document
		return nil
	}
	s.choose(group, false)
	if len(group) == 1 {
		return group
	}
	half := len(group) / 2
	return slices.Concat(s.try(group[:half]), s.try(group[half:]))
}

func (s *search) choose(group []int, chosen bool) {
	for _, i := range group {
		s.chosen[i] = chosen
	}
}

func (s *search) render() ([]byte, error) {
	document := runtime.DeepCopyJSONValue(s.base)
	for i, edit := range s.edits {
		if s.chosen[i] {
			document = edit.below(document, edit.Path)
		}
	}
	return json.Marshal(document)
}

// below returns node with the edit made at path. An edit whose place is gone does nothing.
func (e Edit) below(node any, path []string) any {
	if len(path) == 0 {
		return node
	}
	switch node := node.(type) {
	case map[string]any:
		if len(path) == 1 {
			e.atKey(node, path[0])
		} else if child, found := node[path[0]]; found {
			node[path[0]] = e.below(child, path[1:])
		}
	case []any:
		i := slices.Index(identities(node), path[0])
		if i >= 0 && len(path) == 1 && e.Op == opRemove {
			return slices.Delete(node, i, i+1)
		} else if i >= 0 {
			node[i] = e.below(node[i], path[1:])
		}
	}
	return node
}

func (e Edit) atKey(object map[string]any, key string) {
	current, found := object[key]
	list, isList := current.([]any)
	switch {
	case e.Op == opSet:
		object[key] = runtime.DeepCopyJSONValue(e.Value)
	case e.Op == opRemove:
		delete(object, key)
	case e.Op == opRename && found:
		delete(object, key)
		object[e.To] = current
	case e.Op == opInsert && (isList || current == nil):
		object[key] = slices.Insert(list, min(max(e.At, 0), len(list)), runtime.DeepCopyJSONValue(e.Value))
	case e.Op == opOrder && isList:
		object[key] = ordered(list, e.Order)
	}
}

// ordered puts the items that order names first, and new ones after them.
func ordered(list []any, order []string) []any {
	type ranked struct {
		rank int
		item any
	}
	items := make([]ranked, len(list))
	for i, id := range identities(list) {
		items[i] = ranked{slices.Index(order, id), list[i]}
		if items[i].rank < 0 {
			items[i].rank = len(order)
		}
	}
	slices.SortStableFunc(items, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	for i := range items {
		list[i] = items[i].item
	}
	return list
}
