package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

const (
	// A value costs some 200 bytes as a tree, so size alone is no bound on memory. 64 MiB of manifests stay well below this.
	maxValues = 5_000_000
	// Aliases may make a document this many times larger, and a small one as large as minBudget.
	maxGrowth = 50
	minBudget = 1 << 20
	sniffSize = 512
)

const runaway = "aliases make the document grow out of all proportion: write the values out"

func budgetFor(text []byte) int { return min(max(maxGrowth*len(text), minBudget), 2*maxDocumentSize) }

// value is what kubectl would send, with the places in the file that it came from.
type value struct {
	json    json.RawMessage
	outline outline
}

// next returns the document's first value, and what follows it.
func (d document) next() (first value, rest document, err error) {
	var syntaxErr error
	first.outline, syntaxErr = outlineOf(d)
	budget := budgetFor(d.text)
	if err := first.outline.check(0, &budget); err != nil {
		return first, rest, err
	}
	if err := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(d.text), sniffSize).Decode(&first.json); err != nil {
		if unclosed.MatchString(err.Error()) {
			err = cmp.Or(syntaxErr, err) // The outline's parser names the line where it was opened.
		}
		return first, rest, d.explain(err)
	}
	// JSON comes back as it was written, and more of it may follow.
	if after, isJSON := bytes.CutPrefix(bytes.TrimLeft(d.text, " \t"), first.json); isJSON && len(first.json) > 0 {
		return first, d.from(len(d.text) - len(after) + len(preamble.Find(after))), nil
	} else if syntaxErr != nil {
		// The decoder stops after one value, and would drop the rest in silence.
		return first, rest, d.explain(syntaxErr)
	}
	return first, rest, nil
}

var (
	yamlErrorText = regexp.MustCompile(`(?s)(?:^.*?yaml: )?(?:line (\d+): )?(.*)`)
	unclosed      = regexp.MustCompile(`find expected '[:,]'|unexpected end of stream`)
)

// explain turns a parser's error into the line to fix and, for the usual causes, the way out.
func (d document) explain(err error) error {
	parts := yamlErrorText.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	message := "not valid YAML: " + parts[2]
	if strings.HasPrefix(parts[2], "did not find expected") {
		line++ // These count from zero.
	}
	last := d.from(len(d.text) - 1).line
	line = min(d.line+max(line, 1)-1, last)
	if syntax, ok := errors.AsType[utilyaml.JSONSyntaxError](err); ok {
		line, message = d.from(int(syntax.Offset)-1).line, "not valid JSON: "+syntax.Err.Error()
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		line, message = last, "not valid JSON: it ends too early"
	}
	if strings.Contains(message, "exceeded max depth") {
		return errTooDeep(line)
	}
	for _, cause := range usualCauses {
		if at := cause.sign.FindIndex(d.text); at != nil && strings.Contains(message, cause.symptom) {
			return errorAt(d.from(at[0]).line, "%s; %s", message, cause.wayOut)
		}
	}
	return errorAt(line, "%s", message)
}

const (
	saveAsUTF8    = "save the file as UTF-8, or as UTF-16 with its byte-order mark"
	renderFirst   = "if this is a template, render it first and pipe the result to -f -"
	noBreakSpaces = "there are no-break spaces, as in text copied from a web page: use plain ones"
)

var usualCauses = []struct {
	// symptom is part of the parser's message, and sign the text at fault.
	symptom string
	sign    *regexp.Regexp
	wayOut  string
}{
	{"", regexp.MustCompile(`\x00`), saveAsUTF8},
	{"control characters", regexp.MustCompile(`[^\P{Cc}\s]`), "remove it, or check that this is a text file"},
	{"unknown anchor", regexp.MustCompile(`[:-] \*`), "put a value that starts with * in quotes"},
	{"", regexp.MustCompile(`(?m)^<<<<<<< `), "the file has an unresolved merge conflict"},
	{"", regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{"", regexp.MustCompile(`(?m)^[ \t]*/[/*]`), "neither YAML nor JSON has // comments"},
	{"YAML", regexp.MustCompile(`(?m)^ *\t`), "indent with spaces, not tabs"},
	{"", regexp.MustCompile(`(?m)^[ -]*\x{A0}|^[^#"'\n]*: ?\x{A0}`), noBreakSpaces},
	{"", regexp.MustCompile(`\{[{%]`), renderFirst},
}
