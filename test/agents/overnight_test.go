package agents

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

var overnight = flag.Bool("overnight", false, "also run the unattended job, which waits over 30 s for a call to be overdue")

// nightServers configures four servers, each of which has its own way to spoil a job, and returns their file.
func nightServers(u *user) (config string) {
	u.write("tools.json", `[{"name":"query","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}}]`)
	mock := func(name string, flags ...string) []string {
		return testkit.Mock(u.t, name, append(flags, "--tools-file", u.path("tools.json"), "--record", u.path(name+".record"))...)
	}
	const onlyOnce = `if [ -e "$0" ]; then echo the licence has expired >&2; exit 3; fi; : >"$0"; exec "$@"`
	servers := []entry{
		{name: "slow", command: mock("slow", "--boot", "4s")},
		{name: "hangs", command: mock("hangs")},
		{name: "returns", command: mock("returns")},
		{name: "dies", command: append([]string{"sh", "-c", onlyOnce, u.path("has-run")}, mock("dies")...)},
	}
	u.client.configure(u, servers[0])
	if u.client.name == codex.name {
		toml, err := os.ReadFile(u.path(".codex/config.toml"))
		u.must(err)
		for _, e := range servers[1:] {
			toml = fmt.Appendf(toml, "\n[mcp_servers.%s]\ncommand = %s\nargs = %s\n", e.name, quote(e.command[0]), quote(e.command[1:]))
		}
		u.write(".codex/config.toml", string(toml))
		return u.path(".codex/config.toml")
	}
	var members, allowed []string
	for _, e := range servers {
		members = append(members, fmt.Sprintf(`%s: {"command": %s, "args": %s}`, quote(e.name), quote(e.command[0]), quote(e.command[1:])))
		allowed = append(allowed, "mcp__"+e.name)
	}
	u.write("project/.mcp.json", `{"mcpServers": {`+strings.Join(members, ",")+`}}`)
	u.write(".claude.json", `{"hasCompletedOnboarding": true}`)
	u.write(".claude/settings.json", `{"enableAllProjectMcpServers": true, "permissions": {"allow": `+quote(allowed)+`}}`)
	return u.path("project/.mcp.json")
}

// nightCalls returns what the model does. The twenty quick calls are what makes the long one overdue after 30 s.
func nightCalls() []call {
	query := func(server, arguments string) call { return call{server, "query", arguments} }
	return slices.Concat(
		[]call{query("slow", `{"cwd":true}`), query("returns", `{"crash":4}`), query("returns", `{}`), query("dies", `{"crash":5}`)},
		slices.Repeat([]call{query("hangs", `{}`)}, 20),
		// Codex stops waiting for a call after about 30 s, so another keeps its job alive until the long one is answered.
		[]call{query("hangs", `{"sleep_ms":34000}`), query("slow", `{"sleep_ms":6000}`), query("dies", `{}`)},
	)
}

// output runs a command of preheat that may exit with 1.
func (u *user) output(args ...string) (printed string, status int) {
	command := u.command(u.t.Context(), u.path("bin/preheat"), args...)
	out, _ := command.Output()
	return string(out), command.ProcessState.ExitCode()
}

func TestAnOvernightJobIsHeardOf(t *testing.T) {
	if !*overnight {
		t.Skip("it runs with -overnight")
	}
	eachLaunch(t, []client{claude, codex}, []way{headless}, func(t *testing.T, u *user, w way) {
		config := nightServers(u)
		night := newTurn(nightCalls()...)
		u.model.expect(night)
		ctx, cancel := context.WithTimeout(t.Context(), 2*waitLimit)
		defer cancel()
		wait := []string{"wait", "-c", config, "--on-failure", "cat >>" + u.path("alarms"), "--", u.program}
		job := u.command(ctx, u.path("bin/preheat"), slices.Concat(wait, u.client.args(w), []string{night.prompt})...)
		job.Dir = u.project
		var printed strings.Builder
		job.Stdout = &printed
		job.Stderr = &printed
		u.must(job.Start())

		var during string
		u.await("the call to be overdue", func() bool {
			var status int
			during, status = u.output("status")
			return status == 1 && strings.Contains(during, "is overdue") || isClosed(night.over)
		})
		_ = job.Wait()
		after, _ := u.output("status")
		stats, _ := u.output("stats")
		t.Logf("the job:\n%s\nstatus meanwhile:\n%s\nstatus afterwards:\n%s\nstats:\n%s", printed.String(), during, after, stats)

		testkit.Equal(t, "the first request had every tool", night.offered, true)
		testkit.Equal(t, "boots of the slow server", len(testkit.Record{Path: u.path("slow.record")}.Starts()), 1)
		testkit.Has(t, during, "overdue  hangs", "failed   dies", "licence")
		testkit.Has(t, after, "recovered  returns", "recovered  hangs", "failed     dies")
		testkit.Has(t, stats, "hangs: 1 overdue call", "returns: failed once while running; query failed in 1 of 2 calls")
		profile, _ := u.output("profile", "-c", config, "--sessions", "1")
		testkit.Has(t, profile, "The call timeout follows from the slowest of 21 calls in real sessions")
		testkit.Equal(t, "exit status", job.ProcessState.ExitCode(), 1)
		testkit.Has(t, printed.String(), "dies was lost during the job")
		testkit.Lacks(t, night.last, "licence")
		testkit.Equal(t, "alarms", alarmsOf(u), "dies restarting, hangs overdue, returns restarting")
	})
}

// alarmsOf returns the server and the state of each event that --on-failure got, sorted.
func alarmsOf(u *user) string {
	lines, err := os.ReadFile(u.path("alarms"))
	u.must(err)
	var alarms []string
	for line := range strings.Lines(string(lines)) {
		var event struct{ Server, State string }
		u.must(json.Unmarshal([]byte(line), &event))
		alarms = append(alarms, event.Server+" "+event.State)
	}
	slices.Sort(alarms)
	return strings.Join(alarms, ", ")
}
