package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf16"

	"github.com/samber/lo"
	"sigs.k8s.io/yaml"
)

// Format is the value of --output.
type Format string

// The formats. The zero value is text for people.
const (
	JSON Format = "json"
	YAML Format = "yaml"
	// Markdown is only for check, whose flag accepts it.
	Markdown Format = "markdown"
)

// Data writes a value as JSON or YAML. Unsafe characters become escapes of that format, so no data changes.
func (p *Printer) Data(format Format, value any) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "    ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if format == JSON {
		p.write(replaceUnsafe(buffer.String(), jsonEscape))
		return p.Err()
	}
	// YAML's encoder writes some unsafe characters raw, such as those that reverse the direction of text. Then flow style
	// stands, in which every string is quoted.
	text := replaceUnsafe(buffer.String(), Escape)
	block, err := yaml.JSONToYAML([]byte(text))
	if err != nil {
		return err
	} else if replaceUnsafe(string(block), Escape) == string(block) {
		text = string(block)
	}
	p.write(text)
	return p.Err()
}

func replaceUnsafe(text string, escape func(string) string) string {
	return unsafe.ReplaceAllStringFunc(text, func(character string) string {
		return lo.Ternary(character == "\n" || character == "\t", character, escape(character))
	})
}

func jsonEscape(character string) (escape string) {
	for _, unit := range utf16.Encode([]rune(character)) {
		escape += fmt.Sprintf(`\u%04x`, unit)
	}
	return escape
}
