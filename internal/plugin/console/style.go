package console

import (
	"os"
	"runtime"
)

// Style is a terminal's code for a colour or weight.
type Style string

// The styles.
const (
	Plain Style = ""
	Bold  Style = "1"
	Bad   Style = "31"
	Good  Style = "32"
	Note  Style = "33"
)

// Text is a string with a style, which shows only where colour is on.
type Text struct {
	Value string
	Style Style
}

// Of returns the value in this style.
func (s Style) Of(value string) Text { return Text{value, s} }

func (p *Printer) render(text Text) string { return p.paint(Escape(text.Value), text.Style) }

func (p *Printer) paint(escaped string, style Style) string {
	if !p.colour || style == Plain || escaped == "" {
		return escaped
	}
	return "\x1b[" + string(style) + "m" + escaped + "\x1b[0m"
}

// understandsEscapes judges a terminal as kubectl does for colour, but for NO_COLOR, which does not forbid redrawing.
func understandsEscapes() bool {
	return os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
}
