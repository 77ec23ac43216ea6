package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/fatih/color"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
)

// maxFailuresShown keeps the report to a screen. The JSON has them all.
const maxFailuresShown = 10

// recovered stands for the state in a failure that a restart mended.
const recovered server.State = "recovered"

func (r statusReport) text(now time.Time) string {
	page := "No servers are running through preheat.\n"
	if len(r.Servers) > 0 {
		page = serverTable(r.Servers) + "\n" + serverSummary(r.Servers)
	}
	if len(r.Failures) > 0 {
		page += "\nFailures in ended sessions\n" + failureTable(r.Failures, now)
	}
	return page
}

func serverTable(servers []runningServer) string {
	var rows []statusRow
	for _, s := range servers {
		readyIn, memory, cause := "", "", s.Cause
		if s.ReadyMS > 0 {
			readyIn = text.Duration(time.Duration(s.ReadyMS * float64(time.Millisecond)))
		}
		if s.MemoryBytes > 0 {
			memory = text.Bytes(s.MemoryBytes)
		}
		if cause != "" && !s.State.Unwell() {
			cause = "earlier: " + cause
		}
		rows = append(rows, statusRow{s.Server, s.State, cause, []string{
			clientOf(s.Row), shortFolder(s.Folder), readyIn, fmt.Sprint(s.Restarts), fmt.Sprint(s.Calls), memory,
		}})
	}
	return statusTable("CLIENT\tFOLDER\tREADY IN\tRESTARTS\tCALLS\tMEMORY", rows)
}

func clientOf(row journal.Row) string {
	switch {
	case !row.Kept:
		return row.Client
	case row.Sessions == 0:
		return fmt.Sprintf("kept, %s", row.Start)
	}
	return fmt.Sprintf("kept, %s, %s", row.Start, text.Count(row.Sessions, "session"))
}

func serverSummary(servers []runningServer) string {
	var states []server.State
	counts, memory := map[server.State]int{}, map[int]int64{}
	for _, s := range servers {
		if counts[s.State]++; counts[s.State] == 1 {
			states = append(states, s.State)
		}
		memory[s.PID] = s.MemoryBytes
	}
	var parts []string
	for _, state := range states {
		parts = append(parts, fmt.Sprintf("%d %s", counts[state], text.Line(string(state))))
	}
	summary := text.Count(len(servers), "server") + ": " + strings.Join(parts, ", ")
	var total int64
	for _, bytes := range memory {
		total += bytes
	}
	if total > 0 {
		summary += "; " + text.Bytes(total) + " in all"
	}
	if i := slices.IndexFunc(servers, func(s runningServer) bool { return s.State.Unwell() }); i >= 0 {
		summary += "\nFor more: preheat logs " + text.Word(text.Line(servers[i].Server))
	}
	return summary + "\n"
}

// failureTable gives one row to each server's failures in one folder, so that a server that
// failed all night does not hide one that failed once.
func failureTable(failures []journal.Failure, now time.Time) string {
	type place struct {
		server, folder string
		lost           bool // a later recovery must not hide a session that went without
	}
	var places []place
	byPlace := map[place][]journal.Failure{}
	for _, f := range failures {
		p := place{f.Server, f.Folder, f.Recovered.IsZero()}
		if byPlace[p] = append(byPlace[p], f); len(byPlace[p]) == 1 {
			places = append(places, p)
		}
	}
	var rows []statusRow
	for _, p := range places[:min(len(places), maxFailuresShown)] {
		all := byPlace[p]
		last, times := all[0], "once"
		if len(all) > 1 {
			times = fmt.Sprintf("%d since %s", len(all), moment(all[len(all)-1].Time, now))
		}
		state, back := last.State, "never"
		if !last.Recovered.IsZero() {
			state, back = recovered, "after "+text.Duration(last.Recovered.Sub(last.Time))
		}
		rows = append(rows, statusRow{last.Server, state, last.Cause, []string{
			last.Client, shortFolder(last.Folder), moment(last.Time, now), back, times,
		}})
	}
	table := statusTable("CLIENT\tFOLDER\tWHEN\tBACK\tTIMES", rows)
	if hidden := len(places) - len(rows); hidden > 0 {
		table += fmt.Sprintf("and %d more: preheat status --json\n", hidden)
	}
	return table
}

func moment(t, now time.Time) string {
	if t = t.In(now.Location()); t.YearDay() == now.YearDay() {
		return t.Format("today 15:04:05")
	}
	return t.Format("Mon 2 Jan 15:04:05")
}

func shortFolder(folder string) string {
	if user, err := os.UserHomeDir(); err == nil {
		if inside, err := filepath.Rel(user, folder); err == nil && filepath.IsLocal(inside) {
			return filepath.Join("~", inside)
		}
	}
	return folder
}

// A statusRow is a line of cells after the server and its state, with its cause on the next.
type statusRow struct {
	server string
	state  server.State
	cause  string
	cells  []string
}

func statusTable(headings string, rows []statusRow) string {
	var aligned, table strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "STATE\tSERVER\t"+headings)
	for _, row := range rows {
		cells := append([]string{string(row.state), row.server}, row.cells...)
		for i, cell := range cells {
			cells[i] = cmp.Or(text.Line(cell), "-")
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
	// Colour and causes come after the alignment, which they would upset.
	lines := strings.Split(aligned.String(), "\n")
	fmt.Fprintln(&table, color.New(color.Faint).Sprint(lines[0]))
	indent := strings.Index(lines[0], "SERVER")
	for i, row := range rows {
		state, rest, _ := strings.Cut(lines[i+1], " ")
		fmt.Fprintln(&table, stateColor(row.state).Sprint(state), rest)
		if row.cause != "" {
			fmt.Fprintf(&table, "%*s%s\n", indent+2, "", text.Line(row.cause))
		}
	}
	return table.String()
}

func stateColor(state server.State) *color.Color {
	switch {
	case state == server.Ready:
		return color.New(color.FgGreen)
	case state.Unwell():
		return color.New(color.FgRed)
	}
	return color.New(color.FgYellow)
}
