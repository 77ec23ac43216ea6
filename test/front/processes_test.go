//go:build unix

package front

import (
	"net/http"
	"slices"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func running(record testkit.Record) []int {
	return slices.DeleteFunc(record.Starts(), func(pid int) bool { return !testkit.Alive(pid) })
}

func TestLegacyServersRunOnceForOneClient(t *testing.T) {
	t.Parallel()
	record := testkit.NewRecord(t)
	f := start(t, testkit.Commands{
		"db":  testkit.Mock(t, "db", "--record", record.Path),
		"new": testkit.Mock(t, "new", "--era", "both", "--record", record.Path),
	})
	session := connect(t, f.URL, "")
	own := []int{pidOf(t, session, "db__db_query"), pidOf(t, session, "new__new_query")}
	slices.Sort(own)
	testkit.Eventually(t, "only the client's own processes run", func() bool {
		return slices.Equal(slices.Sorted(slices.Values(running(record))), own)
	})

	starts := len(record.Starts())
	status, body := get(t, f, "/readyz", "")
	pidOf(t, connect(t, f.URL, ""), "db__db_query") // This client probes for the modern era first.
	if status != http.StatusOK || len(running(record)) > 2*len(own) || len(record.Starts()) > starts+len(own) {
		t.Errorf("/readyz says %d %s, and with a second client there were %d more starts", status, body, len(record.Starts())-starts)
	}
}

func TestEachSessionFindsASpare(t *testing.T) {
	t.Parallel()
	home := testkit.Home(t)
	t.Cleanup(func() { testkit.Run(t, home, "stop") })
	record := testkit.NewRecord(t)
	config := testkit.Commands{"db": testkit.Mock(t, "db", "--record", record.Path)}.File(t)
	f := testkit.StartFront(t, testkit.Command(t, home, "serve", "--no-auth", "--start", "spare", "-c", config))
	get(t, f, "/readyz", "")
	pool := record.Starts()
	taken := []int{pidOf(t, connect(t, f.URL, mcp.LatestLegacy), "db__db_query")}
	for range 3 {
		var unused []int
		testkit.Eventually(t, "a spare runs beside the open sessions", func() bool {
			unused = slices.DeleteFunc(running(record), func(pid int) bool { return slices.Contains(taken, pid) || slices.Contains(pool, pid) })
			return len(unused) > 0
		})
		pid := pidOf(t, connect(t, f.URL, mcp.LatestLegacy), "db__db_query")
		if !slices.Equal(unused, []int{pid}) {
			t.Fatalf("the session got process %d, while %v waited", pid, unused)
		}
		taken = append(taken, pid)
	}
}
