package report

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/preheat-mcp/preheat/internal/inspect/stats"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// sampleStats reads back a record of a busy server, an unused one and one that never came up.
func sampleStats(t *testing.T) stats.Report {
	now := time.Now()
	busy := usage.Span{
		Time: now, Server: "github", Sessions: 40, SessionsStarted: 40, SessionsUsed: 12, SessionsLacking: 1, Crashes: 2, Overdue: 1,
		BootHidden: 50 * time.Second, MemoryBytes: 60 << 20,
		Changes: []usage.Change{{Time: now, Added: []string{"search_code"}, Removed: []string{awkward}}},
	}
	for i := range 1000 {
		busy.AddCall(usage.Call{Tool: "get_issue", Took: time.Duration(100+i%90) * time.Millisecond, ResultBytes: 2048})
	}
	for i := range 29 {
		busy.Starts.Add(time.Duration(1200+20*i) * time.Millisecond)
		busy.AddCall(usage.Call{Tool: awkward, Took: time.Second, Held: 100 * time.Millisecond, Outcome: usage.Outcome(i % 2)})
	}
	unused := usage.Span{Time: now, Server: awkward, Sessions: 40, SessionsStarted: 10, MemoryBytes: 80 << 20}
	unused.Starts.Add(500 * time.Millisecond)
	dead := usage.Span{Time: now, Server: "db", Sessions: 3, SessionsStarted: 3, SessionsLacking: 3, FailedStarts: 6}

	home := state.Dir(t.TempDir())
	for _, span := range []usage.Span{busy, unused, dead} {
		testkit.Equal(t, "storing a span", usage.Append(home, span), nil)
	}
	tools := []jsonrpc.Value{jsonrpc.Value(`{"name":"get_issue"}`), jsonrpc.Value(`{"name":"search_code"}`)}
	_, err := usage.StoreList(home, server.Spec{Name: "github"}, "", usage.ListOf(tools, strings.Clone))
	testkit.Equal(t, "storing a list", err, nil)
	report, err := stats.Read(home, "", now.Add(-time.Hour))
	testkit.Equal(t, "reading", err, nil)
	return report
}

// fitting checks that no line of a page is too wide, and returns the page with its spaces evened out.
func fitting(t *testing.T, page string, width int) string {
	t.Helper()
	for line := range strings.SplitSeq(page, "\n") {
		if utf8.RuneCountInString(line) > width {
			t.Errorf("wider than %d columns: %s", width, line)
		}
	}
	return strings.Join(strings.Fields(page), " ")
}

func TestStatsAnswerEachQuestion(t *testing.T) {
	var page strings.Builder
	Stats(&page, sampleStats(t), false, 0, time.Now())
	testkit.Has(t, fitting(t, page.String(), 80),
		"github 12 of 40 1.5 s 1,029 14 1 of 2 ~10",
		"github/get_issue 1,000 0 144 ms 189 ms 2 KiB",
		"db: missing from the first tool list in 3 of 3 sessions; 6 failed starts",
		"failed 2 times while running; 1 overdue call", "failed in 14 of 29 calls",
		"github gained search_code; lost",
		"had the server in 79 of 83 cases", "47.1 s of waiting", "30 times, which saved 60 MiB")
}
