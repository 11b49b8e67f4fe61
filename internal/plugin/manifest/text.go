package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

const maxDocumentSize = 64 << 20

var (
	// Files joined with cat keep their byte-order marks, and some DOS tools end a file with Ctrl-Z.
	litter = runes.Predicate(func(r rune) bool { return r == '\uFEFF' || r == 0x1A })
	// preamble is the comments, markers and blank lines before a document's content.
	preamble = regexp.MustCompile(`^((---|\.\.\.|%YAML .*)?[ \t]*(#[^\r\n]*)?[\r\n])*`)
)

// document is one YAML document, or one or more JSON values.
type document struct {
	text []byte
	// line is the number in the file of the text's first line.
	line int
}

func (d document) from(offset int) document {
	return document{d.text[offset:], d.line + bytes.Count(d.text[:offset], []byte("\n"))}
}

func decoded(in io.Reader) io.Reader {
	return transform.NewReader(in, transform.Chain(unicode.BOMOverride(transform.Nop), runes.Remove(litter)))
}

// documents cuts a stream into documents, so that a broken one hides no other and a huge one is never held whole.
// An error ends the sequence.
func documents(in io.Reader) iter.Seq2[document, error] {
	return func(yield func(document, error) bool) {
		text := &io.LimitedReader{R: decoded(in)}
		stream := utilyaml.NewYAMLReader(bufio.NewReader(text))
		for line := 1; ; {
			text.N = maxDocumentSize + bufio.MaxScanTokenSize // Room for what the buffer reads ahead.
			next, err := stream.Read()
			if _, ok := errors.AsType[utilyaml.YAMLSyntaxError](err); ok {
				err = errorAt(line, "a --- from here on has text after it: start the next document on a line of its own, and end the lines with LF or CRLF")
			} else if len(next) > maxDocumentSize || text.N == 0 {
				err = errorAt(line, "the document is over %d MiB: split it into several with ---", maxDocumentSize>>20)
			}
			d := document{next, line}
			if errors.Is(err, io.EOF) || !yield(d.from(len(preamble.Find(next))), err) || err != nil {
				return
			}
			line = d.from(len(next)).line + 1
		}
	}
}
