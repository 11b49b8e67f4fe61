package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// Aliases may make a document this many times larger, and a small one as large as minBudget.
	maxGrowth = 50
	minBudget = 1 << 20
)

// yaml11Booleans are strings in YAML 1.2, but kubectl reads YAML 1.1.
var yaml11Booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// expander turns the syntax trees of one document into JSON, within a budget that aliases cannot outgrow.
type expander struct {
	firstLine int
	budget    int
	// damaged is set if bytes that were not UTF-8 have been replaced. That is harmless only in a comment.
	damaged bool
}

func newExpander(d document, damaged bool) *expander {
	return &expander{firstLine: d.line, budget: min(max(maxGrowth*len(d.text), minBudget), 2*maxDocumentSize), damaged: damaged}
}

// field is one entry of a mapping.
type field struct {
	key   string
	line  int
	value *yaml.Node
}

func errTooDeep(line int) error {
	return errorAt(line, "the document nests more than %d levels deep, which no manifest does", maxDepth)
}

func (e *expander) line(node *yaml.Node) int { return e.firstLine + node.Line - 1 }

func (e *expander) exhausted() bool { return e.budget < 0 }

// enter charges for a visit to the node, and returns what it stands for.
func (e *expander) enter(node *yaml.Node, depth int) (*yaml.Node, error) {
	target := node
	if node.Kind == yaml.AliasNode {
		target = node.Alias
	}
	if e.budget -= 1 + len(target.Value); e.exhausted() {
		return nil, errorAt(e.firstLine, "aliases make the document grow out of all proportion: write the values out")
	}
	if depth > maxDepth {
		e.budget = -1 // Give up on the whole document.
		return nil, errTooDeep(e.line(node))
	}
	return target, nil
}

func (e *expander) appendJSON(out []byte, node *yaml.Node, depth int) ([]byte, error) {
	node, err := e.enter(node, depth)
	if err != nil {
		return nil, err
	}
	switch node.Kind {
	case yaml.MappingNode:
		return e.appendObject(out, node, depth)
	case yaml.SequenceNode:
		return e.appendArray(out, node, depth)
	}
	value, err := e.scalar(node)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, errorAt(e.line(node), "%s is not a number that Kubernetes can store: put it in quotes", node.Value)
	}
	return append(out, encoded...), nil
}

func (e *expander) appendObject(out []byte, node *yaml.Node, depth int) ([]byte, error) {
	fields, err := e.fields(node, depth)
	if err != nil {
		return nil, err
	}
	out = append(out, '{')
	for i, f := range fields {
		if i > 0 {
			out = append(out, ',')
		}
		key, _ := json.Marshal(f.key) // Strings always encode.
		if out, err = e.appendJSON(append(append(out, key...), ':'), f.value, depth+1); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

func (e *expander) appendArray(out []byte, node *yaml.Node, depth int) (_ []byte, err error) {
	out = append(out, '[')
	for i, item := range node.Content {
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = e.appendJSON(out, item, depth+1); err != nil {
			return nil, err
		}
	}
	return append(out, ']'), nil
}

func (e *expander) scalar(node *yaml.Node) (any, error) {
	if e.damaged && strings.ContainsRune(node.Value, utf8.RuneError) {
		return nil, errorAt(e.line(node), "the text is neither UTF-8 nor UTF-16: save the file as UTF-8")
	}
	if value, found := yaml11Booleans[node.Value]; found && node.Style == 0 {
		return value, nil
	}
	if node.Tag == "!!str" || node.Tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		_, message := splitYAMLError(err)
		return nil, errorAt(e.line(node), "not valid YAML: %s", message)
	}
	return value, nil
}

// fields returns a mapping's entries with its merge keys resolved. As in kubectl, and unlike in the YAML
// specification, what is merged in replaces a key that comes before it.
func (e *expander) fields(mapping *yaml.Node, depth int) ([]field, error) {
	var fields []field
	position, written := map[string]int{}, map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		entries, merged, err := e.entry(mapping.Content[i], mapping.Content[i+1], depth)
		if err != nil {
			return nil, err
		}
		for _, f := range entries {
			if !merged {
				if first, repeated := written[f.key]; repeated {
					return nil, errorAt(f.line, "the key %q is also in line %d: remove one, or put --- between two objects", f.key, first)
				}
				written[f.key] = f.line
			}
			if at, found := position[f.key]; found {
				fields[at] = f
			} else {
				position[f.key], fields = len(fields), append(fields, f)
			}
		}
	}
	return fields, nil
}

func (e *expander) entry(key, value *yaml.Node, depth int) (fields []field, merged bool, err error) {
	if key.Tag == "!!merge" {
		fields, err = e.merge(value, depth+1)
		return fields, true, err
	}
	line := e.line(key)
	if key, err = e.enter(key, depth); err != nil {
		return nil, false, err
	}
	if key.Kind != yaml.ScalarNode {
		return nil, false, errorAt(line, "a key must be plain text; "+renderFirst)
	}
	if strings.HasPrefix(key.Value, "\u00A0") {
		return nil, false, errorAt(line, noBreakSpaces)
	}
	name, err := e.scalar(key)
	return []field{{fmt.Sprint(name), line, value}}, false, err
}

// merge returns the entries that a merge key brings in, the ones that win last.
func (e *expander) merge(node *yaml.Node, depth int) ([]field, error) {
	node, err := e.enter(node, depth)
	if err != nil {
		return nil, err
	}
	switch node.Kind {
	case yaml.MappingNode:
		return e.fields(node, depth)
	case yaml.SequenceNode:
		var all []field
		for i := len(node.Content) - 1; i >= 0; i-- {
			fields, err := e.merge(node.Content[i], depth+1)
			if err != nil {
				return nil, err
			}
			all = append(all, fields...)
		}
		return all, nil
	}
	return nil, errorAt(e.line(node), "not valid YAML: << needs a mapping, or a list of mappings")
}
