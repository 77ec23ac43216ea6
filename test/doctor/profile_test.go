package doctor_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// These types spell out the JSON that scripts rely on.
type boundary struct {
	N, Exits, Hangs, Errors  int
	P50, P95, P99, P999, Max float64
	MaxOverP50               float64  `json:"max_over_p50"`
	TooFew                   []string `json:"too_few"`
	Samples                  []float64
}

type measured struct {
	Name                string
	ServerInfo          jsonrpc.Value `json:"server_info"`
	Connect, List, Call *boundary
	FirstStart          float64 `json:"first_start_ms"`
	Memory              int64   `json:"memory_bytes"`
	Tools               int
	Recommended         struct {
		Startup *float64 `json:"startup_ms"`
		Call    *float64 `json:"call_ms"`
	}
	Failure string
	Advice  []string
}

type figures struct {
	Servers     []measured
	Advice      []string
	Interrupted bool
	Startup     struct{ Strategies map[string]jsonrpc.Value }
}

func (u *user) profile(status int, args ...string) figures {
	u.Helper()
	outcome := u.run(append([]string{"profile", "--json"}, args...)...)
	if outcome.Status != status {
		u.Errorf("exit status %d, want %d\n%s%s", outcome.Status, status, outcome.Stdout, outcome.Stderr)
	}
	return decode[figures](u, outcome)
}

func TestProfileTimesTheRealServer(t *testing.T) {
	u := newUser(t)
	slow := testkit.NewRecord(t)
	quick := testkit.NewRecord(t)
	u.configure(claude, u.wrapped("slow", "--init", "300ms", "--tool", "20ms", "--tools", "3", "--record", slow.Path),
		u.mock("quick", "--era", "modern", "--record", quick.Path), u.remote("web", goodOpening))
	u.run("warm")
	warming := len(slow.Starts())
	f := u.profile(0, "--sessions", "3", "--calls", "4", "--call", `slow/slow_query={"echo": 1}`, "--call", "web/web_fetch", "--html", "page.html")

	s := f.Servers[0]
	testkit.Equal(t, "samples", fmt.Sprint(s.Connect.N, s.List.N, s.Call.N, len(s.Call.Samples)), "3 3 12 12")
	testkit.Equal(t, "starts", len(slow.Starts())-warming, 3)
	if slices.Min(s.Connect.Samples) < 300 || slices.Min(s.Call.Samples) < 20 || slices.Min(s.List.Samples) >= 300 {
		t.Errorf("the boundaries are mixed up: connect %v, list %v, call %v", s.Connect.Samples, s.List.Samples, s.Call.Samples)
	}
	testkit.Equal(t, "first start", s.FirstStart, s.Connect.Samples[0])
	testkit.Equal(t, "too few", fmt.Sprint(s.Call.TooFew), "[p95 p99 p999]")
	testkit.Equal(t, "start ceiling", *s.Recommended.Startup, max(5000, 3*math.Ceil(max(s.Connect.Max, s.List.Max))))
	testkit.Equal(t, "version", s.ServerInfo.Get("version").Text(), "1.0.0")
	testkit.Equal(t, "has memory", s.Memory > 0, true)
	testkit.Has(t, strings.Join(s.Advice, "\n"), "1 of 3 tools", "--start")
	for _, call := range slow.Received("tools/call") {
		testkit.Equal(t, "call", string(call.Body), `{"name":"slow_query","arguments":{"echo":1}}`)
	}

	testkit.Equal(t, "calls to a server with no tool named", len(quick.Received("tools/call")), 0)
	if q := f.Servers[1]; q.Call != nil || q.Recommended.Call != nil || q.Connect.N != 3 {
		t.Errorf("quick = %+v, want three starts and no call figures", q)
	}
	testkit.Equal(t, "remote calls", f.Servers[2].Call.N, 12)
	testkit.Has(t, strings.Join(f.Advice, "\n"), "The heaviest server is", "without it", "--call")
	testkit.Has(t, u.read("page.html"), "<h2>slow</h2>", "ceiling 5 s")
	testkit.Gone(t, slow.Starts()...)

	shown := u.run(append([]string{"profile", "--sessions", "1", "--"}, testkit.Mock(t, "one")...)...)
	testkit.Has(t, shown.Stdout, `serverInfo {"name":"one"`, "p99.9", "* Too few samples", "3 × ", "first start", "--call")
	testkit.Equal(t, "stderr, which is no terminal", shown.Stderr, "")
}

func TestProfileCountsFailuresApart(t *testing.T) {
	u := newUser(t)
	const token = "hunter2-hunter2"
	u.configure(claude, with(u.mock("dead", "--stderr", "bad "+token, "--exit", "1"), "env", `{"TOKEN":"`+token+`"}`),
		u.mock("crash"), u.mock("hang"), u.mock("wrong", "--weight", "light"), u.mock("typo"), entry("launcher", "uvx"))
	outcome := u.run("profile", "--json", "--html", "page.html", "--sessions", "2", "--calls", "3", "--timeout", "2s",
		"--call", `crash/crash_query={"crash":4}`, "--call", `hang/hang_query={"hang":true}`, "--call", `wrong/hash_file={"path":"absent"}`, "--call", "typo/querry")
	testkit.Equal(t, "exit status", outcome.Status, 1)
	testkit.Lacks(t, outcome.Stdout+u.read("page.html"), token)
	testkit.Has(t, outcome.Stdout, "stderr: bad [redacted]")
	servers := decode[figures](u, outcome).Servers
	for i, want := range []string{"0 2 0 0", "0 2 0 0", "0 0 2 0", "0 0 0 6", "0 0 0 0"} {
		b := servers[i].Call
		if b == nil {
			b = servers[i].Connect
		}
		testkit.Equal(t, servers[i].Name+": samples, exits, hangs, errors", fmt.Sprint(b.N, b.Exits, b.Hangs, b.Errors), want)
		testkit.Equal(t, servers[i].Name+" has a call ceiling", servers[i].Recommended.Call != nil, false)
	}
	testkit.Has(t, servers[4].Failure, `no tool "querry"`)
	testkit.Has(t, servers[5].Failure, "no package")
}

func TestProfileNamesTheLaunchersShare(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the launcher is a shell script")
	}
	u := newUser(t)
	launcher := u.script("npx", "sleep 0.4\n\"$@\"\nexit")
	f := u.profile(0, append([]string{"--sessions", "1", "--", launcher}, testkit.Mock(t, "x")...)...)
	testkit.Has(t, strings.Join(f.Servers[0].Advice, "\n"), "go to npx, before the server starts")
}

func TestProfileComparesStartups(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	u.configure(claude, u.mock("a", "--record", record.Path), u.mock("b"))
	f := u.profile(0, "--sessions", "1", "--startup", "--html", "page.html")
	testkit.Equal(t, "strategies", len(f.Startup.Strategies), 4)
	testkit.Equal(t, "calls", len(record.Received("tools/call")), 0)
	testkit.Has(t, u.read("page.html"), "Landmarks", "<h2>a</h2>")
	testkit.Gone(t, record.Starts()...)
}

func TestProfileWritesEachClientsKey(t *testing.T) {
	u := newUser(t)
	toml := func(name string, flags ...string) string {
		argv := testkit.Mock(t, name, flags...)
		return fmt.Sprintf("[mcp_servers.%s] # mine\ncommand = %s\nargs = %s\n", name, jsonrpc.String(argv[0]), words(argv[1:]))
	}
	before := toml("whole") + toml("part", "--tools", "2")
	u.write(codex, before)
	u.configure(gemini, u.mock("shared", "--tools", "2"))
	u.configure(".gemini/config/mcp_config.json", u.wrapped("unsure"))
	untouched := u.read(gemini)
	args := []string{"profile", "--sessions", "1", "--calls", "1", "--write"}
	for _, name := range []string{"whole", "part", "shared", "unsure"} {
		args = append(args, "--call", name+"/"+name+"_query")
	}

	testkit.Equal(t, "exit status with nobody to ask", u.run(args...).Status, 2)
	testkit.Has(t, u.run(append(args, "--dry-run")...).Stdout, "+ startup_timeout_sec: ", "1 tool unmeasured", "timeoutSeconds")
	testkit.Equal(t, "the file before consent", u.read(codex), before)

	u.profile(0, append(args[1:], "--yes")...)
	whole, part, _ := strings.Cut(u.read(codex), "[mcp_servers.part]")
	testkit.Has(t, whole, "# mine", "startup_timeout_sec = ", "tool_timeout_sec = ")
	testkit.Has(t, part, "startup_timeout_sec = ")
	testkit.Lacks(t, part, "tool_timeout_sec")
	testkit.Equal(t, "a file whose one key also limits calls", u.read(gemini), untouched)
	testkit.Has(t, u.read(".gemini/config/mcp_config.json"), "--start-timeout", "--call-timeout")
	testkit.Lacks(t, u.read(".gemini/config/mcp_config.json"), "timeoutSeconds")
}

func TestProfileWritesOnlyWhereItMeasured(t *testing.T) {
	u := newUser(t)
	u.configure(claude, u.mock("db"))
	u.configure(gemini, with(u.mock("db"), "env", `{"DATABASE":"the large one"}`))
	before := u.read(gemini)
	outcome := u.run("profile", "--sessions", "1", "--calls", "1", "--call", "db/db_query", "--write", "--yes")
	testkit.Has(t, outcome.Stdout, "its timeouts stay: this file starts it differently")
	testkit.Has(t, u.read(claude), `"timeout"`)
	testkit.Equal(t, "the file with other variables", u.read(gemini), before)
}
