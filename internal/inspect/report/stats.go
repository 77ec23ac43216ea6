package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"

	"github.com/preheat-mcp/preheat/internal/inspect/stats"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// These keep the report on all servers to a screen. That on one server shows everything.
const (
	toolsShown   = 6
	changesShown = 3
)

const tokensNote = "Tokens estimate how much of the model's context the tool list takes up."

// Stats prints the record of usage. With detailed it leaves nothing out. A width of zero means 80 columns.
func Stats(w io.Writer, r stats.Report, detailed bool, width int, now time.Time) {
	width = cmp.Or(width, usualWidth)
	since := moment(r.Since, now)
	if now.Sub(r.Since) > 48*time.Hour {
		since = r.Since.In(now.Location()).Format("2 January 2006")
	}
	fmt.Fprintln(w, paint("Servers since "+since, color.Bold))
	printServerUse(w, r.Servers, width)
	printToolUse(w, r.Servers, detailed, width)
	if detailed {
		for _, s := range r.Servers {
			printSection(w, width, "Not called", []string{usage.FewNames(s.UnusedTools, len(s.UnusedTools))})
		}
	}
	var failures []string
	for _, s := range r.Servers {
		if found := failuresOf(s); found != nil {
			failures = append(failures, s.Server+": "+strings.Join(found, "; "))
		}
	}
	printSection(w, width, "What went wrong", failures)
	printSection(w, width, "Changes of tools", changesOf(r.Servers, detailed, now))
	printSection(w, width, "What preheat did for you", []string{firstLists(r), savings(r.Saved)})
	fmt.Fprintln(w)
	printWrapped(w, width, "", tokensNote, color.Faint)
	if !detailed {
		printWrapped(w, width, "", "For every tool of a server, run: preheat stats NAME", color.Faint)
	}
}

func printSection(w io.Writer, width int, title string, lines []string) {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	if len(lines) > 0 {
		printTitle(w, title)
	}
	for _, line := range lines {
		printWrapped(w, width, "  ", line)
	}
}

func printServerUse(w io.Writer, servers []stats.Server, width int) {
	t := table{columns: []column{
		{"SERVER", elastic}, {"SESSIONS USED", right}, {"START", right}, {"CALLS", right},
		{"ERRORS", right}, {"TOOLS USED", right}, {"TOKENS", right},
	}}
	for _, s := range servers {
		t.add(s.Server, sessionsUsed(s), timeOrNothing(s.Start.P50), number(s.Calls), number(s.Errors), toolsUsed(s), tokens(s.CatalogueTokens))
	}
	t.print(w, width)
}

func sessionsUsed(s stats.Server) string { return number(s.SessionsUsed) + " of " + number(s.Sessions) }

func toolsUsed(s stats.Server) string {
	if s.ToolsListed == 0 {
		return ""
	}
	return number(s.ToolsListed-len(s.UnusedTools)) + " of " + number(s.ToolsListed)
}

// tokens rounds an estimate to two digits, so that it does not pass for a count.
func tokens(n int) string {
	if n == 0 {
		return ""
	}
	unit := 1
	for n/unit >= 100 {
		unit *= 10
	}
	return "~" + number((n+unit/2)/unit*unit)
}

func printToolUse(w io.Writer, servers []stats.Server, detailed bool, width int) {
	var tools []stats.Tool
	for _, s := range servers {
		for _, tool := range s.Tools {
			if !detailed {
				tool.Tool = s.Server + "/" + tool.Tool
			}
			tools = append(tools, tool)
		}
	}
	if len(tools) == 0 {
		return
	}
	slices.SortStableFunc(tools, func(a, b stats.Tool) int { return cmp.Compare(b.Calls, a.Calls) })
	title := "Tools"
	if !detailed && len(tools) > toolsShown {
		title = fmt.Sprintf("The %d most called of %d tools", toolsShown, len(tools))
		tools = tools[:toolsShown]
	}
	t := table{columns: []column{
		{"TOOL", elastic}, {"CALLS", right}, {"ERRORS", right}, {"MEDIAN", right}, {"SLOWEST", right}, {"MEAN RESULT", right},
	}}
	for _, tool := range tools {
		t.add(tool.Tool, number(tool.Calls), number(tool.Errors), timeOrNothing(tool.Time.P50), timeOrNothing(tool.Time.Max), meanResult(tool))
	}
	printTitle(w, title)
	t.print(w, width)
}

func meanResult(tool stats.Tool) string {
	return sizeOrNothing(tool.ResultBytes / int64(max(tool.Calls, 1)))
}

// failuresOf words what went wrong with a server.
func failuresOf(s stats.Server) (found []string) {
	if s.SessionsLacking > 0 {
		found = append(found, fmt.Sprintf("missing from the first tool list in %d of %s", s.SessionsLacking, text.Count(s.Sessions, "session")))
	}
	if s.Start.Errors > 0 {
		found = append(found, text.Count(s.Start.Errors, "failed start"))
	}
	if s.Crashes > 0 {
		found = append(found, "failed "+times(s.Crashes)+" while running")
	}
	if s.Overdue > 0 {
		found = append(found, text.Count(s.Overdue, "overdue call"))
	}
	if s.Errors > 0 {
		worst := slices.MaxFunc(s.Tools, func(a, b stats.Tool) int { return cmp.Compare(a.Errors, b.Errors) })
		found = append(found, fmt.Sprintf("%s failed in %d of %s", worst.Tool, worst.Errors, text.Count(worst.Calls, "call")))
	}
	return found
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return number(n) + " times"
}

// changesOf words the changes of tools, newest first.
func changesOf(servers []stats.Server, detailed bool, now time.Time) (lines []string) {
	type serverChange struct {
		server string
		usage.Change
	}
	var changes []serverChange
	for _, s := range servers {
		for _, change := range s.Changes {
			changes = append(changes, serverChange{s.Server, change})
		}
	}
	slices.SortStableFunc(changes, func(a, b serverChange) int { return b.Time.Compare(a.Time) })
	for i, change := range changes {
		if i == changesShown && !detailed {
			return append(lines, fmt.Sprintf("and %d earlier", len(changes)-i))
		}
		lines = append(lines, fmt.Sprintf("%s: %s %s", moment(change.Time, now), change.server, change.Change))
	}
	return lines
}

// firstLists words how often a client had a server's tools from the start.
func firstLists(r stats.Report) string {
	listed, all := listedInTime(r)
	if all == 0 {
		return ""
	}
	cases := number(all) + " cases"
	if all == 1 {
		cases = "1 case"
	}
	return fmt.Sprintf("A session's first tool list had the server in %s of %s.", number(listed), cases)
}

func listedInTime(r stats.Report) (listed, all int) {
	for _, s := range r.Servers {
		listed += max(s.Sessions-s.SessionsLacking, 0)
		all += s.Sessions
	}
	return listed, all
}

func savings(saved stats.Saved) string {
	var sentences []string
	if saved.WaitMS > 0 {
		sentences = append(sentences, "It spared you "+wording(saved.WaitMS)+" of waiting for servers to start.")
	}
	if saved.MemoryBytes > 0 {
		sentences = append(sentences, fmt.Sprintf("A server needed no process of its own %s, which saved %s in an average session.",
			times(saved.Processes), text.Bytes(saved.MemoryBytes)))
	}
	return strings.Join(sentences, " ")
}

// moment words a time for someone who knows today's date.
func moment(t, now time.Time) string {
	t = t.In(now.Location())
	if t.Format(time.DateOnly) == now.Format(time.DateOnly) {
		return t.Format("today 15:04:05")
	}
	return t.Format("2 Jan 15:04:05")
}
