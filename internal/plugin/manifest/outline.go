package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

const maxDepth = 100

// outline is a value's syntax tree, which knows its lines.
type outline struct {
	*yaml.Node
	firstLine int
}

// outlineOf parses a document's first value. Its error is also for any text after that.
func outlineOf(d document) (outline, error) {
	var first, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(d.text))
	if err := decoder.Decode(&first); err != nil {
		return outline{&yaml.Node{Line: 1}, d.line}, err
	}
	o, err := outline{first.Content[0], d.line}, decoder.Decode(&second)
	if errors.Is(err, io.EOF) {
		return o, nil
	}
	return o, cmp.Or(err, errors.New("several documents run together: put --- between them, and end the lines with LF or CRLF"))
}

func (o outline) line() int { return o.firstLine + o.Line - 1 }

// child returns the outline of an item, or the value's own if it has no such item.
func (o outline) child(i int) outline {
	if i >= len(o.Content) {
		return o
	}
	return outline{cmp.Or(o.Content[i].Alias, o.Content[i]), o.firstLine}
}

// find follows a path as far as it leads. The JSON decoder's paths name embedded structs, which have no key.
func (o outline) find(path ...string) outline {
	for _, key := range path {
		for i := 0; o.Kind == yaml.MappingNode && i < len(o.Content); i += 2 {
			if o.Content[i].Value == key {
				o = o.child(i + 1)
				break
			}
		}
	}
	return o
}

// firstNotText returns the entry at fault in a map of strings, whose key the JSON decoder does not name.
func (o outline) firstNotText() outline {
	for i := 1; o.Kind == yaml.MappingNode && i < len(o.Content); i += 2 {
		if entry := o.child(i); entry.Style == 0 {
			if meaning, _ := kubeyaml.YAMLToJSON([]byte(entry.Value)); !bytes.HasPrefix(meaning, []byte(`"`)) && string(meaning) != "null" {
				return entry
			}
		}
	}
	return o
}

func errTooDeep(line int) error {
	return errorAt(line, "the document nests more than %d levels deep, which no manifest does", maxDepth)
}

// check refuses what the decoder would misread, would choke on, or would refuse without a line.
func (o outline) check(depth int, budget *int) error {
	switch *budget -= 1 + len(o.Value); {
	case *budget < 0:
		return errorAt(o.firstLine, runaway)
	case depth > maxDepth:
		return errTooDeep(o.line())
	case strings.ContainsRune(o.Value, utf8.RuneError):
		return errorAt(o.line(), "the text has characters of another encoding: "+saveAsUTF8)
	case o.Tag == "!!float" && strings.ContainsAny(o.Value, "nN"):
		return errorAt(o.line(), "%s is not a number that Kubernetes can store: put it in quotes", o.Value)
	}
	keyLines := map[string]int{}
	for i := range o.Content {
		child := o.child(i)
		if o.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge" {
			switch first, repeated := keyLines[child.Value]; {
			case child.Kind != yaml.ScalarNode:
				return errorAt(child.line(), "a key must be plain text; "+renderFirst)
			case strings.Contains(child.Value, "\u00A0"):
				return errorAt(child.line(), noBreakSpaces)
			case repeated:
				return errorAt(child.line(), "the key %q is also in line %d: remove one, or put --- between two objects", child.Value, first)
			}
			keyLines[child.Value] = child.line()
		}
		if err := child.check(depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}
