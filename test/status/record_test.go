package status

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// These types spell out the JSON that scripts rely on.
type summary struct {
	N, Exits, Errors int
	P50, Max         float64
}

type serverStats struct {
	Server          string
	Sessions        int
	SessionsUsed    int `json:"sessions_used"`
	SessionsLacking int `json:"sessions_lacking"`
	Start           summary
	Tools           []struct {
		Tool          string
		Calls, Errors int
		Time          summary
		HeldMS        float64 `json:"held_ms"`
		ResultBytes   int     `json:"result_bytes"`
	}
	UnusedTools []string `json:"unused_tools"`
	Changes     []struct{ Added, Removed, Changed []string }
	MemoryBytes int64 `json:"memory_bytes"`
}

func readStats(t *testing.T, h state.Dir, args ...string) []serverStats {
	t.Helper()
	out := testkit.Run(t, h, append([]string{"stats", "--json"}, args...)...)
	var all struct{ Servers []serverStats }
	err := json.Unmarshal([]byte(out.Stdout), &all)
	if err != nil || out.Status != 0 || all.Servers == nil {
		t.Fatalf("stats --json: %+v", out)
	}
	return all.Servers
}

// offer replaces the file from which a mock server reads its tools.
func offer(t *testing.T, path string, names ...string) {
	t.Helper()
	var tools []string
	for _, name := range names {
		tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object"}}`)
	}
	err := state.Replace(path, []byte("["+strings.Join(tools, ",")+"]"), 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
}

func awaitReady(t *testing.T, h state.Dir, servers int) report {
	t.Helper()
	return awaitStatus(t, h, "every server to be ready", func(r report) bool {
		ready := 0
		for _, s := range r.Servers {
			if s.State == "ready" {
				ready++
			}
		}
		return ready == servers
	})
}

func TestStatsTellWhatSessionsDid(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	tools := filepath.Join(testkit.Scratch(t), "tools.json")
	offer(t, tools, "read", "write", "drop")
	first := shim(t, h, "db", nil, "--tools-file", tools)
	first.Initialize()
	first.Tools()
	for range 3 {
		first.Call("read", `{"sleep_ms":30,"echo":"private words"}`)
	}
	first.Request("tools/call", testkit.CallParams("write", `{"crash":3}`))
	awaitStatus(t, h, "the restart", func(r report) bool { return r.Servers[0].Restarts == 1 && r.Servers[0].State == "ready" })
	first.Close()

	offer(t, tools, "read", "write", "search")
	second := shim(t, h, "db", nil, "--tools-file", tools)
	second.Initialize()
	second.Tools()
	testkit.Eventually(t, "the change to be on record", func() bool { return len(readStats(t, h)[0].Changes) == 1 })
	second.Kill()
	second.Wait()

	s := readStats(t, h, "db", "--since", "1d")[0]
	testkit.Equal(t, "sessions: all, used, lacking", fmt.Sprint(s.Sessions, s.SessionsUsed, s.SessionsLacking), "2 1 0")
	testkit.Equal(t, "starts", s.Start.N, 3)
	testkit.Equal(t, "unused tools and changes", fmt.Sprint(s.UnusedTools, s.Changes), "[search] [{[search] [drop] []}]")
	read := s.Tools[0]
	if read.Tool != "read" || read.Calls != 3 || read.Errors != 0 || read.Time.N != 3 || read.Time.P50 < 30 || read.ResultBytes < 3*len("private words") {
		t.Errorf("the most called tool is %+v", read)
	}
	write := s.Tools[1]
	testkit.Equal(t, "write: calls, errors, exits", fmt.Sprint(write.Calls, write.Errors, write.Time.Exits), "1 1 1")
	testkit.Equal(t, "has memory", s.MemoryBytes > 0, true)

	page := filepath.Join(t.TempDir(), "stats.html")
	shown := testkit.Run(t, h, "stats", "--html", page).Stdout
	mustMatch(t, shown, `^db +1 of 2 .* 4 +1 +2 of 3 +~\d+$`, `^db/read +3 +0 `, `db gained search; lost drop`, `db: failed once while running`)
	html, _ := os.ReadFile(page)
	testkit.Has(t, html, "<h2>db</h2>", "gained search")
	_ = filepath.WalkDir(h.Path(), func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		testkit.Lacks(t, data, "private words")
		return nil
	})
}

func TestStatsCountAnErrorResultAndAFirstListWithoutTheServer(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	files := shim(t, h, "files", nil, "--weight", "light", "--root", t.TempDir())
	files.Initialize()
	testkit.Equal(t, "an error result", files.Call("hash_file", `{"path":"absent"}`).Get("isError").IsTrue(), true)
	files.Close()
	dead := shim(t, h, "dead", nil, "--exit", "1")
	dead.Initialize()
	dead.Tools()
	dead.Close()

	all := readStats(t, h)
	testkit.Equal(t, "errors", all[0].Tools[0].Errors, 1)
	testkit.Equal(t, "sessions lacking the dead server", all[1].SessionsLacking, 1)
	testkit.Equal(t, "it has failed starts", all[1].Start.Errors > 0, true)
}

func TestStatsWithNothingToSay(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	testkit.Equal(t, "servers", len(readStats(t, h)), 0)
	testkit.Has(t, testkit.Run(t, h, "stats").Stdout, "Nothing was recorded in the last 30d")
	for _, args := range [][]string{{"db"}, {"--since", "7"}, {"--since", "-1d"}, {"--html", h.Path("no", "such.html")}} {
		out := testkit.Run(t, h, append([]string{"stats"}, args...)...)
		if out.Status != 2 || out.Stdout != "" {
			t.Errorf("stats %v: %+v", args, out)
		}
	}
}

func TestStatusShowsACallInFlight(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	c := shim(t, h, "db", nil)
	c.Initialize()
	id := c.Post("tools/call", testkit.CallParams("db_query", `{"hang":true}`))
	r := awaitStatus(t, h, "the call", func(r report) bool { return len(r.Servers) == 1 && len(r.Servers[0].InFlight) == 1 })
	call := r.Servers[0].InFlight[0]
	if call.Tool != "db_query" || call.ForMS <= 0 || call.Overdue || r.exit != 0 {
		t.Errorf("status = %+v", r)
	}
	mustMatch(t, testkit.Run(t, h, "status").Stdout, `^  db_query has been in flight for `)
	c.Notify("notifications/cancelled", `{"requestId":`+id+`}`)
	awaitStatus(t, h, "the call to go", func(r report) bool { return r.Servers[0].InFlight != nil && len(r.Servers[0].InFlight) == 0 })
}

func TestProfileTakesACallTimeoutFromTwentyRecordedCalls(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	record := func(calls int) (callMS *float64) {
		c := shim(t, h, "db", nil)
		c.Initialize()
		for range calls {
			c.Call("db_query", `{}`)
		}
		c.Close()
		out := testkit.Run(t, h, append([]string{"profile", "--json", "--sessions", "1", "--name", "db", "--"}, testkit.Mock(t, "db")...)...)
		var profile struct {
			Servers []struct {
				Recommended struct {
					CallMS *float64 `json:"call_ms"`
				}
			}
		}
		err := json.Unmarshal([]byte(out.Stdout), &profile)
		if err != nil {
			t.Fatalf("profile: %+v", out)
		}
		return profile.Servers[0].Recommended.CallMS
	}
	testkit.Equal(t, "a timeout after 19 calls", record(19) != nil, false)
	testkit.Equal(t, "a timeout after 20 calls", record(1) != nil, true)
}
