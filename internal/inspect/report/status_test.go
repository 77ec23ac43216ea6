package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestParallelSessionsShareARowUnlessTheyDiffer(t *testing.T) {
	var status Status
	for i := range 5 {
		for k, name := range []string{"github", strings.Repeat("long-name", 12)} {
			row := journal.Row{
				Server: name, State: server.Ready, Client: "codex-mcp-client", Folder: fmt.Sprint("/work/tree", i), Session: fmt.Sprint(i, k),
				ReadyMS: float64(100 * (i + 1)), Calls: 1000, PID: 1 + 2*i + k, Auto: journal.Choice{Start: server.Fresh, Reason: "it is in use"},
			}
			status.Servers = append(status.Servers, RunningServer{row, 10 << 20})
		}
	}
	status.Servers[0].InFlight = []journal.InFlight{{Tool: "quick", ForMS: 20}, {Tool: "search", ForMS: 45_000, Overdue: true}}
	status.Servers[2].State = server.NeedsLogin
	status.Servers[2].Cause = "see \x1b[2J/" + strings.Repeat("path/", 40)
	now := time.Now()
	failure := journal.Failure{Server: "db", Folder: "/work/tree0", Client: "claude-code", Time: now, Recovered: now.Add(time.Second), Cause: "exited"}
	status.Failures = []journal.Failure{failure, failure, {Server: "mail", State: server.Restarting, Time: now}}

	var grouped, separate strings.Builder
	status.Print(&grouped, false, 0, now)
	page := fitting(t, grouped.String(), 80)
	testkit.Has(t, page, "ready github 3 sessions 500 ms 0 3,000 30 MiB", "5 sessions 500 ms 0 5,000 50 MiB",
		"overdue github tree0", "search has been in flight for 45 s, and is overdue quick has been", "needs-login github tree1",
		"10 servers: 1 overdue, 8 ready, 1 needs-login; 100 MiB in all", "fresh for github, long-name", "after 1 s 2 exited", "failed mail")
	testkit.Lacks(t, page, "\x1b")

	status.Print(&separate, true, 120, now)
	testkit.Equal(t, "rows of their own", strings.Count(fitting(t, separate.String(), 120), " 1,000 10 MiB"), 10)
}
