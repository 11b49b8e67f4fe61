package console

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"
)

const hostile = "a\x1b[2J\a\r\n\t\x7f\u009b\u0085\u202e\u2028\U000e0041 é"

func TestTextIsEscaped(t *testing.T) {
	g := NewWithT(t)
	const escaped = `a\x1b[2J\a\r\n\t\x7f\u009b\u0085\u202e\u2028\U000e0041 é\x9b`
	var out strings.Builder
	p := NewPrinter(&out)
	p.Printf("%s|%s|%d", hostile+"\x9b", Bad.Of(hostile+"\x9b"), 3)
	table := NewTable()
	table.Row(hostile + "\x9b")
	p.Table(table)
	g.Expect(out.String()).To(Equal(escaped + "|" + escaped + "|3\n" + escaped + "\n"))
}

func TestDataIsEscapedAndUnchanged(t *testing.T) {
	for _, format := range []Format{JSON, YAML} {
		for _, r := range hostile {
			g := NewWithT(t)
			var out strings.Builder
			want := map[string]string{"key": "x" + string(r) + "y"}
			g.Expect(NewPrinter(&out).Data(format, want)).To(Succeed())
			g.Expect(out.String()).NotTo(MatchRegexp(`[^\n -~é]`))
			var got map[string]string
			if format == JSON {
				g.Expect(json.Unmarshal([]byte(out.String()), &got)).To(Succeed())
			} else {
				g.Expect(yaml.Unmarshal([]byte(out.String()), &got)).To(Succeed())
			}
			g.Expect(got).To(Equal(want))
		}
	}
}

func TestColourDoesNotShiftColumns(t *testing.T) {
	table := NewTable("NAME", "STATE", "NOTE")
	table.Row("Zoë-01", Good.Of("ready"), "")
	var out strings.Builder
	(&Printer{out: &out, colour: true}).Table(table)
	NewWithT(t).Expect(out.String()).To(Equal(
		"\x1b[1mNAME\x1b[0m     \x1b[1mSTATE\x1b[0m   \x1b[1mNOTE\x1b[0m\nZoë-01   \x1b[32mready\x1b[0m   -\n"))
}

func TestLiveFitsTheTerminalAndIsErased(t *testing.T) {
	g := NewWithT(t)
	table := NewTable()
	for range 5 {
		table.Row("name", "a long message that would wrap")
	}
	var out strings.Builder
	p := &Printer{out: &out, size: func() (int, int) { return 23, 4 }}
	p.Live(table)
	p.Printf("done")
	g.Expect(out.String()).To(Equal("name   a long message \nname   a long message \n... and 3 more lines\n\r\x1b[3A\x1b[Jdone\n"))

	out.Reset()
	NewPrinter(&out).Live(table)
	g.Expect(out.String()).To(BeEmpty(), "a pipe gets no live display")
}

func TestConfirm(t *testing.T) {
	g := NewWithT(t)
	ask := func(ctx context.Context, in io.Reader) (bool, error) {
		return New(genericiooptions.IOStreams{In: in, ErrOut: io.Discard}).Confirm(ctx, "Go?")
	}
	for answer, want := range map[string]bool{"y\n": true, " YES\r\n": true, "y": true, "\n": false, "n\n": false, "yep\n": false} {
		g.Expect(ask(t.Context(), strings.NewReader(answer))).To(Equal(want), answer)
	}
	_, err := ask(t.Context(), strings.NewReader(""))
	g.Expect(err).To(MatchError(ErrNoAnswer))

	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	g.Expect(ask(interrupted, silent)).To(BeFalse())
}
