package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/inspect/stats"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/version"
)

// chartedTools and unusedNamed keep a server's section short. Its table has every tool that was called.
const (
	chartedTools = 8
	unusedNamed  = 60
)

// StatsPage returns one HTML file that shows the record of usage. It has no script and loads nothing.
func StatsPage(r stats.Report, now time.Time) []byte {
	m := newPage("MCP servers in use", fmt.Sprintf("Recorded by preheat %s from %s to %s", version.String(), pageTime(r.Since), pageTime(now)))
	m.useTiles(r)
	m.useOverview(r)
	var all []distribution
	for _, s := range r.Servers {
		all = append(all, recordedDistributions(s)...)
	}
	scale := logScaleFor(all)
	for _, s := range r.Servers {
		m.serverUse(s, scale)
	}
	return m.endPage()
}

func (m *markup) useTiles(r stats.Report) {
	var calls, errors int
	for _, s := range r.Servers {
		calls += s.Calls
		errors += s.Errors
	}
	m.add(`<div class="tiles">`)
	m.tile(number(calls), "calls, of which "+number(errors)+" failed")
	listed, all := listedInTime(r)
	if all > 0 {
		m.tile(number(listed)+" of "+number(all), "times the first tool list had the server")
	}
	if r.Saved.WaitMS > 0 {
		m.tile(wording(r.Saved.WaitMS), "of waiting for starts spared")
	}
	if r.Saved.MemoryBytes > 0 {
		m.tile(text.Bytes(r.Saved.MemoryBytes), "of memory saved in an average session")
	}
	m.add(`</div>`)
}

func (m *markup) useOverview(r stats.Report) {
	m.add(`<section><h2>Servers</h2><p class="soft small">%s</p>`, tokensNote)
	m.add(`<div class="wide"><table><thead><tr><th>server<th>sessions used<th>start<th>calls<th>errors<th>tools used<th>tokens<th>memory</thead><tbody>`)
	for _, s := range r.Servers {
		m.add(`<tr><th>%s<td>%s<td>%s<td><b>%s</b><td class="%s">%s<td>%s<td>%s<td>%s`,
			fit(s.Server, 40), sessionsUsed(s), orDash(timeOrNothing(s.Start.P50)), number(s.Calls), errorClass(s.Errors), number(s.Errors),
			orDash(toolsUsed(s)), orDash(tokens(s.CatalogueTokens)), orDash(sizeOrNothing(s.MemoryBytes)))
	}
	m.add(`</tbody></table></div><p class="soft small">%s</p></section>`,
		"In the charts below, bars count the starts and the calls that succeeded, on a logarithmic axis. The tick below them is the median.")
}

func (m *markup) serverUse(s stats.Server, scale logScale) {
	m.add(`<section><h2>%s</h2><p class="soft small">Used in %s of %s. %s</p>`, s.Server, number(s.SessionsUsed), text.Count(s.Sessions, "session"), savings(s.Saved))
	found := failuresOf(s)
	if found != nil {
		m.add(`<p class="trouble">%s</p>`, strings.Join(found, " · "))
	}
	rows := recordedDistributions(s)
	if rows != nil {
		m.chart("How long its starts and calls took", samplesHeight(rows), func() { drawSamples(m, scale, rows) })
	}
	if len(s.Tools) > 0 {
		m.toolUse(s.Tools)
	}
	if len(s.UnusedTools) > 0 {
		m.add(`<h3>Not called</h3><p class="soft small">%s</p>`, usage.FewNames(s.UnusedTools, unusedNamed))
	}
	if len(s.Changes) > 0 {
		m.add(`<h3>Changes of tools</h3>`)
	}
	for _, change := range s.Changes {
		m.add(`<p class="small"><span class="soft">%s:</span> %s</p>`, pageTime(change.Time), change)
	}
	m.add(`</section>`)
}

func (m *markup) toolUse(tools []stats.Tool) {
	m.add(`<div class="wide"><table><thead><tr><th>tool<th>calls<th>errors<th>median<th>p95<th>slowest<th>held in all<th>mean result</thead><tbody>`)
	for _, tool := range tools {
		p95 := timeOrNothing(tool.Time.P95)
		if tool.Time.Percentiles()[1].TooFew {
			p95 = ""
		}
		m.add(`<tr><th>%s<td><b>%s</b><td class="%s">%s<td>%s<td>%s<td>%s<td>%s<td>%s`,
			fit(tool.Tool, 40), number(tool.Calls), errorClass(tool.Errors), number(tool.Errors), orDash(timeOrNothing(tool.Time.P50)), orDash(p95),
			orDash(timeOrNothing(tool.Time.Max)), orDash(timeOrNothing(tool.HeldMS)), orDash(meanResult(tool)))
	}
	m.add(`</tbody></table></div>`)
}

func recordedDistributions(s stats.Server) (rows []distribution) {
	add := func(name string, summary profile.Summary, times usage.Times) {
		if summary.N == 0 {
			return
		}
		row := distribution{name: name, Summary: summary, counts: map[float64]int{}}
		for microseconds, count := range times.Counts {
			row.counts[min(float64(microseconds)/1000, summary.Max)] += count
		}
		rows = append(rows, row)
	}
	add("(start)", s.Start, s.Starts)
	for _, tool := range s.Tools[:min(len(s.Tools), chartedTools)] {
		add(tool.Tool, tool.Time, tool.Times)
	}
	return rows
}

func errorClass(errors int) string {
	if errors > 0 {
		return "trouble"
	}
	return "soft"
}

func orDash(cell string) string { return cmp.Or(cell, "–") }
