package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"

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

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	if *f = Format(strings.ToLower(value)); *f != JSON && *f != YAML {
		return errors.New("use json or yaml")
	}
	return nil
}

func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (*Format) Type() string { return "json|yaml" }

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
	text, err := toYAML(buffer.String())
	if err != nil {
		return err
	}
	p.write(text)
	return p.Err()
}

// toYAML falls back on flow style, in which every string is quoted, for the few unsafe characters that the encoder
// would write raw, such as those that reverse the direction of text.
func toYAML(jsonText string) (string, error) {
	flow := replaceUnsafe(jsonText, yamlEscape)
	block, err := yaml.JSONToYAML([]byte(flow))
	if err != nil {
		return "", err
	}
	if text := string(block); replaceUnsafe(text, yamlEscape) == text {
		return text, nil
	}
	return flow, nil
}

func replaceUnsafe(text string, escape func(rune) string) string {
	return unsafe.ReplaceAllStringFunc(text, func(character string) string {
		if character == "\n" || character == "\t" {
			return character
		}
		return escape([]rune(character)[0])
	})
}

func jsonEscape(r rune) (escape string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		escape += fmt.Sprintf(`\u%04x`, unit)
	}
	return escape
}

func yamlEscape(r rune) string {
	if r > 0xFFFF {
		return fmt.Sprintf(`\U%08x`, r)
	}
	return jsonEscape(r)
}
