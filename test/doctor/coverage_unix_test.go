//go:build unix

package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// ways returns how doctor says that each server is covered, as "name=way".
func (u *user) ways(args ...string) string {
	u.Helper()
	type summary struct {
		Servers []struct {
			Name string
			Way  string `json:"covered_by"`
		}
	}
	report := decode[struct{ Coverage summary }](u, u.run(append([]string{"doctor", "--json"}, args...)...))
	var ways []string
	for _, s := range report.Coverage.Servers {
		ways = append(ways, s.Name+"="+s.Way)
	}
	return strings.Join(ways, " ")
}

func (u *user) install(args ...string) testkit.Outcome {
	u.Helper()
	outcome := u.run(append([]string{"install", "--yes"}, args...)...)
	if outcome.Status != 0 {
		u.Fatalf("install: %+v", outcome)
	}
	return outcome
}

// addPlugin gives Claude Code a plugin called kit.
func (u *user) addPlugin(servers ...jsonrpc.Field) {
	u.configure("kit/.mcp.json", servers...)
	u.write(".claude/settings.json", `{"enabledPlugins": {"kit@team": true}}`)
	u.write(".claude/plugins/installed_plugins.json", fmt.Sprintf(`{"plugins": {"kit@team": [{"installPath": %q}]}}`, filepath.Join(u.dir, "kit")))
}

// codexServer returns a table of Codex's file.
func (u *user) codexServer(name string, flags ...string) string {
	argv := testkit.Mock(u.T, name, flags...)
	return fmt.Sprintf("[mcp_servers.%s]\ncommand = %q\nargs = %s\n", name, argv[0], words(argv[1:]))
}

func TestCoverageCountsEveryServerAndExplainsTheRest(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "SHELL=/bin/bash")
	u.configure(claude, u.mock("mine"), u.remote("web", goodOpening))
	u.addPlugin(u.mock("browser"))
	u.configure(".mcp.json", u.mock("team"))
	u.write(codex, u.codexServer("db"))
	u.configure(cursor, u.remote("docs", goodOpening))
	testkit.Equal(t, "before install", u.ways(), "mine= web= team= db= docs= plugin:kit:browser=")
	testkit.Has(t, u.run("doctor").Stdout, "Covered: 0 of 6 servers.", "mine (Claude Code): its entry is not wrapped; run preheat install")

	const covered = "Covered: 5 of 6 servers, with 1 that the client caches.\n  docs (Cursor): it is remote\n"
	testkit.Has(t, u.install().Stdout, covered)
	u.write(codex, u.read(codex)+u.codexServer("later"))
	testkit.Equal(t, "after install", u.ways(), "mine=entry web=client-cache team=prefix db=entry later=client-wait docs= plugin:kit:browser=prefix")
	u.doctor().only("plugin:kit:browser") // install has warmed it

	u.run("set", "browser", "--off")
	testkit.Has(t, u.run("status").Stdout, "Covered: 5 of 7 servers", "plugin:kit:browser (Claude Code): it is switched off with preheat set")
}

func TestAServerThatUsesUpCodexsWaitIsNamed(t *testing.T) {
	u := newUser(t)
	u.write(codex, "mcp_optional_startup_grace_ms = 300\n"+u.codexServer("slow", "--init", "400ms")+u.codexServer("dead", "--exit", "1"))
	d := u.doctor()
	d.finds("slow uses-up-wait warning", "300 ms", "mcp_optional_startup_grace_ms", "preheat install")
	d.only("dead", "exited")

	u.write(codex, "mcp_optional_startup_grace_ms = 300\n"+u.codexServer("hung", "--fault", "hang"))
	u.doctor("--timeout", "2s").finds("hung uses-up-wait warning", "switch it off")
}

func TestInstallWaitsForAStartThatDoctorHasTimed(t *testing.T) {
	u := newUser(t)
	u.write(codex, "[plugins.'kit@team']\nenabled = true\n")
	u.configure(".codex/plugins/cache/team/kit/1/.mcp.json", u.mock("slow", "--init", "2s"))
	u.doctor().finds("slow slow warning", "preheat install")
	u.install("--no-warm")
	var wait int
	_, err := fmt.Sscanf(u.read(codex), "mcp_optional_startup_grace_ms = %d", &wait)
	if err != nil || wait < 6000 {
		t.Errorf("want a wait of three times the start in:\n%s", u.read(codex))
	}
	testkit.Equal(t, "coverage", u.ways(), "slow=client-wait")
}

func TestAForbiddenServerIsNotStarted(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	u.configure(claude, u.mock("banned", "--record", record.Path))
	u.write(".claude/remote-settings.json", `{"deniedMcpServers": [{"serverName": "banned"}]}`)
	u.doctor().finds("banned blocked error", "deniedMcpServers in", "remote-settings.json")
	testkit.Equal(t, "starts", len(record.Starts()), 0)
}

func TestAnOutdatedCopyAndABinaryThatHasGoneAreNoticed(t *testing.T) {
	u := newUser(t)
	u.configure(gemini, u.mock("a"))
	u.write(codex, u.codexServer("b"))
	u.install("--no-warm")
	binary := filepath.Join(u.dir, ".local", "lib", "preheat", "bin", "preheat")
	err := os.Remove(binary)
	if err != nil {
		t.Fatal(err)
	}
	d := u.doctor()
	d.finds("a shim-missing warning", "runs direct", "preheat install")
	d.finds("b shim-missing warning", "runs direct")

	testkit.WriteProgram(t, binary, "an older preheat")
	u.doctor().finds(" outdated-copy warning", "preheat install")
}
