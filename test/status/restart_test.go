package status

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

const toolsChanged = "notifications/tools/list_changed"

func mustRestart(t *testing.T, h state.Dir, status int, args ...string) string {
	t.Helper()
	out := testkit.Run(t, h, append([]string{"restart"}, args...)...)
	if out.Status != status {
		t.Fatalf("restart %v: %+v", args, out)
	}
	return out.Stdout + out.Stderr
}

func pidsOf(r report, name string) (pids []int) {
	for _, s := range r.Servers {
		if s.Server == name {
			pids = append(pids, s.PID)
		}
	}
	return pids
}

func TestRestartReachesEverySessionAndIsNoFailure(t *testing.T) {
	t.Parallel()
	// The path is too long for the address of a socket.
	h := testkit.Home(t)
	if runtime.GOOS != "windows" {
		h = state.Dir(h.Path(strings.Repeat("long", 30)))
	}
	tools := filepath.Join(testkit.Scratch(t), "tools.json")
	offer(t, tools, "read")
	record := testkit.NewRecord(t)
	alarm := []string{"--on-failure", "echo >" + tools + ".alarm"}
	sessions := []*testkit.Client{shim(t, h, "db", alarm, "--tools-file", tools, "--record", record.Path), shim(t, h, "db", alarm, "--tools-file", tools), shim(t, h, "other", nil)}
	for _, c := range sessions {
		c.Initialize()
		c.Tools()
	}
	before := awaitReady(t, h, 3)
	inFlight := sessions[0].Post("tools/call", testkit.CallParams("read", `{"sleep_ms":700,"echo":"finished"}`))
	testkit.Eventually(t, "the call to arrive", func() bool { return len(record.Received("tools/call")) == 1 })

	offer(t, tools, "read", "write")
	testkit.Equal(t, "restarts", strings.Count(mustRestart(t, h, 0, "db"), "restarted  db"), 2)
	testkit.Has(t, sessions[0].Reply(inFlight).Body, "finished")
	for _, c := range sessions[:2] {
		c.Expect(toolsChanged)
		testkit.Equal(t, "tools", strings.Join(c.Tools(), " "), "read write")
	}
	after := awaitReady(t, h, 3)
	testkit.Gone(t, pidsOf(before, "db")...)
	testkit.Equal(t, "the other server's process", pidsOf(after, "other")[0], pidsOf(before, "other")[0])
	for _, c := range sessions {
		c.Close()
	}
	awaitStatus(t, h, "no failures", func(r report) bool { return len(r.Servers) == 0 && len(r.Failures) == 0 })
	_, err := os.Stat(tools + ".alarm")
	testkit.Equal(t, "--on-failure did not run", os.IsNotExist(err), true)

	testkit.Has(t, mustRestart(t, h, 0, "db"), `No session is running "db"`)
	testkit.Has(t, mustRestart(t, h, 2, "bd"), "there are logs of db, other")
}

func TestRestartOfOneOfAGatewaysServers(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	config := testkit.Commands{"db": testkit.Mock(t, "db"), "other": testkit.Mock(t, "other")}.File(t)
	c := testkit.Start(t, testkit.Command(t, h, "serve", "-c", config))
	c.Initialize()
	before := awaitReady(t, h, 2)
	testkit.Has(t, mustRestart(t, h, 0, "db", "--json"), `"restarted": true`)
	testkit.Gone(t, pidsOf(before, "db")...)
	testkit.Equal(t, "the other server's process", pidsOf(awaitReady(t, h, 2), "other")[0], pidsOf(before, "other")[0])
}

func TestOnlyASecondRestartEndsAHungCall(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	c := shim(t, h, "db", nil)
	c.Initialize()
	id := c.Post("tools/call", testkit.CallParams("db_query", `{"hang":true}`))
	before := awaitStatus(t, h, "the call", func(r report) bool { return len(r.Servers) == 1 && len(r.Servers[0].InFlight) == 1 })
	testkit.Has(t, mustRestart(t, h, 1, "--timeout", "1ms"), "is still restarting")
	testkit.Eventually(t, "the request to arrive", func() bool {
		return strings.Contains(testkit.Run(t, h, "logs", "db").Stdout, "preheat restart was run")
	})
	testkit.Equal(t, "the server still runs", testkit.Alive(before.Servers[0].PID), true)
	mustRestart(t, h, 0)
	testkit.Has(t, c.Reply(id).Body, "isError")
	testkit.Gone(t, before.Servers[0].PID)
	awaitReady(t, h, 1)
}

func TestWatchOutlivesABrokenBuild(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("the server is a script for sh")
	}
	h := testkit.Home(t)
	source := testkit.Scratch(t)
	build := func(script string) {
		err := state.Replace(filepath.Join(source, "server.sh"), []byte(script), 0o600, nil)
		if err != nil {
			t.Fatal(err)
		}
	}
	working := `exec '` + strings.Join(testkit.Mock(t, "db"), "' '") + `'`
	build(working)
	command := testkit.Command(t, h, "run", "--name", "db", "--watch", ".", "--", "sh", "server.sh")
	command.Dir = source
	c := testkit.Start(t, command)
	c.Initialize()
	testkit.Equal(t, "tools at first", len(c.Tools()), 1)
	awaitReady(t, h, 1)

	build("echo syntax error in line 3 >&2; exit 2")
	awaitStatus(t, h, "the cause", func(r report) bool {
		return r.Servers[0].State == "failed" && strings.Contains(r.Servers[0].Cause, "syntax error in line 3")
	})
	testkit.Has(t, mustRestart(t, h, 1, "db"), "syntax error in line 3")

	build(working + " --fault hang")
	awaitStatus(t, h, "a start that hangs", func(r report) bool { return r.Servers[0].State != "failed" && r.Servers[0].PID != 0 })
	build(working + " --tools 2")
	awaitReady(t, h, 1)
	testkit.Eventually(t, "the new tool", func() bool { return len(c.Tools()) == 2 })
	testkit.Has(t, testkit.Run(t, h, "logs", "db").Stdout, "server.sh changed")
}

func TestRestartReplacesASharedProcessForAll(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	t.Cleanup(func() { testkit.Run(t, h, "stop") })
	for range 2 {
		c := shim(t, h, "db", []string{"--start", "shared"})
		c.Initialize()
		c.Call("db_query", `{}`)
	}
	old := awaitReady(t, h, 3).Servers[0].PID
	mustRestart(t, h, 0, "db")
	testkit.Gone(t, old)
	awaitStatus(t, h, "both sessions to be on one new process", func(r report) bool {
		pids := pidsOf(r, "db")
		return len(pids) == 3 && len(slices.Compact(pids)) == 1 && pids[0] != old && r.exit == 0
	})
}
