// Package merge does three-way merges of JSON documents, leaf by leaf. Lists are leaves, and null is the same as absent.
package merge

import (
	"encoding/json"
	"strings"

	"github.com/samber/lo"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

const (
	separator   = "\x00"
	emptyObject = "{}"
)

// Path locates a leaf.
type Path string

// NewPath joins object keys into a Path.
func NewPath(keys ...string) Path { return Path(strings.Join(keys, separator)) }

// Keys splits the path into object keys.
func (p Path) Keys() []string { return strings.Split(string(p), separator) }

// Within reports whether p is parent or lies below it.
func (p Path) Within(parent Path) bool {
	rest, found := strings.CutPrefix(string(p), string(parent))
	return found && (rest == "" || strings.HasPrefix(rest, separator))
}

// String spells the path as Kubernetes does: spec.metadata.labels[example.com/team].
func (p Path) String() string {
	keys := p.Keys()
	spelled := keys[0]
	for i, key := range keys[1:] {
		if parent := keys[i]; strings.HasSuffix(parent, "labels") || strings.HasSuffix(parent, "annotations") || strings.ContainsAny(key, "./") {
			spelled += "[" + key + "]"
		} else {
			spelled += "." + key
		}
	}
	return spelled
}

// Fields holds each leaf of a document as canonical JSON. An empty object is a leaf: it can carry meaning.
type Fields map[Path]string

type object = map[string]any

// Flatten returns the leaves of a value that encodes to a JSON object.
func Flatten(document any) (Fields, error) {
	root, err := decode(document)
	if err != nil {
		return nil, err
	}
	dropNulls(root)
	fields := Fields{}
	return fields, fields.collect("", root)
}

// collect spells each leaf as encoding/json does. Stored merge bases hold digests of that spelling.
func (f Fields) collect(prefix string, node object) error {
	for key, value := range node {
		if child, isObject := value.(object); isObject && len(child) > 0 {
			if err := f.collect(prefix+key+separator, child); err != nil {
				return err
			}
			continue
		}
		leaf, err := json.Marshal(value)
		if err != nil {
			return err
		}
		f[Path(prefix+key)] = string(leaf)
	}
	return nil
}

func (f Fields) hasBelow(parent Path) bool {
	for path := range f {
		if path != parent && path.Within(parent) {
			return true
		}
	}
	return false
}

// ChangesTo returns what Apply needs to turn these fields into the others.
func (f Fields) ChangesTo(other Fields) Fields {
	changes := lo.OmitBy(other, func(path Path, value string) bool { return f[path] == value })
	for path := range f {
		if other[path] == "" {
			changes[path] = ""
		}
	}
	return changes
}

// Apply decodes document into result with the changes made. An empty value removes a leaf.
func Apply(document any, changes Fields, result any) error {
	root, err := decode(document)
	if err != nil {
		return err
	}
	// Removals go first: they prune objects that a later leaf may need again.
	for path, value := range changes {
		if value == "" {
			remove(root, path.Keys())
		}
	}
	for path, value := range changes {
		if value != "" {
			set(root, path.Keys(), value)
		}
	}
	data, err := json.Marshal(root)
	if err != nil {
		return err
	}
	return kjson.Unmarshal(data, result)
}

func decode(document any) (root object, err error) {
	data, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	err = kjson.Unmarshal(data, &root)
	return root, err
}

func dropNulls(value any) {
	switch node := value.(type) {
	case object:
		for key, child := range node {
			if child == nil {
				delete(node, key)
			}
			dropNulls(child)
		}
	case []any:
		for _, child := range node {
			dropNulls(child)
		}
	}
}

func remove(node object, keys []string) {
	child, isObject := node[keys[0]].(object)
	if isObject && len(keys) > 1 {
		remove(child, keys[1:])
	}
	if isObject && isBlank(child) || !isObject && len(keys) == 1 {
		delete(node, keys[0])
	}
}

func isBlank(node object) bool {
	for _, value := range node {
		if value != nil {
			return false
		}
	}
	return true
}

func set(node object, keys []string, value string) {
	if len(keys) == 1 && value != emptyObject {
		node[keys[0]] = json.RawMessage(value)
		return
	}
	child, isObject := node[keys[0]].(object)
	if !isObject {
		child = object{}
		node[keys[0]] = child
	}
	if len(keys) > 1 {
		set(child, keys[1:], value)
	}
}
