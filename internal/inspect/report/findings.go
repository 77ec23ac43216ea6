package report

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/fatih/color"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/inspect/doctor"
	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/text"
)

const longestName = 24

// Findings prints what doctor found: a line for a server that works, and the cause and the fix
// for one that does not. Lines are wrapped at width, unless that is zero.
func Findings(w io.Writer, r doctor.Report, width int) {
	if r.Coverage != nil {
		defer Coverage(w, *r.Coverage, width)
	}
	for _, f := range r.General {
		hang(w, width, verdict(f.Severity)+"  ", 6, f.Summary)
		hang(w, width, "      ", 6, "fix: "+f.Fix, color.FgCyan)
		fmt.Fprintln(w)
	}
	if len(r.Servers) == 0 {
		hang(w, width, "", 0, "No servers were found. Name a config file with -c, or include the project's with --project.")
		return
	}
	var names int
	for _, s := range r.Servers {
		names = max(names, utf8.RuneCountInString(fit(s.Name, longestName)))
	}
	for _, servers := range groupBy(r.Servers, func(s doctor.Server) string { return s.File }) {
		if first := servers[0]; first.File != "" {
			fmt.Fprintf(w, "%s  %s\n", paint(first.ClientName, color.Bold), config.Abbreviate(first.File))
		}
		for _, s := range servers {
			printServer(w, s, names, width)
		}
		fmt.Fprintln(w)
	}
	printTally(w, r)
}

func verdict(s doctor.Severity) string {
	switch s {
	case doctor.Error:
		return paint("fail", color.FgRed, color.Bold)
	case doctor.Warning:
		return paint("warn", color.FgYellow, color.Bold)
	}
	return paint("ok  ", color.FgGreen)
}

func printServer(w io.Writer, s doctor.Server, names, width int) {
	indent := names + len("  fail    ")
	mark := verdict(s.Worst())
	if s.ReadyMS == 0 && s.Worst() == doctor.Info {
		mark = paint("skip", color.Faint)
	}
	lead := fmt.Sprintf("  %s  %-*s  ", mark, names, fit(s.Name, longestName))
	line := func(s string, style ...color.Attribute) {
		hang(w, width, lead, indent, s, style...)
		lead = strings.Repeat(" ", indent)
	}
	if s.ReadyMS > 0 && s.Worst() == doctor.Info {
		line(fmt.Sprintf("ready in %s, %s", text.Duration(profile.Duration(s.ReadyMS)), text.Count(s.Tools, "tool")))
	}
	for _, f := range s.Findings {
		switch {
		case f.Code == doctor.NotWrapped: // the coverage says it once for all
		case f.Severity == doctor.Info:
			line(fmt.Sprintf("note: %s [%s]", f.Message, f.Code), color.Faint)
		default:
			line(fmt.Sprintf("%s [%s]", f.Summary, f.Code))
			for _, evidence := range f.Evidence {
				line(evidence, color.Faint)
			}
			line("fix: "+f.Fix, color.FgCyan)
		}
	}
}

func printTally(w io.Writer, r doctor.Report) {
	var ok, skipped, warnings, failed int
	for _, s := range r.Servers {
		switch {
		case s.Worst() == doctor.Error:
			failed++
		case s.Worst() == doctor.Warning:
			warnings++
		case s.ReadyMS == 0:
			skipped++
		default:
			ok++
		}
	}
	fmt.Fprintf(w, "%s: %d ok, %s, %d failed", text.Count(len(r.Servers), "server"), ok, text.Count(warnings, "warning"), failed)
	if skipped > 0 {
		fmt.Fprintf(w, ", %d skipped", skipped)
	}
	if r.Interrupted {
		fmt.Fprint(w, " (interrupted)")
	}
	fmt.Fprintln(w)
}

// hang prints s behind lead, which is indent columns wide, and wraps it at spaces to stay within width.
func hang(w io.Writer, width int, lead string, indent int, s string, style ...color.Attribute) {
	for _, line := range text.Wrap(s, width-indent-2) {
		if len(style) > 0 {
			line = paint(line, style...)
		}
		fmt.Fprintln(w, lead+line)
		lead = strings.Repeat(" ", indent+2)
	}
}
