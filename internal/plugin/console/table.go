package console

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/width"
)

const (
	columnGap = 3
	// A cell wider than this pushes its row out instead of widening every row.
	maxColumnWidth = 80
)

// Table is text in columns. It does its own padding because text/tabwriter counts colour codes as width.
type Table struct{ rows [][]Text }

// NewTable returns a table with the given headings, if any.
func NewTable(headings ...string) *Table {
	t := &Table{}
	if len(headings) > 0 {
		t.rows = make([][]Text, 1)
		for _, heading := range headings {
			t.rows[0] = append(t.rows[0], Bold.Of(heading))
		}
	}
	return t
}

// Row adds a row. A cell is a Text, or any value to print plain. An empty one shows as a dash.
func (t *Table) Row(cells ...any) {
	row := make([]Text, len(cells))
	for i, cell := range cells {
		text, styled := cell.(Text)
		if !styled {
			text.Value = fmt.Sprint(cell)
		}
		if text.Value = Escape(text.Value); text.Value == "" {
			text.Value = "-"
		}
		row[i] = text
	}
	t.rows = append(t.rows, row)
}

// Table writes a table.
func (p *Printer) Table(t *Table) {
	var text strings.Builder
	for _, line := range p.lines(t, math.MaxInt) {
		text.WriteString(line + "\n")
	}
	p.write(text.String())
}

// Changes writes the rows of after that before does not have, and names those that went. The first cell is a row's name.
func (p *Printer) Changes(before, after *Table) {
	gone := map[Text][]Text{}
	for _, row := range before.rows {
		if len(row) > 0 {
			gone[row[0]] = row
		}
	}
	for i, line := range p.lines(after, math.MaxInt) {
		if row := after.rows[i]; len(row) > 0 {
			if !slices.Equal(row, gone[row[0]]) {
				p.write(line + "\n")
			}
			delete(gone, row[0])
		}
	}
	for _, row := range before.rows {
		if len(row) > 0 && gone[row[0]] != nil {
			p.write(row[0].Value + " is gone\n")
		}
	}
}

// CanRedraw reports whether Live shows anything.
func (p *Printer) CanRedraw() bool { return p.size != nil }

// Live shows tables, cut to the size of the terminal, until the next write replaces them. With none it clears them.
func (p *Printer) Live(tables ...*Table) {
	if !p.CanRedraw() {
		return
	}
	columns, rows := p.size()
	var lines []string
	for _, t := range tables {
		lines = append(lines, p.lines(t, columns-1)...)
	}
	if room := max(rows-1, 2); len(lines) > room {
		lines = append(lines[:room-1], cut(fmt.Sprintf("... and %d more lines", len(lines)-room+1), columns-1))
	}
	p.replaceLive(strings.Join(append(lines, ""), "\n"), len(lines))
}

func (p *Printer) lines(t *Table, limit int) []string {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row[:max(len(row)-1, 0)] {
			widths[i] = max(widths[i], min(displayWidth(cell.Value), maxColumnWidth))
		}
	}
	lines := make([]string, len(t.rows))
	for n, row := range t.rows {
		room := limit
		for i, cell := range row {
			value := cut(cell.Value, room)
			lines[n] += p.paint(value, cell.Style)
			used := displayWidth(value)
			padded := max(widths[i], used) + columnGap
			if room -= padded; room <= 0 || i == len(row)-1 {
				break
			}
			lines[n] += strings.Repeat(" ", padded-used)
		}
	}
	return lines
}

func cut(text string, columns int) string {
	for i, r := range text {
		if columns -= runeWidth(r); columns < 0 {
			return text[:i]
		}
	}
	return text
}

func displayWidth(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

func runeWidth(r rune) int {
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}
