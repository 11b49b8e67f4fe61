package jsonedit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Diff returns the edits that turn the JSON object base into want.
func Diff(base, want []byte) ([]Edit, error) {
	if bytes.Equal(base, want) {
		return nil, nil
	}
	var from, to map[string]any
	if err := errors.Join(unmarshal(base, &from), unmarshal(want, &to)); err != nil {
		return nil, err
	}
	var d differ
	d.objects(nil, from, to)
	return d.edits, nil
}

type differ struct{ edits []Edit }

func (d *differ) add(path []string, edit Edit) {
	edit.Path = slices.Clone(path)
	d.edits = append(d.edits, edit)
}

func (d *differ) values(path []string, base, want any) {
	baseObject, _ := base.(map[string]any)
	wantObject, _ := want.(map[string]any)
	switch {
	case baseObject != nil && wantObject != nil:
		d.objects(path, baseObject, wantObject)
	case holdsObjects(want) && (base == nil || holdsObjects(base)):
		baseList, _ := base.([]any)
		d.lists(path, baseList, want.([]any))
	case !reflect.DeepEqual(base, want):
		d.add(path, Edit{Op: opSet, Value: want})
	}
}

func (d *differ) objects(path []string, base, want map[string]any) {
	var added []string
	for key := range want {
		if _, kept := base[key]; !kept {
			added = append(added, key)
		}
	}
	slices.Sort(added)

	for _, key := range slices.Sorted(maps.Keys(base)) {
		child := append(path, key)
		if value, kept := want[key]; kept {
			d.values(child, base[key], value)
		} else if i := slices.IndexFunc(added, func(k string) bool { return strings.EqualFold(k, key) }); i >= 0 {
			d.values(child, base[key], want[added[i]])
			d.add(child, Edit{Op: opRename, To: added[i]})
			added = slices.Delete(added, i, i+1)
		} else {
			d.add(child, Edit{Op: opRemove})
		}
	}
	for _, key := range added {
		if want[key] == nil {
			d.add(append(path, key), Edit{Op: opSet})
		} else {
			d.values(append(path, key), nil, want[key])
		}
	}
}

func (d *differ) lists(path []string, base, want []any) {
	baseIDs, wantIDs := identities(base), identities(want)
	// Last first, so that a removal does not renumber the items that share an identity.
	for i, id := range slices.Backward(baseIDs) {
		if j := slices.Index(wantIDs, id); j >= 0 {
			d.values(append(path, id), base[i], want[j])
		} else {
			d.add(append(path, id), Edit{Op: opRemove})
		}
	}
	if order := common(wantIDs, baseIDs); !slices.Equal(order, common(baseIDs, wantIDs)) {
		d.add(path, Edit{Op: opOrder, Order: order})
	}
	for j, id := range wantIDs {
		if !slices.Contains(baseIDs, id) {
			d.add(path, Edit{Op: opInsert, At: j, Value: want[j]})
		}
	}
}

// common returns those ids that others has too.
func common(ids, others []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !slices.Contains(others, id) })
}

func holdsObjects(value any) bool {
	list, _ := value.([]any)
	return len(list) > 0 && !slices.ContainsFunc(list, func(item any) bool {
		_, isObject := item.(map[string]any)
		return !isObject
	})
}

// identityKeys tell apart the items of the lists that Machines have: tags, hooks, volumes, taints and references.
var identityKeys = []string{"name", "deviceName", "key", "effect", "id"}

// identities names each item, as in "name=team". Items that share a name are numbered from the second on.
func identities(list []any) []string {
	ids, seen := make([]string, len(list)), map[string]int{}
	for i, item := range list {
		object, _ := item.(map[string]any)
		var parts []string
		for _, key := range identityKeys {
			if value := lookUp(object, key); value != nil && value != "" {
				parts = append(parts, fmt.Sprint(key, "=", value))
			}
		}
		id := strings.Join(parts, ",")
		if seen[id]++; seen[id] > 1 {
			id = fmt.Sprint(id, "#", seen[id])
		}
		ids[i] = id
	}
	return ids
}

// lookUp finds a key in any case. Of several spellings the last in sorted order wins, as it does when they are decoded.
func lookUp(object map[string]any, key string) (value any) {
	found := ""
	for k, v := range object {
		if k > found && strings.EqualFold(k, key) {
			found, value = k, v
		}
	}
	return value
}
