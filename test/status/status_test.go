package status

import (
	"bufio"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

type report struct {
	Servers []struct {
		Server, State, Client, Folder, Cause string
		Restarts, Calls, PID                 int
		InFlight                             []struct {
			Tool    string
			ForMS   float64 `json:"for_ms"`
			Overdue bool
		} `json:"in_flight"`
		ReadyMS     float64 `json:"ready_ms"`
		MemoryBytes int64   `json:"memory_bytes"`
	}
	Failures []struct {
		Server, State, Cause string
		Time, Recovered      time.Time
	}
	exit int
}

// awaitStatus returns the first report that satisfies holds.
func awaitStatus(t *testing.T, h state.Dir, what string, holds func(report) bool) (r report) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		out := testkit.Run(t, h, "status", "--json")
		r = report{exit: out.Status}
		err := json.Unmarshal([]byte(out.Stdout), &r)
		if err != nil || r.Servers == nil || r.Failures == nil {
			t.Fatalf("status --json: %+v", out)
		}
		return holds(r)
	})
	return r
}

// shim starts preheat with these flags in front of a mock server.
func shim(t *testing.T, h state.Dir, name string, flags []string, mockFlags ...string) *testkit.Client {
	t.Helper()
	args := slices.Concat([]string{"run", "--name", name}, flags, []string{"--"}, testkit.Mock(t, name, mockFlags...))
	return testkit.Start(t, testkit.Command(t, h, args...))
}

func mustMatch(t *testing.T, got string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(got) {
			t.Errorf("no %s in:\n%s", pattern, got)
		}
	}
}

// follow starts a command that runs until the test ends, and returns a wait for a line of its output.
func follow(t *testing.T, h state.Dir, args ...string) func(want string) {
	command := testkit.Command(t, h, args...)
	stdout, err := command.StdoutPipe()
	if err != nil || command.Start() != nil {
		t.Fatal("cannot start", args)
	}
	giveUp := time.AfterFunc(testkit.Patience, func() { _ = command.Process.Kill() })
	t.Cleanup(func() {
		giveUp.Reset(0)
		_ = command.Wait()
	})
	lines := bufio.NewScanner(stdout)
	return func(want string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), want) {
				return
			}
		}
		t.Fatalf("%v never printed %s", args, want)
	}
}

func TestRunningServerAndNoGhost(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	watched := follow(t, h, "status", "--watch", "--json")
	watched(`"servers":[]`)
	c := shim(t, h, "db", nil)
	c.Initialize()
	c.Call("db_query", `{}`)
	c.Call("db_query", `{"crash":3}`)
	r := awaitStatus(t, h, "the restart", func(r report) bool {
		return len(r.Servers) == 1 && r.Servers[0].Calls == 2 && r.Servers[0].Restarts == 1 && r.Servers[0].State == "ready"
	})
	folder, _ := os.Getwd()
	if s := r.Servers[0]; r.exit != 0 || len(r.Failures) != 0 || s.Client == "" || s.Folder != folder || s.ReadyMS <= 0 ||
		s.MemoryBytes <= 0 || !testkit.Alive(s.PID) || !strings.Contains(s.Cause, "status 3") {
		t.Errorf("status = %+v", r)
	}
	mustMatch(t, testkit.Run(t, h, "status").Stdout, `^ready +db .* m?s +1 +2 +[\d.]+ .iB$`, `^ +earlier: exited with status 3`, `^1 server: 1 ready`)
	watched(`"restarts":1`)

	c.Kill()
	c.Wait()
	watched(`"servers":[]`)
	mustMatch(t, testkit.Run(t, h, "status").Stdout, `^No servers are running`, `^recovered +db .* after .* once$`)
}

func TestTheMorningAfter(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("the alarm is a line for sh")
	}
	const token = "tok-0123456789"
	h := testkit.Home(t)
	events := filepath.Join(testkit.Scratch(t), "events")
	command := testkit.Command(t, h, append([]string{"run", "--name", "db", "--on-failure", "echo noise; cat >>" + events, "--"},
		testkit.Mock(t, "db", "--stderr", "\x1b[2Jrejected "+token, "--stdout", "a banner", "--exit", "1")...)...)
	command.Env = append(command.Env, "DB_TOKEN="+token)
	c := testkit.Start(t, command)
	c.Initialize()
	r := awaitStatus(t, h, "the crash loop to end", func(r report) bool { return len(r.Servers) == 1 && r.Servers[0].State == "failed" })
	if r.exit != 1 {
		t.Errorf("status exits with %d while a server has failed", r.exit)
	}
	c.Close()

	after := testkit.Run(t, h, "status")
	mustMatch(t, after.Stdout, `^failed +db .* \d\d:\d\d:\d\d +never +once$`, `exited with status 1(?s:.*)rejected\s+\[redacted\]`)
	if after.Status != 0 || strings.Contains(after.Stdout, "\x1b") {
		t.Errorf("status = %+v", after)
	}
	const stamp = `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\S+ \[\d+\] `
	mustMatch(t, testkit.Run(t, h, "logs", "db").Stdout, stamp+`stderr  rejected \[redacted\]$`, stamp+`stdout  a banner$`, stamp+`preheat failed: `)
	mustMatch(t, testkit.Run(t, h, "logs", "db", "--json").Stdout, `^{"time":"[^"]+","preheat_pid":\d+,"source":"stdout","text":"a banner"}$`)
	mustMatch(t, testkit.Run(t, h, "logs", "db", "-n", "1").Stdout, `\A.+\n\z`)
	mustMatch(t, c.Stderr(), `rejected \[redacted\]`)

	raised, _ := os.ReadFile(events)
	mustMatch(t, string(raised), `\A{"version":1,.*"server":"db".*rejected \[redacted\].*}\n\z`)
	_ = filepath.WalkDir(h.Path(), func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), token) {
			t.Errorf("%s holds the secret", path)
		}
		return nil
	})
}

func TestTheSuggestedCommandCanBePasted(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	testkit.Start(t, testkit.Command(t, h, "run", "--name", "$(db)", "--", "no-such-server")).Initialize()
	awaitStatus(t, h, "the failure", func(r report) bool { return r.exit == 1 })
	mustMatch(t, testkit.Run(t, h, "status").Stdout, `^For more, run: preheat logs '\$\(db\)'$`)
}

func TestLogsFollow(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	followed := follow(t, h, "logs", "db", "-f")
	c := shim(t, h, "db", nil)
	c.Initialize()
	for _, line := range []string{"first", "second"} {
		c.Call("db_query", `{"stderr":"`+line+`"}`)
		followed("stderr  " + line)
	}
	if out := testkit.Run(t, h, "logs", "bd"); out.Status != 2 || out.Stdout != "" || !strings.Contains(out.Stderr, "there are logs of db") {
		t.Errorf("logs of an unknown name: %+v", out)
	}
}

func TestUnusableHomeLeavesAPlainRelay(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	c := shim(t, state.Dir(file), "db", nil)
	c.Initialize()
	c.Tools()
	if got := testkit.Text(c.Call("db_query", `{"echo":"still here"}`)); !strings.Contains(got, "still here") {
		t.Errorf("the call gave %q", got)
	}
	if status := c.Close(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	mustMatch(t, c.Stderr(), `\Apreheat: .+\n\z`)
}
