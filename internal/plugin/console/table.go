package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/width"
)

const columnGap = 3

// Table is text in columns.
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

// lines adds colour last, because tabwriter would count its codes as width.
func (p *Printer) lines(t *Table, limit int) []string {
	var plain strings.Builder
	columns := tabwriter.NewWriter(&plain, 0, 0, columnGap, ' ', 0)
	for _, row := range t.rows {
		for _, cell := range row {
			fmt.Fprint(columns, cell.Value, "\t")
		}
		fmt.Fprintln(columns)
	}
	columns.Flush()
	lines := strings.Split(plain.String(), "\n")[:len(t.rows)]
	for n, row := range t.rows {
		rest := cut(strings.TrimRight(lines[n], " "), limit)
		lines[n] = ""
		for _, cell := range row {
			if gap, after, whole := strings.Cut(rest, cell.Value); whole {
				lines[n], rest = lines[n]+gap+p.paint(cell.Value, cell.Style), after
			}
		}
		lines[n] += rest
	}
	return lines
}

func cut(text string, columns int) string {
	for i, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns--
		}
		if columns--; columns < 0 {
			return text[:i]
		}
	}
	return text
}
