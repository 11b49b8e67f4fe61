package unknownkeys

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
)

var withArticle = map[string]string{"string": "text", "number": "a number", "bool": "a boolean", "array": "a list", "object": "an object"}

// Mismatch says in an admin's words what a field holds, and what it needs.
func Mismatch(err *json.UnmarshalTypeError) (holds, needs string) {
	got, _, _ := strings.Cut(err.Value, " ")
	switch kind := err.Type.Kind(); {
	case kind == reflect.String && (got == "number" || got == "bool"):
		needs = "text: put the value in quotes"
	case kind == reflect.String:
		needs = "text"
	case kind == reflect.Bool:
		needs = "true or false, without quotes"
	case kind == reflect.Slice:
		needs = "a list"
	case kind < reflect.Int || kind > reflect.Uint64:
		needs = "an object"
	case got == "number":
		needs = fmt.Sprintf("a whole one that fits in %d bits", err.Type.Bits())
	default:
		needs = "a whole number, without quotes"
	}
	return withArticle[got], needs
}

// Locate returns the path of the field at fault with the indexes of its lists, which the decoder leaves out.
func Locate(document any, err *json.UnmarshalTypeError) string {
	path, found := locate(document, strings.Split(err.Field, "."), err.Type)
	return lo.Ternary(found, strings.TrimPrefix(path, "."), err.Field)
}

func locate(node any, keys []string, kind reflect.Type) (path string, found bool) {
	if list, isList := node.([]any); isList && (len(keys) > 0 || kind.Kind() != reflect.Slice) {
		for i, item := range list {
			if path, found := locate(item, keys, kind); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
	}
	if len(keys) == 0 {
		text, _ := json.Marshal(node) // It was decoded from JSON.
		return "", json.Unmarshal(text, reflect.New(kind).Interface()) != nil
	}
	object, _ := node.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if path, found := locate(object[key], keys[1:], kind); found && strings.EqualFold(key, keys[0]) {
			return "." + key + path, true
		}
	}
	return "", false
}
