package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/fatih/color"

	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/text"
)

const tooFewNote = "Too few samples were taken for this percentile."

// Profile prints the recommended timeouts, and then each server's boundaries and advice. Sentences are wrapped at width, unless that is zero.
func Profile(w io.Writer, r profile.Report, width int) {
	printRecommended(w, r, cmp.Or(width, usualWidth))
	var tooFew bool
	for _, s := range r.Servers {
		hang(w, width, paint(s.Name, color.Bold)+"  ", 2, strings.Join(facts(s), ", "))
		if info := serverInfo(s); info != "" {
			hang(w, width, "  ", 2, "serverInfo "+info, color.Faint)
		}
		measured := measuredSteps(s)
		printSteps(w, measured)
		for _, step := range measured {
			tooFew = tooFew || len(step.TooFew) > 0
			fmt.Fprintf(w, "  %-8s ceiling %s  %s\n", step.Name, paint(fmt.Sprintf("%-7s", text.Duration(step.Ceiling())), color.Bold),
				paint(profile.Arithmetic(step.Max), color.Faint))
		}
		for _, line := range troubles(s) {
			hang(w, width, "  ", 2, line, color.FgRed)
		}
		for _, line := range s.LastOutput {
			hang(w, width, "  ", 2, line, color.Faint)
		}
		for _, line := range s.Advice {
			hang(w, width, "  ", 2, line)
		}
		fmt.Fprintln(w)
	}
	if tooFew {
		hang(w, width, "", 0, "* "+tooFewNote, color.Faint)
	}
	hang(w, width, "", 0, "A step's ceiling is the timeout that it needs: three times the slowest time seen, and at least 5 s.", color.Faint)
	for _, line := range r.Advice {
		hang(w, width, "", 0, line)
	}
	if r.Interrupted {
		fmt.Fprintln(w, "Interrupted: these are the samples taken so far.")
	}
}

func printRecommended(w io.Writer, r profile.Report, width int) {
	t := table{columns: []column{
		{"SERVER", elastic}, {"READY IN", right}, {"START TIMEOUT", right}, {"CALL TIMEOUT", right}, {"START MODE", right}, {"FAILURES", right},
	}}
	for _, s := range r.Servers {
		t.add(s.Name, timeOrNothing(s.ReadyMS), ceiling(s.Recommended.StartupMS), ceiling(s.Recommended.CallMS), string(s.Recommended.Start), number(failureCount(s)))
	}
	t.print(w, width)
	fmt.Fprintln(w)
}

func ceiling(ms *int64) string {
	if ms == nil {
		return ""
	}
	return wording(float64(*ms))
}

// failureCount is at least 1 for a server that could not even be tried.
func failureCount(s *profile.Server) (failures int) {
	for _, step := range s.Steps() {
		failures += step.Failures()
	}
	if s.Failure != "" {
		return max(failures, 1)
	}
	return failures
}

func printSteps(w io.Writer, steps []profile.Step) {
	if len(steps) > 0 {
		fmt.Fprintln(w, paint(fmt.Sprintf("  %-8s%7s%9s %9s %9s %9s %9s%9s", "ms", "n", "p50", "p95", "p99", "p99.9", "max", "max/p50"), color.Faint))
	}
	for _, step := range steps {
		fmt.Fprintf(w, "  %-8s%7d", step.Name, step.N)
		for _, p := range step.Percentiles() {
			if cell := fmt.Sprintf("%9s", precise(p.MS)); p.TooFew {
				fmt.Fprint(w, paint(cell+"*", color.Faint))
			} else {
				fmt.Fprint(w, cell+" ")
			}
		}
		fmt.Fprintf(w, "%9s%9.1f\n", precise(step.Max), step.MaxOverP50)
	}
}

// precise is [milliseconds] for times that may be far below one.
func precise(ms float64) string {
	if ms < 0.9995 {
		return strconv.FormatFloat(ms, 'f', 3, 64)
	}
	return milliseconds(ms)
}

func wording(ms float64) string { return text.Duration(profile.Duration(ms)) }

// facts describes a server beyond its boundaries.
func facts(s *profile.Server) (list []string) {
	if s.List.N > 0 {
		list = append(list, fmt.Sprintf("%s in %s", text.Count(s.Tools, "tool"), text.Bytes(int64(s.CatalogueBytes))))
	}
	if s.MemoryBytes > 0 {
		list = append(list, text.Bytes(s.MemoryBytes)+" of memory")
	}
	if s.FirstStartMS > 0 {
		list = append(list, "first start "+wording(s.FirstStartMS))
	}
	if s.LaterStartMS > 0 {
		list = append(list, "later ones "+wording(s.LaterStartMS))
	}
	if list == nil {
		return []string{"no samples"}
	}
	return list
}

func serverInfo(s *profile.Server) string { return text.Clip(text.Line(string(s.ServerInfo)), 300) }

// troubles words the attempts that gave no sample.
func troubles(s *profile.Server) (lines []string) {
	for _, step := range s.Steps() {
		if step.Failures() > 0 {
			lines = append(lines, fmt.Sprintf("%s failed %d of %s: %s, %s, %s", step.Name, step.Failures(), text.Count(step.N+step.Failures(), "time"),
				text.Count(step.Exits, "exit"), text.Count(step.Hangs, "hang"), text.Count(step.Errors, "error")))
		}
	}
	if s.Failure != "" {
		lines = append(lines, s.Failure)
	}
	return lines
}
