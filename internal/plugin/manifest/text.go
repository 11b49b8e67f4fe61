package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const maxDocumentSize = 64 << 20

var byteOrderMark = []byte("\uFEFF")

// decodeText returns the input as UTF-8. As YAML prescribes, a byte-order mark or else the zero bytes around the
// first character tell the encoding.
func decodeText(in io.Reader) io.Reader {
	buffered := bufio.NewReader(in)
	head, _ := buffered.Peek(4) // An error comes back with the next read.
	if len(head) < 2 {
		return buffered
	}
	var decoder transform.Transformer
	switch text := string(head); {
	case text == "\x00\x00\xFE\xFF":
		decoder = utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewDecoder()
	case text == "\xFF\xFE\x00\x00":
		decoder = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder()
	case text[:2] == "\xFE\xFF", head[0] == 0 && head[1] != 0:
		decoder = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder()
	case text[:2] == "\xFF\xFE", head[0] != 0 && head[1] == 0:
		decoder = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder()
	default:
		return buffered
	}
	return transform.NewReader(buffered, decoder)
}

// document is the text of one YAML document, or of one or more JSON values, with LF line ends.
type document struct {
	text []byte
	// line is the number in the file of the text's first line.
	line int
}

// documents cuts a stream into documents, so that a broken one hides no other and a huge one is never held whole.
// An error ends the sequence.
func documents(in io.Reader) iter.Seq2[document, error] {
	return func(yield func(document, error) bool) {
		lines := bufio.NewScanner(in)
		lines.Buffer(nil, maxDocumentSize+len("\r\n"))
		lines.Split(splitLines())
		pending := collector{document: document{line: 1}}
		for number := 1; lines.Scan() && len(pending.text) <= maxDocumentSize; number++ {
			// Files joined with cat keep their byte-order marks, and some DOS tools end a file with Ctrl-Z.
			line := bytes.TrimSuffix(bytes.TrimPrefix(lines.Bytes(), byteOrderMark), []byte{0x1A})
			if pending.endsBefore(line) {
				if !yield(pending.document, nil) {
					return
				}
				pending = collector{document: document{line: number}}
			}
			pending.add(line)
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong) || len(pending.text) > maxDocumentSize:
			yield(document{}, errorAt(pending.line, "the document is over %d MiB: split it into several with ---", maxDocumentSize>>20))
		case err != nil:
			yield(document{}, err)
		case pending.hasContent:
			yield(pending.document, nil)
		}
	}
}

// collector gathers the lines of one document.
type collector struct {
	document
	hasContent bool
	notJSON    bool
}

func (c *collector) endsBefore(line []byte) bool {
	if !c.hasContent {
		return false
	}
	if isMarker(line, "---") || isMarker(line, "...") || bytes.HasPrefix(line, []byte("%YAML ")) {
		return true
	}
	// JSON objects follow each other with no marker. Trying only once keeps this linear.
	if !c.notJSON && bytes.HasPrefix(line, []byte("{")) {
		c.notJSON = !json.Valid(c.text)
		return !c.notJSON
	}
	return false
}

// add blanks out markers, directives and leading comments, which leaves JSON between markers valid as JSON.
func (c *collector) add(line []byte) {
	if !c.hasContent {
		if isMarker(line, "---") || isMarker(line, "...") {
			line = line[len("---"):]
		}
		if rest := bytes.TrimSpace(line); len(rest) == 0 || rest[0] == '#' || bytes.HasPrefix(line, []byte("%YAML ")) {
			c.line++
			return
		}
		c.hasContent = true
	}
	c.text = append(append(c.text, line...), '\n')
}

func isMarker(line []byte, marker string) bool {
	rest, found := bytes.CutPrefix(line, []byte(marker))
	return found && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t')
}

// splitLines is bufio.ScanLines for lines that end in LF, CRLF or CR. It remembers how far it has searched, because a
// long line arrives from a pipe in thousands of pieces.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		end := len(data)
		if i := bytes.IndexAny(data[searched:], "\r\n"); i >= 0 {
			end = searched + i
		}
		rest := string(data[end:min(end+2, len(data))])
		if len(data) == 0 || !atEOF && (rest == "" || rest == "\r") {
			searched = end
			return 0, nil, nil
		}
		searched = 0
		if rest == "\r\n" {
			return end + 2, data[:end], nil
		}
		return min(end+1, len(data)), data[:end], nil
	}
}
