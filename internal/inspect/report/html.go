package report

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/version"
)

// Page returns one HTML file that shows a profile, a comparison or both. It has no script and loads nothing.
func Page(measured *profile.Report, compared *demo.Report, now time.Time) []byte {
	title := "MCP start-up, with and without preheat"
	if measured != nil {
		title = "MCP server profile"
	}
	m := newPage(title, fmt.Sprintf("Measured by preheat %s on %s/%s with %s, %s",
		version.String(), runtime.GOOS, runtime.GOARCH, text.Count(runtime.NumCPU(), "core"), pageTime(now)))
	if measured == nil {
		m.comparisonTiles(*compared)
	} else {
		m.overview(*measured)
	}
	if compared != nil {
		m.startup(waysOf(*compared), fmt.Sprintf("Medians of %s, from the launch of a session.", text.Count(compared.Rounds, "run")))
		m.landmarks(*compared)
	} else if ways := laidOut(*measured); ways != nil {
		m.startup(ways, "This is worked out from each server's median, measured alone. Add --startup to measure them together, and through preheat.")
	}
	if measured != nil {
		var all []distribution
		for _, s := range measured.Servers {
			all = append(all, measuredDistributions(s)...)
		}
		scale := logScaleFor(all)
		for _, s := range measured.Servers {
			m.server(s, scale)
		}
	}
	return m.endPage()
}

func newPage(title, subtitle string) *markup {
	m := new(markup)
	m.add(`<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">`)
	m.add(`<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"><title>%s</title>`, title)
	m.style(chartStyle, pageStyle)
	m.add(`</head><body><main><h1>%s</h1><p class="soft">%s</p>`, title, subtitle)
	return m
}

func (m *markup) endPage() []byte {
	m.add(`</main></body></html>`)
	return m.Bytes()
}

func pageTime(t time.Time) string { return t.UTC().Format("2 January 2006, 15:04 MST") }

// laidOut derives the two direct ways of starting from the times of a profile.
func laidOut(r profile.Report) []way {
	blocking := way{Strategy: demo.Blocking}
	together := way{Strategy: demo.NonBlocking}
	for _, s := range r.Servers {
		if s.List.N > 0 {
			begin := blocking.ToolsMS
			end := begin + s.ReadyMS
			blocking.Timeline = append(blocking.Timeline, demo.Lane{Server: s.Name, Tools: s.Tools, SpawnMS: begin, ListedMS: end, ReadyMS: end})
			together.Timeline = append(together.Timeline, demo.Lane{Server: s.Name, Tools: s.Tools, ListedMS: s.ReadyMS, ReadyMS: s.ReadyMS})
			blocking.PromptMS = end
			blocking.ToolsMS = end
			together.ToolsMS = max(together.ToolsMS, s.ReadyMS)
		}
	}
	switch len(together.Timeline) {
	case 0:
		return nil
	case 1:
		return []way{together}
	}
	return []way{blocking, together}
}

func (m *markup) tile(figure, meaning string) {
	m.add(`<section><b>%s</b><span class="soft small">%s</span></section>`, figure, meaning)
}

func (m *markup) list(items []string) {
	if len(items) == 0 {
		return
	}
	m.add(`<ul>`)
	for _, item := range items {
		m.add(`<li>%s</li>`, item)
	}
	m.add(`</ul>`)
}

func (m *markup) chart(label string, height float64, draw func()) {
	m.add(`<div class="wide"><svg role="img" aria-label="%s" viewBox="0 0 %s %s">`, label, chartWidth, height)
	draw()
	m.add(`</svg></div>`)
}

func (m *markup) comparisonTiles(r demo.Report) {
	usual := r.Strategies[demo.NonBlocking]
	m.add(`<div class="tiles">`)
	m.tile(milliseconds(usual.ToolsMS)+" ms", "until every tool is listed, non-blocking")
	m.tile(milliseconds(r.Strategies[demo.Preheat].ToolsMS)+" ms", "until every tool is listed, through preheat")
	if r.Call != "" {
		m.tile(milliseconds(usual.FirstMS)+" ms", "until a call sent at once returns, non-blocking")
		m.tile(milliseconds(r.Strategies[demo.Spare].FirstMS)+" ms", "until a call sent at once returns, with a spare")
	}
	m.add(`</div>`)
}

func (m *markup) overview(r profile.Report) {
	var up, tools int
	var memory int64
	var ready float64
	for _, s := range r.Servers {
		up += min(s.List.N, 1)
		tools += s.Tools
		memory += s.MemoryBytes
		ready = max(ready, s.ReadyMS)
	}
	m.add(`<div class="tiles">`)
	m.tile(fmt.Sprintf("%d of %d", up, len(r.Servers)), "servers came up")
	if up > 0 {
		m.tile(wording(ready), "until the slowest is ready")
		m.tile(fmt.Sprint(tools), "tools in all")
	}
	if memory > 0 {
		m.tile(text.Bytes(memory), "of memory a session")
	}
	m.add(`</div><section><h2>Recommended timeouts</h2>`)
	m.add(`<p class="soft small">Each timeout is three times the slowest time seen, and at least 5 s. The charts call it the ceiling.</p>`)
	if r.Interrupted {
		m.add(`<p class="trouble">Interrupted: these are the samples taken so far.</p>`)
	}
	m.add(`<div class="wide"><table><thead><tr><th>server<th>ready in<th>start timeout<th>call timeout<th>start mode<th>failures</thead><tbody>`)
	for _, s := range r.Servers {
		failures := failureCount(s)
		m.add(`<tr><th>%s<td>%s<td><b>%s</b><td><b>%s</b><td>%s<td class="%s">%s`,
			fit(s.Name, 40), orDash(timeOrNothing(s.ReadyMS)), orDash(ceiling(s.Recommended.StartupMS)), orDash(ceiling(s.Recommended.CallMS)),
			orDash(string(s.Recommended.Start)), errorClass(failures), failures)
	}
	m.add(`</tbody></table></div>`)
	m.list(r.Advice)
	m.add(`</section>`)
}

func (m *markup) startup(ways []way, source string) {
	m.add(`<section><h2>Where the wait goes</h2><p class="soft small">%s</p>`, source)
	m.chart("When each server's tools are listed, and when it is ready", timelineHeight(ways), func() { drawTimeline(m, ways) })
	m.add(`</section><section><h2>What the first turn sees</h2>`)
	m.add(`<p class="soft small">The servers whose tools a turn has, against the time at which it is sent.</p>`)
	m.chart("Servers seen by a turn, against the time at which it is sent", coverageHeight(ways), func() { drawCoverage(m, ways) })
	m.add(`</section>`)
}

func (m *markup) landmarks(r demo.Report) {
	ways := waysOf(r)
	m.add(`<section><h2>Landmarks of a start</h2><div class="wide"><table><thead><tr><th>ms until`)
	for _, w := range ways {
		m.add(`<th>%s`, w.Title())
	}
	m.add(`</thead><tbody>`)
	row := func(meaning string, figure func(way) float64) {
		m.add(`<tr><th>%s`, meaning)
		for _, w := range ways {
			m.add(`<td>%s`, milliseconds(figure(w)))
		}
	}
	row("you can send a prompt", func(w way) float64 { return w.PromptMS })
	row("every tool is listed", func(w way) float64 { return w.ToolsMS })
	row("every server is up", func(w way) float64 { return w.ReadyMS })
	var notes []string
	if r.Call != "" {
		row("a call sent at once returns", func(w way) float64 { return w.FirstMS })
		row("a call made "+wording(r.ThinkMS)+" later returns", func(w way) float64 { return w.ThoughtMS })
		notes = append(notes, "The call is "+r.Call+".")
	}
	m.add(`</tbody></table></div>`)
	for _, skip := range r.Skipped {
		notes = append(notes, "Left out: "+skip.Server+": "+skip.Cause)
	}
	for _, note := range notes {
		m.add(`<p class="soft small">%s</p>`, note)
	}
	m.add(`</section>`)
}

func (m *markup) server(s *profile.Server, scale logScale) {
	m.add(`<section><h2>%s</h2><p class="soft small">%s</p>`, s.Name, strings.Join(facts(s), " · "))
	if info := serverInfo(s); info != "" {
		m.add(`<p class="soft"><code>serverInfo %s</code></p>`, info)
	}
	for _, line := range troubles(s) {
		m.add(`<p class="trouble">%s</p>`, line)
	}
	if len(s.LastOutput) > 0 {
		m.add(`<pre>`)
		for _, line := range s.LastOutput {
			m.add(`%s`, line)
		}
		m.add(`</pre>`)
	}
	if rows := measuredDistributions(s); len(rows) > 0 {
		m.chart("The times of each step, and its ceiling", samplesHeight(rows), func() { drawSamples(m, scale, rows) })
		m.boundaries(measuredSteps(s))
	}
	m.list(s.Advice)
	m.add(`</section>`)
}

func (m *markup) boundaries(steps []profile.Step) {
	m.add(`<div class="wide"><table><thead><tr><th>ms<th>n<th>p50<th>p95<th>p99<th>p99.9<th>max<th>max/p50<th>ceiling</thead><tbody>`)
	for _, step := range steps {
		m.add(`<tr><th>%s<td>%s`, step.Name, step.N)
		for _, p := range step.Percentiles() {
			if p.TooFew {
				m.add(`<td class="soft">*%s`, precise(p.MS))
			} else {
				m.add(`<td>%s`, precise(p.MS))
			}
		}
		m.add(`<td><b>%s</b><td>%s<td>%s`, precise(step.Max), fmt.Sprintf("%.1f", step.MaxOverP50), profile.Arithmetic(step.Max))
	}
	m.add(`</tbody></table></div>`)
	note := "Bars count the samples, on a logarithmic axis; the tick below them is the median."
	if slices.ContainsFunc(steps, func(step profile.Step) bool { return len(step.TooFew) > 0 }) {
		note += " * " + tooFewNote
	}
	m.add(`<p class="soft small">%s</p>`, note)
}
