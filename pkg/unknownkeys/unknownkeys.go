// Package unknownkeys finds the keys of a document that its Go type does not have, and guesses what was meant.
package unknownkeys

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Stray is a key that names no field exactly.
type Stray struct {
	// Path leads to the key, as in "blockDevices[0].ebs.throughput".
	Path string
	// Likely is the field that was probably meant, if any is close.
	Likely string
	// WrongCase says that the key is Likely but for its case.
	WrongCase bool
}

// Find compares a document, as encoding/json decodes it into an any, with a type. It does not look inside values that
// decode themselves, such as a RawExtension.
func Find(document any, kind reflect.Type) []Stray {
	return find(document, kind, "")
}

func find(node any, kind reflect.Type, path string) (strays []Stray) {
	for kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	if reflect.PointerTo(kind).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	if list, isList := node.([]any); isList && kind.Kind() == reflect.Slice {
		for i, item := range list {
			strays = append(strays, find(item, kind.Elem(), fmt.Sprintf("%s[%d]", path, i))...)
		}
	}
	object, isObject := node.(map[string]any)
	if !isObject || kind.Kind() != reflect.Struct {
		return strays
	}

	fields := Fields(kind)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name, child := key, strings.TrimPrefix(path+"."+key, ".")
		if fields[key] == nil {
			name = Likely(key, slices.Sorted(maps.Keys(fields)))
			strays = append(strays, Stray{Path: child, Likely: name, WrongCase: name != "" && strings.EqualFold(name, key)})
		}
		if name != "" && strings.EqualFold(name, key) {
			strays = append(strays, find(object[key], fields[name], child)...)
		}
	}
	return strays
}

// Fields returns a struct's fields by their JSON names.
func Fields(kind reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range kind.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			maps.Copy(fields, Fields(field.Type))
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	return fields
}

// Likely returns the name that key most resembles: one within two typing errors, else one that it starts or ends, or
// that starts or ends it. It returns "" if there is none.
func Likely(key string, names []string) string {
	const typos, shortest = 2, 4
	best, bestDistance := "", 0
	key = strings.ToLower(key)
	for _, name := range names {
		lower := strings.ToLower(name)
		short, long := key, lower
		if len(short) > len(long) {
			short, long = long, short
		}
		d := levenshtein.ComputeDistance(key, lower)
		near := d == 0 || len(short) >= shortest && (d <= typos || strings.HasPrefix(long, short) || strings.HasSuffix(long, short))
		if near && (best == "" || d < bestDistance) {
			best, bestDistance = name, d
		}
	}
	return best
}
