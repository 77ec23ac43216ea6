package report

import (
	"bytes"
	"fmt"
	"html"
	"math"

	"github.com/preheat-mcp/preheat/internal/text"
)

// A literal is markup from this package's source. Other strings do not convert to it by accident.
type literal string

// A markup is HTML or SVG being written. It stands in for html/template, whose reflection would
// make the binary, and so every launch, larger.
type markup struct{ bytes.Buffer }

// add writes one line. Whatever fills the format stays text, in an element or in a quoted attribute.
func (m *markup) add(format literal, values ...any) {
	for i, value := range values {
		if number, ok := value.(float64); ok {
			value = math.Round(number*10) / 10 // a coordinate
		}
		values[i] = html.EscapeString(text.Line(fmt.Sprint(value)))
	}
	fmt.Fprintf(m, string(format)+"\n", values...)
}

// style writes style sheets, in which a percent sign is no verb.
func (m *markup) style(sheets ...literal) {
	m.WriteString("<style>")
	for _, sheet := range sheets {
		m.WriteString(string(sheet))
	}
	m.WriteString("</style>\n")
}
