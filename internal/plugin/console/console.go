// Package console is the only way by which the plugin writes to the terminal. Text from manifests and from the
// cluster passes through it, so it escapes whatever a terminal would act on.
package console

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
)

// Console is the plugin's three streams.
type Console struct {
	In       io.Reader
	Out, Err *Printer

	// answers lasts, or one question would swallow the next one's answer.
	answers *bufio.Reader
}

// New returns a Console that uses colour and redraws only on a terminal.
func New(streams genericiooptions.IOStreams) *Console {
	return &Console{In: streams.In, Out: NewPrinter(streams.Out), Err: NewPrinter(streams.ErrOut), answers: bufio.NewReader(streams.In)}
}

// ErrNoAnswer means that standard input ended before a question was answered.
var ErrNoAnswer = errors.New("standard input gave no answer: pass --yes to go ahead without one")

// Confirm asks a question that defaults to no.
func (c *Console) Confirm(ctx context.Context, question string) (bool, error) {
	c.Err.write(Escape(question) + " [y/N] ")
	answers := make(chan string, 1)
	go func() { // A read from a terminal cannot be cancelled.
		line, _ := c.answers.ReadString('\n')
		answers <- line
	}()
	select {
	case <-ctx.Done():
		c.Err.Blank()
		return false, nil
	case answer := <-answers:
		if answer == "" || !printers.IsTerminal(c.In) {
			c.Err.Blank()
		}
		if answer == "" {
			return false, ErrNoAnswer
		}
		answer = strings.ToLower(strings.TrimSpace(answer))
		return answer == "y" || answer == "yes", nil
	}
}

// Printer writes lines to one stream. It is safe for concurrent use.
type Printer struct {
	out    io.Writer
	colour bool
	// size is nil unless the stream is a terminal that can redraw.
	size func() (width, height int)

	mu sync.Mutex
	// live counts the lines that the next write erases.
	live int
	err  error
}

// NewPrinter returns a Printer for the stream.
func NewPrinter(out io.Writer) *Printer {
	p := &Printer{out: out, colour: printers.AllowsColorOutput(out)}
	if file, ok := out.(*os.File); ok && printers.IsTerminal(out) && understandsEscapes() {
		p.size = func() (int, int) {
			if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
				return width, height
			}
			return 80, 24
		}
	}
	return p
}

// Printf writes one line. Arguments of type Text keep their style.
func (p *Printer) Printf(format string, args ...any) {
	rendered := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case Text:
			rendered[i] = p.render(arg)
		case int:
			rendered[i] = arg
		default:
			rendered[i] = Escape(fmt.Sprint(arg))
		}
	}
	p.write(fmt.Sprintf(format, rendered...) + "\n")
}

// Warn writes a sentence, given without its full stop, as a warning.
func (p *Printer) Warn(sentence string) { p.Printf("%s %s.", Note.Of("Warning:"), sentence) }

// Blank writes an empty line.
func (p *Printer) Blank() { p.write("\n") }

// Err returns the first error that a write met.
func (p *Printer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

func (p *Printer) write(text string) { p.replaceLive(text, 0) }

// replaceLive erases the live lines and writes text, of which that many lines are live in turn.
func (p *Printer) replaceLive(text string, live int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live > 0 {
		text = fmt.Sprintf("\r\x1b[%dA\x1b[J", p.live) + text
	}
	p.live = live
	if _, err := io.WriteString(p.out, text); p.err == nil {
		p.err = err
	}
}

// unsafe matches control characters, characters that reorder or hide text, and bytes that are not UTF-8.
var unsafe = regexp.MustCompile(`[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\x{FFFD}-\x{FFFF}]`)

// Escape spells out what a terminal would act on, or would not show.
func Escape(text string) string {
	return unsafe.ReplaceAllStringFunc(text, func(character string) string { return strings.Trim(strconv.QuoteToASCII(character), `"`) })
}

// Count returns "1 set" or "2 sets".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
