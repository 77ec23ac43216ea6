package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fatih/color"

	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	// usualWidth is what tables fit in when the output is no terminal.
	usualWidth = 80
	columnGap  = "  "
	// leastElastic is the width below which no column is cut, even if the table then does not fit.
	leastElastic = 8
)

// An alignment says how a column is laid out.
type alignment int

const (
	left    alignment = iota
	elastic           // on the left, and cut short if the table is too wide
	right
)

type column struct {
	heading string
	alignment
}

// A tableRow has one cell for each column, and may have notes on the lines below it.
type tableRow struct {
	cells []string
	style []color.Attribute // of the first cell
	notes []string
}

// A table is text in columns that fits a terminal. Whatever fills it stays text.
type table struct {
	columns []column
	rows    []tableRow
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, tableRow{cells: cells}) }

func (t *table) print(w io.Writer, width int) {
	widths := t.widths(width)
	headings := make([]string, len(t.columns))
	for i, c := range t.columns {
		headings[i] = c.heading
	}
	fmt.Fprintln(w, paint(t.line(tableRow{cells: headings}, widths), color.Faint))
	for _, row := range t.rows {
		fmt.Fprintln(w, t.line(row, widths))
		for _, note := range row.notes {
			printWrapped(w, width, "  ", note)
		}
	}
}

// widths gives each column what it needs, and then takes from the elastic ones until all fit.
func (t *table) widths(limit int) []int {
	widths := make([]int, len(t.columns))
	total := len(columnGap) * (len(t.columns) - 1)
	for i, c := range t.columns {
		widths[i] = len(c.heading)
		for _, row := range t.rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(fit(row.cells[i], limit)))
		}
		total += widths[i]
	}
	// The last goes first, since the earlier columns are those that name a row.
	for _, least := range []int{2 * leastElastic, leastElastic} {
		for i, c := range slices.Backward(t.columns) {
			cut := min(total-limit, widths[i]-least)
			if c.alignment == elastic && cut > 0 {
				widths[i] -= cut
				total -= cut
			}
		}
	}
	return widths
}

func (t *table) line(row tableRow, widths []int) string {
	cells := make([]string, len(row.cells))
	for i, cell := range row.cells {
		cell = cmp.Or(fit(cell, widths[i]), "-")
		padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell))
		if i == 0 && row.style != nil {
			cell = paint(cell, row.style...)
		}
		cells[i] = cell + padding
		if t.columns[i].alignment == right {
			cells[i] = padding + cell
		}
	}
	return strings.TrimRight(strings.Join(cells, columnGap), " ")
}

// printWrapped prints a sentence behind an indent. It never passes width, even for a long path.
func printWrapped(w io.Writer, width int, indent, sentence string, style ...color.Attribute) {
	longest := max(width-len(indent)-3, leastElastic)
	var words []string
	for word := range strings.SplitSeq(text.Line(sentence), " ") {
		for part := range slices.Chunk([]rune(word), longest) {
			words = append(words, string(part))
		}
	}
	hang(w, width, indent, len(indent), strings.Join(words, " "), style...)
}

func printTitle(w io.Writer, title string) { fmt.Fprintf(w, "\n%s\n", paint(title, color.Bold)) }

// number words a count with commas: "2,907".
func number(n int) string {
	if n < 10 {
		return fmt.Sprint(n)
	}
	return milliseconds(float64(n))
}

// timeOrNothing words a time, or returns "" for one that is not known.
func timeOrNothing(ms float64) string {
	if ms == 0 {
		return ""
	}
	if ms < 0.1 {
		return "<0.1 ms"
	}
	return wording(ms)
}

// sizeOrNothing words a size, or returns "" for one that is not known.
func sizeOrNothing(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return text.Bytes(bytes)
}
