// Package report shows measurements to a person: as text for a terminal, and as a page.
//
// Start with [Comparison]. Text fits 80 columns and reads the same without colour, and
// whatever a user or a server wrote stays text.
package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/fatih/color"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/text"
)

// The marks of a timeline.
const (
	markMissing = "█"
	markListed  = "░"
	markReady   = "·"
)

const (
	labelWidth = 14
	barWidth   = 46
	mostDots   = 5 // more servers than this are counted, not drawn
)

// Comparison prints a comparison of start-up strategies. It ends with the landmarks, since
// the end is what stays on the screen.
func Comparison(w io.Writer, r demo.Report) {
	fmt.Fprintf(w, "%s, started in %s. Times are in ms, and are medians of %s.\n",
		text.Count(len(r.Servers), "MCP server"), text.Count(len(r.Strategies), "way"), text.Count(r.Rounds, "run"))
	for _, skip := range r.Skipped {
		fmt.Fprintf(w, "Left out: %s: %s\n", text.Line(skip.Server), text.Line(skip.Cause))
	}
	printTimelines(w, r)
	printCoverage(w, r)
	printGate(w, r.Gate)
	printLandmarks(w, r)
	printVerdict(w, r)
}

func paint(s string, style ...color.Attribute) string {
	if s == "" {
		return ""
	}
	return color.New(style...).Sprint(s)
}

// printHeading starts a section, with the titles of its columns ending at the given one.
func printHeading(w io.Writer, title string, end int, columns string) {
	fmt.Fprintf(w, "\n%s%s\n", paint(title, color.Bold), paint(fmt.Sprintf("%*s", end-len(title), columns), color.Faint))
}

func explain(s demo.Strategy) string {
	switch s {
	case demo.Blocking:
		return "one after another, before the prompt appears"
	case demo.NonBlocking:
		return "side by side while you type, as most agents do"
	case demo.Preheat:
		return "side by side, each through `preheat run`"
	}
	return "through `preheat run --start spare`, started ahead of time"
}

func printTimelines(w io.Writer, r demo.Report) {
	var end float64
	for _, result := range r.Strategies {
		end = max(end, result.ReadyMS, result.ToolsMS)
	}
	fmt.Fprintf(w, "\n%s   %s tools missing   %s listed, still booting   %s ready\n", paint("Where the wait went", color.Bold),
		paint(markMissing, color.FgRed), paint(markListed, color.FgYellow), paint(markReady, color.FgGreen))
	last := " " + milliseconds(end) + " ms"
	scale := "0 " + strings.Repeat("─", barWidth-2-len(last)) + last
	fmt.Fprintln(w, paint(fmt.Sprintf("%*s%s%8s%8s", labelWidth+3, "", scale, "listed", "ready"), color.Faint))
	for _, strategy := range demo.Strategies() {
		fmt.Fprintf(w, "%s: %s\n", strategy.Title(), paint(explain(strategy), color.Faint))
		for _, lane := range r.Strategies[strategy].Timeline {
			fmt.Fprintf(w, "  %-*s %s%8s%8s\n", labelWidth, fit(lane.Server, labelWidth), laneBar(lane, end),
				milliseconds(lane.ListedMS), milliseconds(lane.ReadyMS))
		}
	}
}

// laneBar draws a lane on a scale that ends at end.
func laneBar(lane demo.Lane, end float64) string {
	column := func(ms float64) int { return min(int(math.Round(ms/max(end, 1)*barWidth)), barWidth) }
	spawned := min(column(lane.SpawnMS), barWidth-1)
	listed := max(column(lane.ListedMS), spawned)
	ready := max(column(lane.ReadyMS), listed)
	return strings.Repeat(" ", spawned) +
		paint(strings.Repeat(markMissing, listed-spawned), color.FgRed) +
		paint(strings.Repeat(markListed, ready-listed), color.FgYellow) +
		paint(strings.Repeat(markReady, barWidth-ready), color.FgGreen)
}

func printCoverage(w io.Writer, r demo.Report) {
	var moments string
	for _, c := range r.Strategies[demo.Preheat].Coverage {
		moments += fmt.Sprintf("%8s", milliseconds(c.AtMS))
	}
	printHeading(w, "Servers in a prompt sent at", 79, moments)
	for _, strategy := range demo.Strategies() {
		fmt.Fprintf(w, "  %-*s", 77-len(moments), strategy.Title())
		for _, c := range r.Strategies[strategy].Coverage {
			fmt.Fprint(w, coverageCell(c.Servers, len(r.Servers)))
		}
		fmt.Fprintln(w)
	}
}

func coverageCell(seen, servers int) string {
	cell := fmt.Sprintf("%d/%d", seen, servers)
	style := color.FgRed
	if servers <= mostDots {
		cell = strings.Repeat("●", seen) + strings.Repeat("○", servers-seen)
	}
	if seen == servers {
		style = color.FgGreen
	}
	return paint(fmt.Sprintf("%8s", cell), style)
}

func printGate(w io.Writer, gates []demo.Gate) {
	if len(gates) == 0 {
		return
	}
	printHeading(w, "`preheat wait --need`", 61, fmt.Sprintf("%9s%9s  %s", "deadline", "waited", "missing"))
	for _, gate := range gates {
		deadline := "-"
		var missing []string
		if gate.DeadlineMS > 0 {
			deadline = milliseconds(gate.DeadlineMS)
		}
		for _, m := range gate.Missing {
			missing = append(missing, m.Server)
		}
		fmt.Fprintf(w, "  %-32s%9s%9s  %s\n", fit(strings.Join(gate.Need, ", "), 32), deadline, milliseconds(gate.WaitedMS),
			cmp.Or(paint(fit(strings.Join(missing, ", "), 25), color.FgRed), "-"))
	}
}

func printLandmarks(w io.Writer, r demo.Report) {
	const label = 37
	width := func(s demo.Strategy) int { return max(len(s.Title()), 7) + 2 }
	var titles string
	for _, strategy := range demo.Strategies() {
		titles += fmt.Sprintf("%*s", width(strategy), strategy.Title())
	}
	printHeading(w, "Time until", label+len(titles), titles)
	row := func(meaning string, figure func(demo.Result) float64, style ...color.Attribute) {
		fmt.Fprintf(w, "  %-*s", label-2, meaning)
		for _, strategy := range demo.Strategies() {
			fmt.Fprint(w, paint(fmt.Sprintf("%*s", width(strategy), milliseconds(figure(r.Strategies[strategy]))), style...))
		}
		fmt.Fprintln(w)
	}
	row("you can send a prompt", func(r demo.Result) float64 { return r.PromptMS }, color.Reset)
	row("every tool is listed", func(r demo.Result) float64 { return r.ToolsMS }, color.Bold)
	row("every server is up", func(r demo.Result) float64 { return r.ReadyMS }, color.Reset)
	if r.Call != "" {
		row("a call sent at once returns", func(r demo.Result) float64 { return r.FirstMS }, color.Reset)
		row(fmt.Sprintf("a call sent after %g s returns", r.ThinkMS/1000), func(r demo.Result) float64 { return r.ThoughtMS }, color.Reset)
	}
}

// printVerdict says in words what the table shows, also where that is no gain.
func printVerdict(w io.Writer, r demo.Report) {
	usual := r.Strategies[demo.NonBlocking]
	ours := r.Strategies[demo.Preheat]
	fmt.Fprintf(w, "\nThrough preheat, every tool is listed %s without it.\n", sooner(ours.ToolsMS, usual.ToolsMS))
	if r.Call != "" {
		fmt.Fprintf(w, "A call sent at once returns %s without it.\n", sooner(ours.FirstMS, usual.FirstMS))
		fmt.Fprintf(w, "With --start spare, that call returns %s without preheat.\n", sooner(r.Strategies[demo.Spare].FirstMS, usual.FirstMS))
	}
	if ours.MemoryBytes > 0 && usual.MemoryBytes > 0 {
		fmt.Fprintf(w, "The session holds %s of memory through preheat, and %.0f MiB without it.\n",
			paint(fmt.Sprintf("%.0f MiB", mebibytes(ours.MemoryBytes)), color.Bold), mebibytes(usual.MemoryBytes))
	}
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

func sooner(ours, theirs float64) string {
	switch {
	case ours >= 0.98*theirs: // runs differ by more than that
		return "no sooner than"
	case theirs < 2*ours || ours == 0:
		return paint(milliseconds(theirs-ours)+" ms sooner", color.Bold) + " than"
	}
	return paint(fmt.Sprintf("%.0f times sooner", math.Floor(theirs/ours)), color.Bold) + " than"
}

// milliseconds words a time without its unit: "3.4", "46", "2,907".
func milliseconds(ms float64) string {
	if ms < 9.95 {
		return strconv.FormatFloat(ms, 'f', 1, 64)
	}
	digits := strconv.FormatFloat(ms, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// fit makes foreign text safe, and at most width characters long.
func fit(s string, width int) string {
	runes := []rune(text.Line(s))
	if len(runes) > width {
		runes = append(runes[:width-1], '…')
	}
	return string(runes)
}
