//go:build unix

// Package catalog tests where catalogues are learned and served, and when servers boot, through the binary.
package catalog

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// The names that two clients give. Codex lists only once.
const (
	claude = "claude-code"
	codex  = "codex-mcp-client"
)

// A desk is a user's home folder, with the repositories "shop" and "blog", and one server named "s".
type desk struct {
	t       *testing.T
	home    string
	command []string
	env     []string
}

// newDesk returns a desk whose server is a mock behind a shell script, which can see it as "$@".
// It notes the folder of each start in ~/starts, and boots only while there is no ~/shut.
func newDesk(t *testing.T, script string, flags ...string) *desk {
	t.Helper()
	t.Parallel()
	d := &desk{t: t, home: testkit.Scratch(t)}
	d.home, _ = filepath.EvalSymlinks(d.home)
	prelude := `pwd >> ~/starts; while [ -e ~/shut ]; do sleep 0.02; done; `
	d.command = slices.Concat([]string{"sh", "-c", prelude + script, "sh"}, testkit.Mock(t, "s", flags...))
	d.write("shop/.git/HEAD", "")
	d.write("shop/src/main.go", "")
	d.write("blog/.git/HEAD", "")
	return d
}

func (d *desk) path(name string) string { return filepath.Join(d.home, name) }

func (d *desk) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *desk) write(name, content string) {
	d.t.Helper()
	d.must(os.MkdirAll(filepath.Dir(d.path(name)), 0o700))
	d.must(os.WriteFile(d.path(name), []byte(content), 0o600))
}

// configure puts a command in Claude Code's own file, where it trusts the given projects.
func (d *desk) configure(command []string, trusted ...string) {
	type entry struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	type project struct {
		Trusted bool `json:"hasTrustDialogAccepted"`
	}
	config := struct {
		Servers  map[string]entry   `json:"mcpServers"`
		Projects map[string]project `json:"projects"`
	}{map[string]entry{"s": {command[0], command[1:]}}, map[string]project{}}
	for _, name := range trusted {
		config.Projects[d.path(name)] = project{true}
	}
	data, err := json.Marshal(config)
	d.must(err)
	d.write(".claude.json", string(data))
}

func (d *desk) cmd(folder string, args ...string) *exec.Cmd {
	cmd := testkit.Command(d.t, state.Dir(d.path(".preheat")), args...)
	cmd.Dir = d.path(folder)
	cmd.Env = slices.Concat([]string{"HOME=" + d.home, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}, d.env)
	return cmd
}

// preheat runs a command that must succeed, and returns what it printed.
func (d *desk) preheat(folder string, args ...string) string {
	d.t.Helper()
	outcome := testkit.RunCommand(d.t, d.cmd(folder, args...))
	if outcome.Status != 0 {
		d.t.Fatalf("preheat %s: %+v", args[0], outcome)
	}
	return outcome.Stdout
}

func (d *desk) onServer(command string, flags ...string) []string {
	return slices.Concat([]string{command, "--name", "s"}, flags, []string{"--"}, d.command)
}

// session returns a client that has finished its handshake.
func (d *desk) session(folder, client string, flags ...string) *testkit.Client {
	d.t.Helper()
	capabilities := jsonrpc.Value(`{"elicitation":{}}`)
	request := handshake.NewRequest(mcp.LatestLegacy, capabilities, jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(client))))
	c := testkit.Start(d.t, d.cmd(folder, d.onServer("run", flags...)...))
	c.Result(mcp.Initialize, string(request.Params))
	c.Notify(mcp.Initialized, "{}")
	return c
}

// cached returns the tools that a session gets while its server cannot boot, or "none".
func (d *desk) cached(folder, client string) string {
	d.t.Helper()
	d.write("shut", "")
	c := d.session(folder, client, "--stand-in", "50ms")
	tools := strings.Join(c.Tools(), " ")
	c.Kill()
	d.must(os.Remove(d.path("shut")))
	return strings.Replace(tools, "preheat_status", "none", 1)
}

// starts returns the folder of each start so far, by its name on the desk or as "scratch".
func (d *desk) starts() []string {
	data, _ := os.ReadFile(d.path("starts"))
	var folders []string
	for line := range strings.Lines(string(data)) {
		folder, onDesk := strings.CutPrefix(strings.TrimSpace(line), d.home+"/")
		if !onDesk {
			folder = "scratch"
		}
		folders = append(folders, folder)
	}
	return folders
}

func toolsFile(name string) string {
	return `[{"name":"` + name + `","inputSchema":{"type":"object"}}]`
}
