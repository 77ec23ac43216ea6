package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Every chart has this width, and plots between these two.
const (
	chartWidth = 860.0
	plotLeft   = 124.0
	plotRight  = chartWidth - 76
)

// A way is how the servers fared under one strategy.
type way struct {
	demo.Strategy
	demo.Result
}

func waysOf(r demo.Report) (ways []way) {
	for _, strategy := range demo.Strategies() {
		if result, measured := r.Strategies[strategy]; measured {
			ways = append(ways, way{strategy, result})
		}
	}
	return ways
}

// A timeScale is a linear axis from launch to a little past the last event.
type timeScale struct{ end, step float64 }

func scaleFor(ways []way) timeScale {
	end := 1.0
	for _, w := range ways {
		end = max(end, w.ToolsMS, w.ReadyMS)
	}
	end *= 1.04
	step := math.Pow(10, math.Floor(math.Log10(end/8)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if end/(step*factor) <= 8 {
			return timeScale{end, step * factor}
		}
	}
	return timeScale{end, step}
}

func (s timeScale) x(ms float64) float64 { return plotLeft + min(ms/s.end, 1)*(plotRight-plotLeft) }

// axis draws the ticks of the scale, with their labels below y.
func (s timeScale) axis(m *markup, y float64) {
	m.add(`<path class="grid" d="M%s %sH%s"/>`, plotLeft, y, plotRight)
	for tick := 0.0; tick*s.step <= s.end; tick++ {
		label := wording(tick * s.step)
		if tick == 0 {
			label = "launch"
		}
		m.add(`<path class="grid" d="M%[1]s %[2]sv5"/><text class="middle" x="%[1]s" y="%[3]s">%[4]s</text>`, s.x(tick*s.step), y, y+18, label)
	}
}

const (
	legendHeight = 26.0
	titleHeight  = 34.0
	laneHeight   = 15.0
	axisHeight   = 32.0
)

func timelineHeight(ways []way) float64 {
	return legendHeight + float64(len(ways))*(titleHeight+laneHeight*float64(len(ways[0].Timeline))) + axisHeight
}

// drawTimeline shows, for each way and server, when its tools are listed and when it is up.
func drawTimeline(m *markup, ways []way) {
	x := plotLeft
	for _, key := range [][2]string{{"missing", "tools missing"}, {"listed", "listed, still booting"}, {"ready", "ready"}} {
		if key[0] != "listed" || slices.ContainsFunc(ways, func(w way) bool { return w.Strategy == demo.Preheat }) {
			m.add(`<rect class="%s" x="%s" y="4" width="22" height="11" rx="2"/><text x="%s" y="14">%s</text>`, key[0], x, x+28, key[1])
			x += 48 + 6.2*float64(len(key[1]))
		}
	}
	m.add(`<text class="end" x="%s" y="14">listed at</text>`, chartWidth)
	scale := scaleFor(ways)
	y := legendHeight
	usual := ways[max(slices.IndexFunc(ways, func(w way) bool { return w.Strategy == demo.NonBlocking }), 0)]
	for _, w := range ways {
		y += titleHeight
		m.add(`<text class="name" x="0" y="%[1]s">%[2]s</text><text x="%[3]s" y="%[1]s">%[4]s</text>`,
			y-9, w.Title(), plotLeft, strings.ReplaceAll(explain(w.Strategy), "`", ""))
		verdict := "bad"
		if w.ToolsMS < usual.ToolsMS {
			verdict = "good"
		}
		m.add(`<text class="name end %s" x="%s" y="%s">every tool at %s ms</text>`, verdict, chartWidth, y-9, milliseconds(w.ToolsMS))
		for _, lane := range w.Timeline {
			drawLane(m, scale, lane, y)
			y += laneHeight
		}
	}
	scale.axis(m, y+8)
}

func drawLane(m *markup, scale timeScale, lane demo.Lane, y float64) {
	m.add(`<g><title>%s: %s listed at %s ms, ready at %s ms</title>`,
		lane.Server, text.Count(lane.Tools, "tool"), milliseconds(lane.ListedMS), milliseconds(lane.ReadyMS))
	m.add(`<text class="end" x="%s" y="%s">%s</text>`, plotLeft-10, y+10, fit(lane.Server, 14))
	from := scale.x(lane.SpawnMS)
	segment := func(class string, untilMS float64) {
		if to := scale.x(untilMS); to > from {
			m.add(`<rect class="%s" x="%s" y="%s" width="%s" height="11"/>`, class, from, y, to-from)
			from = to
		}
	}
	segment("missing", lane.ListedMS)
	segment("listed", lane.ReadyMS)
	segment("ready", scale.end)
	m.add(`<text class="end" x="%s" y="%s">%s ms</text></g>`, chartWidth, y+10, milliseconds(lane.ListedMS))
}

const stripHeight, stripGap = 40.0, 14.0

func coverageHeight(ways []way) float64 {
	return float64(len(ways))*(stripHeight+stripGap) + axisHeight
}

// drawCoverage shows, for each way, how many servers a turn sees against the time at which it is sent.
func drawCoverage(m *markup, ways []way) {
	scale := scaleFor(ways)
	floor := 0.0
	for _, w := range ways {
		floor += stripHeight + stripGap
		top := floor - stripHeight
		servers := len(w.Timeline)
		prompt := scale.x(w.PromptMS)
		m.add(`<text class="name" x="0" y="%s">%s</text>`, floor-15, w.Title())
		m.add(`<text x="%[1]s" y="%[2]s">all %[3]s</text><text x="%[1]s" y="%[4]s">none</text>`, plotRight+8, top+8, servers, floor)
		if prompt > plotLeft+160 {
			m.add(`<text class="middle" x="%s" y="%s">no turn can be sent yet</text>`, (plotLeft+prompt)/2, floor-15)
		}
		m.add(`<rect class="lacking" x="%s" y="%s" width="%s" height="%s"/>`, prompt, top, plotRight-prompt, stripHeight)
		moments := []float64{w.PromptMS}
		for _, lane := range w.Timeline {
			moments = append(moments, max(lane.ListedMS, w.PromptMS))
		}
		slices.Sort(moments)
		path := fmt.Sprintf("M%.1f %.1f", prompt, floor)
		for _, ms := range moments {
			path += fmt.Sprintf("H%.1fV%.1f", scale.x(ms), floor-stripHeight*float64(w.Sees(ms))/float64(servers))
		}
		m.add(`<path class="curve" d="%sH%sV%sZ"/>`, path, plotRight, floor)
	}
	scale.axis(m, floor+8)
}

// Picture returns the timeline of a comparison as an SVG file. It brings its own background,
// light or dark, so it reads on any page.
func Picture(r demo.Report) []byte {
	const margin = 20.0
	ways := waysOf(r)
	width := chartWidth + 2*margin
	height := timelineHeight(ways) + 2*margin - 8
	var m markup
	m.add(`<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%[1]s" height="%[2]s" viewBox="0 0 %[1]s %[2]s">`, width, height)
	m.add(`<title>When the tools of %s are listed, with and without preheat</title>`, text.Count(len(r.Servers), "MCP server"))
	m.style(chartStyle)
	m.add(`<rect class="card" x=".5" y=".5" width="%s" height="%s" rx="10"/><g transform="translate(%[3]s %[3]s)">`, width-1, height-1, margin)
	drawTimeline(&m, ways)
	m.add(`</g></svg>`)
	return m.Bytes()
}
