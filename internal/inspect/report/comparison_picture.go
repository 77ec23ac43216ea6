package report

import (
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A gain is one figure of a session, without preheat and with it.
type gain struct {
	title, unit     string
	direct, preheat float64
}

// gainsOf returns the figures that were measured both ways.
func gainsOf(r demo.Report) []gain {
	usual := r.Strategies[demo.NonBlocking]
	ours := r.Strategies[demo.Preheat]
	gains := []gain{{"Every tool is listed", "ms", usual.ToolsMS, ours.ToolsMS}}
	if r.Call != "" {
		gains = append(gains, gain{"The first call has returned", "ms", usual.FirstMS, ours.FirstMS})
	}
	gains = append(gains, gain{"Memory held", "MiB", mebibytes(usual.MemoryBytes), mebibytes(ours.MemoryBytes)})
	return slices.DeleteFunc(gains, func(g gain) bool { return g.direct == 0 || g.preheat == 0 })
}

// GainsPicture returns an SVG file with a pair of bars for each figure that a user feels.
// It brings its own background, light or dark, so it reads on any page.
func GainsPicture(r demo.Report) []byte {
	const (
		width, margin     = 760.0, 22.0
		barLeft, barSpan  = 124.0, 530.0
		barHeight, barGap = 16.0, 5.0
		gainHeight        = 82.0
	)
	gains := gainsOf(r)
	height := 2*margin + gainHeight*float64(len(gains)) + 8
	var m markup
	m.add(`<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%[1]s" height="%[2]s" viewBox="0 0 %[1]s %[2]s">`, width, height)
	m.add(`<title>A session with %s, with and without preheat</title>`, text.Count(len(r.Servers), "MCP server"))
	m.style(chartStyle, `.with { fill: var(--good) }`)
	m.add(`<rect class="card" x=".5" y=".5" width="%s" height="%s" rx="10"/>`, width-1, height-1)
	for i, g := range gains {
		top := margin + gainHeight*float64(i)
		bar := func(y float64, label, class string, value float64) {
			length := max(barSpan*value/max(g.direct, g.preheat), 2)
			m.add(`<text x="%s" y="%s">%s</text>`, margin, y+12, label)
			m.add(`<rect class="%s" x="%s" y="%s" width="%s" height="%s" rx="2"/>`, class, barLeft, y, length, barHeight)
			m.add(`<text class="name" x="%s" y="%s">%s %s</text>`, barLeft+length+8, y+13, milliseconds(value), g.unit)
		}
		m.add(`<text class="name" x="%s" y="%s">%s</text>`, margin, top+12, g.title)
		bar(top+23, "direct", "missing", g.direct)
		bar(top+23+barHeight+barGap, "through preheat", "with", g.preheat)
	}
	m.add(`<text x="%s" y="%s">Medians of %s with these servers: %s.</text></svg>`,
		margin, height-margin, text.Count(r.Rounds, "session"), fit(strings.Join(r.Servers, ", "), 80))
	return m.Bytes()
}
