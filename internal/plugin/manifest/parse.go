package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// A value costs some 200 bytes as a tree, so size alone is no bound on memory. 64 MiB of manifests stay well below this.
const maxValues = 5_000_000

var (
	startsLikeJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	slashComment   = regexp.MustCompile(`(?m)^\s*/[/*]`)
	yamlErrorText  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
)

// parse returns the syntax trees of a document's values. Their lines count from the start of the document.
func (d document) parse() ([]*yaml.Node, error) {
	if bytes.Count(d.text, []byte(","))+bytes.Count(d.text, []byte("\n")) > maxValues {
		return nil, errorAt(d.line, "the document has over %d million lines and values: split it into several with ---", maxValues/1_000_000)
	}
	if !startsLikeJSON.Match(d.text) {
		return d.parseYAML()
	}
	values, jsonErr := d.parseJSON()
	if jsonErr == nil {
		return values, nil
	}
	// YAML's flow style starts the same way, and forgives a trailing comma.
	if values, err := d.parseYAML(); err == nil {
		return values, nil
	}
	return nil, jsonErr
}

func (d document) parseYAML() ([]*yaml.Node, error) {
	var values []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(d.text)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, d.explainYAML(err)
		}
		values = append(values, root.Content...)
	}
}

// explainYAML finds the line to fix, which the parser's own message often misses.
func (d document) explainYAML(err error) error {
	line, message := splitYAMLError(err)
	switch {
	case strings.Contains(message, "exceeded max depth"):
		return errTooDeep(d.line)
	case strings.Contains(message, "control characters"):
		at := bytes.IndexFunc(d.text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
		return errorAt(d.lineAt(at), "there is a control character in the text: remove it, or check that this is a text file")
	case strings.Contains(message, "unknown anchor"):
		_, name, _ := strings.Cut(message, "'")
		name, _, _ = strings.Cut(name, "'")
		return errorAt(d.lineAt(bytes.Index(d.text, []byte("*"+name))), "not valid YAML: %s; put a value that starts with * in quotes", message)
	case strings.Contains(message, "expected key"), strings.Contains(message, "'-' indicator"), strings.Contains(message, "tab character"):
		// Version 3 of the parser names the line where the enclosing block starts, version 2 the one at fault.
		if err := yamlv2.Unmarshal(d.text, &struct{}{}); err != nil {
			line, _ = splitYAMLError(err)
		}
	}
	if strings.HasPrefix(message, "did not find expected") {
		line++ // These count from zero.
	}
	line = min(max(line, 1), bytes.Count(d.text, []byte("\n")))
	return errorAt(d.line+line-1, "not valid YAML: %s%s", message, d.hint(line))
}

func splitYAMLError(err error) (line int, message string) {
	parts := yamlErrorText.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(parts[1]) // Zero if there is none.
	return line, parts[2]
}

// hint names the usual causes of a syntax error in the given line of the document.
func (d document) hint(line int) string {
	var text []byte
	for text = range bytes.Lines(d.text) {
		if line--; line == 0 {
			break
		}
	}
	switch {
	case slashComment.Match(d.text):
		return "; neither YAML nor JSON has // comments"
	case bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")):
		return "; indent with spaces, not tabs"
	case bytes.HasPrefix(text, []byte("```")):
		return "; remove the Markdown fence"
	case bytes.Contains(d.text, []byte("\u00A0")):
		return "; " + noBreakSpaces
	case bytes.Contains(d.text, []byte("\n<<<<<<< ")):
		return "; the file has an unresolved merge conflict"
	case bytes.Contains(d.text, []byte("{{")):
		return "; " + renderFirst
	}
	return ""
}

const (
	renderFirst   = "if this is a template, render it first and pipe the result to -f -"
	noBreakSpaces = "there are no-break spaces, as in text copied from a web page: use plain ones"
)

func (d document) lineAt(offset int) int {
	return d.line + bytes.Count(d.text[:min(max(offset, 0), len(d.text)-1)], []byte("\n"))
}

// parseJSON exists because the YAML parser rejects some JSON, such as escaped surrogate pairs.
func (d document) parseJSON() ([]*yaml.Node, error) {
	for values := json.NewDecoder(bytes.NewReader(d.text)); ; {
		var value json.RawMessage
		err := values.Decode(&value)
		if errors.Is(err, io.EOF) {
			break
		} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && strings.Contains(err.Error(), "max depth") {
			return nil, errTooDeep(d.lineAt(int(syntax.Offset) - 1))
		} else if ok {
			return nil, errorAt(d.lineAt(int(syntax.Offset)-1), "not valid JSON: %v", err)
		} else if err != nil {
			return nil, errorAt(d.lineAt(len(d.text)), "not valid JSON: it ends too early")
		}
	}

	p := &jsonParser{tokens: json.NewDecoder(bytes.NewReader(d.text)), text: d.text, line: 1}
	p.tokens.UseNumber()
	var values []*yaml.Node
	for p.tokens.More() {
		values = append(values, p.value())
	}
	return values, nil
}

// jsonParser builds YAML's syntax tree from JSON that is known to be valid.
type jsonParser struct {
	tokens *json.Decoder
	text   []byte
	offset int64
	line   int
}

func (p *jsonParser) next() json.Token {
	token, _ := p.tokens.Token()
	end := p.tokens.InputOffset()
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	return token
}

func (p *jsonParser) value() *yaml.Node {
	token := p.next()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.tokens.More() {
			node.Content = append(node.Content, p.value())
		}
		p.next()
	case string:
		node.Tag, node.Style, node.Value = "!!str", yaml.DoubleQuotedStyle, token
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	}
	return node
}
