package gateway

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func (c *config) gate(args ...string) (verdict string, result server.Result) {
	c.t.Helper()
	outcome := c.run("wait", append(args, "--json")...)
	if err := json.Unmarshal([]byte(outcome.Stdout), &result); err != nil {
		c.t.Fatalf("%v: %+v", err, outcome)
	}
	var missing []string
	for _, m := range result.Missing {
		missing = append(missing, m.Server+":"+string(m.State))
	}
	return fmt.Sprint(outcome.Status, result.Ready, missing), result
}

func TestWaitStartsOnlyWhatIsNeeded(t *testing.T) {
	unneeded := testkit.NewRecord(t)
	cfg := newConfig(t).mock("fs").mock("db", "--era", "modern").mock("browser", "--record", unneeded.Path)
	verdict, _ := cfg.gate("--need", "db,fs")
	testkit.Equal(t, "verdict", verdict, "0 [fs db] []")
	testkit.Equal(t, "starts of the other", len(unneeded.Starts()), 0)

	agent := filepath.Join(t.TempDir(), "agent.md")
	write(t, agent, "---\nname: reader\ntools: Read, mcp__fs__read\n---\nAlso mentions mcp__browser__open.\n")
	verdict, _ = cfg.gate("--agent", agent)
	testkit.Equal(t, "verdict for the agent", verdict, "0 [fs] []")

	typo := cfg.run("wait", "--need", "bd")
	testkit.Has(t, typo.Stderr, `"bd"`, "fs, db, browser")
	testkit.Equal(t, "status of a typo", typo.Status, 2)
}

func TestWaitReportsWhatIsMissing(t *testing.T) {
	cfg := newConfig(t).mock("fs").mock("dead", "--stderr", "DATABASE_URL is not set", "--exit", "1").
		entry("broken", jsonrpc.Value(`{"command":"x","args":{"a":1}}`))
	verdict, result := cfg.gate()
	testkit.Equal(t, "verdict", verdict, "1 [fs] [dead:failed broken:failed]")
	testkit.Has(t, result.Missing[0].Cause, "exited with status 1", "DATABASE_URL is not set")
	testkit.Has(t, cfg.run("wait").Stdout, "  ready    fs ", "  missing  dead    failed: exited", "1 of 3 servers ready")
}

func TestCatalogueIsNotReadiness(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs a Unix shell")
	}
	hang := filepath.Join(t.TempDir(), "hang")
	cfg := newConfig(t).command("search", append([]string{"sh", "-c", `[ -e "$0" ] && exec cat 3>&1 >/dev/null; exec "$@"`, hang},
		testkit.Mock(t, "search")...)...).warm()
	write(t, hang, "")
	verdict, result := cfg.gate("--deadline", "100ms")
	testkit.Equal(t, "verdict", verdict, "1 [] [search:starting]")
	testkit.Equal(t, "cause", result.Missing[0].Cause, "deadline of 100ms passed")
}

func TestWaitRunsTheJobOnlyWhenAllAreReady(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs a Unix shell")
	}
	cfg := newConfig(t).mock("fs")
	job := []string{"--", "sh", "-c", "echo ran; exit 42"}
	outcome := cfg.run("wait", job...)
	testkit.Equal(t, "output", outcome.Stdout, "ran\n")
	testkit.Equal(t, "status", outcome.Status, 42)
	testkit.Equal(t, "status after a signal", cfg.run("wait", "--", "sh", "-c", "kill -TERM $$").Status, -1)
	testkit.Equal(t, "status without a program", cfg.run("wait", "--", "no-such-program").Status, 127)

	outcome = cfg.mock("dead", "--exit", "1").run("wait", job...)
	testkit.Equal(t, "output", outcome.Stdout, "")
	testkit.Equal(t, "status", outcome.Status, 1)
}
