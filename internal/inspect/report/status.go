package report

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"

	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// These keep the status to a screen. The JSON has everything.
const (
	failuresShown = 10
	callsShown    = 3
	foldersShown  = 3
)

// recovered stands for the state in a failure that ended well.
const recovered server.State = "recovered"

// A RunningServer is one server in one session, or one process of the keeper.
type RunningServer struct {
	journal.Row
	MemoryBytes int64 `json:"memory_bytes"` // of the server's process tree; 0 without one
}

// A Status is what is running, what has failed, and which of the configured servers preheat covers.
type Status struct {
	Servers  []RunningServer   `json:"servers"`
	Failures []journal.Failure `json:"failures"` // of ended sessions, newest first
	Coverage coverage.Summary  `json:"coverage"`
}

// Print shows the status. Unless separate is set, sessions in which a server is in the same state share a row.
// A width of zero means 80 columns.
func (s Status) Print(w io.Writer, separate bool, width int, now time.Time) {
	width = cmp.Or(width, usualWidth)
	if len(s.Servers) == 0 {
		fmt.Fprintln(w, "No servers are running through preheat.")
	} else {
		printRunning(w, s.Servers, separate, width)
		printChoices(w, s.Servers, width)
	}
	if len(s.Failures) > 0 {
		printTitle(w, "Failures in ended sessions")
		printFailures(w, s.Failures, width, now)
	}
	Coverage(w, s.Coverage, width)
}

// groupBy returns the items that share a key together, in the order in which the keys first occur.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, seen := index[k]
		if !seen {
			i = len(groups)
			index[k] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// distinct returns what name gives for the items, each once.
func distinct[T any](items []T, name func(T) string) (names []string) {
	for _, group := range groupBy(items, name) {
		names = append(names, name(group[0]))
	}
	return names
}

func (s RunningServer) shownState() server.State {
	if s.HasOverdueCall() && !s.State.Unwell() {
		return journal.Overdue
	}
	return s.State
}

func printRunning(w io.Writer, servers []RunningServer, separate bool, width int) {
	type likeness struct {
		server, session string
		state           server.State
		kept            server.StartMode
	}
	groups := groupBy(servers, func(s RunningServer) likeness {
		like := likeness{server: s.Server, state: s.shownState()}
		if separate {
			like.session = s.Session
		}
		if s.Kept {
			like.kept = s.Start
		}
		return like
	})
	t := table{columns: []column{
		{"STATE", left}, {"SERVER", elastic}, {"USED BY", elastic}, {"START", right}, {"RESTARTS", right}, {"CALLS", right}, {"MEMORY", right},
	}}
	for _, group := range groups {
		t.rows = append(t.rows, runningRow(group))
	}
	t.print(w, width)
	fmt.Fprintln(w)
	printWrapped(w, width, "", tally(servers))
	i := slices.IndexFunc(servers, RunningServer.Unwell)
	if i >= 0 {
		fmt.Fprintln(w, "For more, run: preheat logs "+text.Word(text.Line(servers[i].Server))) // unbroken, so that it can be pasted
	}
}

// runningRow adds up a group's figures. Its start time is the slowest.
func runningRow(group []RunningServer) tableRow {
	var restarts, calls int
	var readyMS float64
	for _, s := range group {
		restarts += s.Restarts
		calls += int(s.Calls)
		readyMS = max(readyMS, s.ReadyMS)
	}
	state := group[0].shownState()
	return tableRow{
		cells: []string{string(state), group[0].Server, usedBy(group), timeOrNothing(readyMS), number(restarts), number(calls), sizeOrNothing(memoryOf(group))},
		style: styleOf(state),
		notes: slices.Concat(causeNotes(group), callNotes(group)),
	}
}

func usedBy(group []RunningServer) string {
	first := group[0]
	if !first.Kept && len(group) == 1 {
		return place(first.Client, first.Folder)
	}
	if !first.Kept {
		return text.Count(len(group), "session")
	}
	sessions := 0
	for _, s := range group {
		sessions += s.Sessions
	}
	if sessions == 0 {
		return fmt.Sprintf("%s, not in use", first.Start)
	}
	return fmt.Sprintf("%s, %s", first.Start, text.Count(sessions, "session"))
}

// place names a session briefly. The last part of its folder is what tells worktrees apart.
func place(client, folder string) string {
	folder = filepath.Base(ShortFolder(folder))
	if client == "" {
		return folder
	}
	return folder + " (" + client + ")"
}

// causeNotes gives each cause in a group, with the folders that it holds for if there are several sessions.
func causeNotes(group []RunningServer) (notes []string) {
	for _, same := range groupBy(group, func(s RunningServer) string { return s.Cause }) {
		note := same[0].Cause
		if note == "" {
			continue
		}
		if len(group) > 1 {
			folders := distinct(same, func(s RunningServer) string { return ShortFolder(s.Folder) })
			note = "in " + usage.FewNames(folders, foldersShown) + ": " + note
		}
		if !same[0].State.Unwell() {
			note = "earlier: " + note
		}
		notes = append(notes, note)
	}
	if len(notes) > foldersShown {
		return append(notes[:foldersShown], "For the other causes, run: preheat status --all")
	}
	return notes
}

// callNotes names the calls that have been in flight the longest, after any that are overdue.
func callNotes(group []RunningServer) (notes []string) {
	type sessionCall struct {
		journal.InFlight
		folder string
	}
	var overdue, others []sessionCall
	for _, s := range group {
		for _, call := range s.InFlight {
			if call.Overdue {
				overdue = append(overdue, sessionCall{call, s.Folder})
			} else {
				others = append(others, sessionCall{call, s.Folder})
			}
		}
	}
	slices.SortStableFunc(others, func(a, b sessionCall) int { return a.Since.Compare(b.Since) })
	calls := slices.Concat(overdue, others)
	for i, call := range calls {
		if i == callsShown {
			return append(notes, fmt.Sprintf("and %d more in flight", len(calls)-i))
		}
		note := fmt.Sprintf("%s has been in flight for %s", call.Tool, wording(call.ForMS))
		if len(group) > 1 {
			note += " in " + ShortFolder(call.folder)
		}
		if call.Overdue {
			note += ", and is overdue"
		}
		notes = append(notes, note)
	}
	return notes
}

// memoryOf counts each process once, since sessions may share one.
func memoryOf(servers []RunningServer) (total int64) {
	for _, same := range groupBy(servers, func(s RunningServer) int { return s.PID }) {
		total += same[0].MemoryBytes
	}
	return total
}

func tally(servers []RunningServer) string {
	var parts []string
	for _, same := range groupBy(servers, RunningServer.shownState) {
		parts = append(parts, fmt.Sprintf("%d %s", len(same), same[0].shownState()))
	}
	line := text.Count(len(servers), "server") + ": " + strings.Join(parts, ", ")
	memory := memoryOf(servers)
	if memory > 0 {
		line += "; " + text.Bytes(memory) + " in all"
	}
	return line
}

// printChoices says what --start auto chose, in one line for the servers that share a reason.
func printChoices(w io.Writer, servers []RunningServer, width int) {
	var lines []string
	for _, same := range groupBy(servers, func(s RunningServer) journal.Choice { return s.Auto }) {
		choice := same[0].Auto
		if choice.Start != "" {
			names := distinct(same, func(s RunningServer) string { return s.Server })
			lines = append(lines, fmt.Sprintf("%s for %s: %s", choice.Start, strings.Join(names, ", "), choice.Reason))
		}
	}
	printSection(w, width, "What --start auto chose", lines)
}

// printFailures gives one row to each server's failures in one folder, so that a server that
// failed all night does not hide one that failed once.
func printFailures(w io.Writer, failures []journal.Failure, width int, now time.Time) {
	type likeness struct {
		server, folder string
		overdue        bool
		lost           bool // a later recovery must not hide a session that went without
	}
	groups := groupBy(failures, func(f journal.Failure) likeness {
		return likeness{f.Server, f.Folder, f.State == journal.Overdue, f.Recovered.IsZero()}
	})
	t := table{columns: []column{{"STATE", left}, {"SERVER", elastic}, {"USED BY", elastic}, {"LAST", left}, {"BACK", left}, {"TIMES", right}}}
	for _, group := range groups[:min(len(groups), failuresShown)] {
		last := group[0]
		state := last.State
		if state == server.Restarting { // its session has ended, so no restart is under way
			state = server.Failed
		}
		back := "never"
		if !last.Recovered.IsZero() {
			state = recovered
			back = "after " + text.Duration(last.Recovered.Sub(last.Time))
		}
		count := strings.TrimSuffix(times(len(group)), " times")
		cells := []string{string(state), last.Server, place(last.Client, last.Folder), moment(last.Time, now), back, count}
		t.rows = append(t.rows, tableRow{cells: cells, style: styleOf(state), notes: []string{last.Cause}})
	}
	t.print(w, width)
	if len(groups) > failuresShown {
		fmt.Fprintf(w, "For the other %d, run: preheat status --json\n", len(groups)-failuresShown)
	}
}

// ShortFolder writes a folder in the user's home with a tilde.
func ShortFolder(folder string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		return folder
	}
	inside, err := filepath.Rel(home, folder)
	if err != nil || !filepath.IsLocal(inside) {
		return folder
	}
	return filepath.Join("~", inside)
}

func styleOf(state server.State) []color.Attribute {
	switch {
	case state == server.Ready:
		return []color.Attribute{color.FgGreen}
	case state.Unwell(), state == journal.Overdue:
		return []color.Attribute{color.FgRed}
	}
	return []color.Attribute{color.FgYellow}
}
