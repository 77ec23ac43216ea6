// Package demo_test runs the comparison on real processes. It checks what the mocks' delays make
// certain on any machine: lower bounds and order. Speed is the benchmark's business.
package demo_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the tests mostly wait for a server's delay
	os.Exit(m.Run())
}

// demoIn returns the demo with its home and its temporary files in one empty folder.
func demoIn(t *testing.T, args ...string) (*exec.Cmd, string) {
	t.Helper()
	dir := testkit.Home(t)
	cmd := testkit.Command(t, dir, append([]string{"demo"}, args...)...)
	// Few users have the variable that preheat adds for its children.
	cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "PYTHONUNBUFFERED=") })
	cmd.Env = append(cmd.Env, "TMPDIR="+string(dir), "TMP="+string(dir))
	return cmd, string(dir)
}

func expectEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v %v", left, err)
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "demo.html")
	picture := filepath.Join(t.TempDir(), "demo.svg")
	cmd, dir := demoIn(t, "--rounds", "1", "--json", "--html", page, "--svg", picture)
	out := testkit.RunCommand(t, cmd)
	var report struct {
		Strategies map[string]struct {
			Prompt   float64 `json:"t_prompt_ms"`
			Tools    float64 `json:"t_tools_ms"`
			Ready    float64 `json:"t_ready_ms"`
			First    float64 `json:"t_first_ms"`
			Thought  float64 `json:"call_after_thinking_ms"`
			Memory   int64   `json:"memory_bytes"`
			Coverage []demo.Coverage
			Timeline []demo.Lane
		}
		Gate []demo.Gate
	}
	if err := json.Unmarshal([]byte(out.Stdout), &report); err != nil || out.Status != 0 || out.Stderr != "" {
		t.Fatalf("%v: %+v", err, out)
	}
	expectEmpty(t, dir)
	for path, parts := range map[string][]string{
		page:    {"<!doctype html>", "What the first turn sees", ">search</text>"},
		picture: {"<svg xmlns=", ">search</text>", ">spare</text>"},
	} {
		content, _ := os.ReadFile(path) // a file that is missing lacks every part
		testkit.Has(t, string(content), parts...)
	}
	holds := func(what string, ok bool) {
		t.Helper()
		if !ok {
			t.Errorf("it does not hold that %s", what)
		}
	}
	holds("there are four strategies", len(report.Strategies) == 4)
	for name, s := range report.Strategies {
		holds(name+" has every lane and moment", len(s.Timeline) == 5 && len(s.Coverage) == 6)
		holds(name+" lists a tool of each server", !slices.ContainsFunc(s.Timeline, func(l demo.Lane) bool { return l.Tools != 1 }))
		holds(name+" waits for the tool", s.First >= 45 && s.Thought >= 45)
	}
	blocking := report.Strategies["blocking"]
	usual := report.Strategies["nonblocking"]
	preheat := report.Strategies["preheat"]
	spare := report.Strategies["spare"]
	holds("blocking waits for the sum", blocking.Prompt >= 2790 && blocking.Coverage[5].Servers == 0)
	holds("non-blocking moves the wait", usual.Prompt < usual.Tools && usual.Tools >= 1030 && usual.Coverage[0].Servers == 0)
	holds("preheat lists before the server is up", preheat.Tools < preheat.Ready && preheat.Ready >= 1030 && preheat.First >= 1075)
	holds("a spare is up already", spare.Timeline[4].ReadyMS-spare.Timeline[4].ListedMS < 900)
	holds("the shims' memory is counted", usual.Memory > 0 && preheat.Memory > usual.Memory)
	holds("the gate has five rows", len(report.Gate) == 5)
	for _, gate := range report.Gate {
		missed := len(gate.Missing) > 0 && gate.Missing[len(gate.Missing)-1].Server == "search"
		holds("only the deadline misses search", missed == (gate.DeadlineMS == 400) && gate.WaitedMS >= 160)
	}
	if t.Failed() {
		t.Log(out.Stdout)
	}
}

func TestInterruptedDemoCleansUp(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	t.Parallel()
	cmd, dir := demoIn(t)
	c := testkit.Start(t, cmd)
	testkit.Eventually(t, "the demo has begun", func() bool {
		begun, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
		return len(begun) > 0
	})
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if status := c.Wait(); status != 1 || !strings.Contains(c.Stderr(), "interrupt") {
		t.Errorf("status %d, stderr %q", status, c.Stderr())
	}
	expectEmpty(t, dir)
}

func mockServer(t *testing.T, name string, flags ...string) server.Spec {
	return server.Spec{Name: name, Command: testkit.Mock(t, name, flags...), Env: append(os.Environ(), "API_TOKEN=hunter2hunter2")}
}

func TestAUsersServersAreOnlyListed(t *testing.T) {
	t.Parallel()
	record := testkit.NewRecord(t)
	report, err := demo.Run(t.Context(), demo.Options{Binary: testkit.Binary(t), Rounds: 1, Servers: []server.Spec{
		mockServer(t, "old", "--tools", "3", "--record", record.Path),
		mockServer(t, "new", "--era", "modern", "--record", record.Path),
		mockServer(t, "broken", "--stderr", "bad token hunter2hunter2", "--exit", "1"),
		mockServer(t, "mute", "--fault", "mute-unknown"),
		{Name: "far", URL: "http://far.invalid/mcp"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(report.Servers, []string{"old", "new"}) || len(report.Skipped) != 3 {
		t.Fatalf("compared %v and skipped %v", report.Servers, report.Skipped)
	}
	if cause := report.Skipped[0].Cause; !strings.Contains(cause, "bad token") || strings.Contains(cause, "hunter2") {
		t.Errorf("the cause is %q, want the server's words without its secret", cause)
	}
	for strategy, result := range report.Strategies {
		if result.FirstMS != 0 || result.Timeline[0].Tools != 3 || result.Timeline[1].Tools != 1 {
			t.Errorf("%s: %+v", strategy, result)
		}
	}
	if calls := record.Received(mcp.CallTool); len(calls) > 0 {
		t.Errorf("a tool was called unasked: %s", calls[0].Body)
	}
	if running := slices.DeleteFunc(record.Starts(), func(pid int) bool { return !testkit.Alive(pid) }); len(running) > 0 {
		t.Errorf("servers left running: %v", running)
	}
}

func TestACallThatCannotBeMadeIsAnError(t *testing.T) {
	t.Parallel()
	for complaint, call := range map[string]demo.Call{
		`no server "b"`: {Server: "b", Tool: "a_query"},
		"unknown tool":  {Server: "a", Tool: "other"},
	} {
		_, err := demo.Run(t.Context(), demo.Options{Binary: testkit.Binary(t), Servers: []server.Spec{mockServer(t, "a")}, Call: &call})
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("calling %+v: %v, want %q", call, err, complaint)
		}
	}
}
