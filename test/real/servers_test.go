package real_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/inspect/doctor"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/testkit/npmregistry"
)

type server struct {
	name    string
	command []string
	calls   []call
}

func tool(name, arguments, want string) call {
	return call{Name: name, Arguments: jsonrpc.Value(arguments), want: want}
}

func node(t *testing.T, pkg, entry string, args ...string) []string {
	t.Helper()
	return append([]string{testkit.Program(t, "node"), filepath.Join(testkit.NodeModule(t, pkg), entry)}, args...)
}

func everything(t *testing.T) []string {
	t.Helper()
	return node(t, "@modelcontextprotocol/server-everything", "dist/index.js")
}

// realServers returns servers from npm that keep their files in dir. Their calls give the same result each time.
func realServers(t *testing.T, dir string) []server {
	t.Helper()
	note := filepath.Join(dir, "note.txt")
	if err := os.WriteFile(note, []byte(strings.Repeat("café ☕ \"quoted\"\n", 20_000)), 0o600); err != nil {
		t.Fatal(err)
	}
	path := `{"path":` + string(jsonrpc.String(note)) + `}`
	memory := "MEMORY_FILE_PATH=" + filepath.Join(dir, "memory.jsonl")
	return []server{
		{"everything", everything(t), []call{
			tool("get-sum", `{"a":2,"b":40}`, "42"),
			tool("get-tiny-image", `{}`, "image/png"),
			tool("get-structured-content", `{"location":"Chicago"}`, "structuredContent"),
			tool("get-sum", `{"a":"two"}`, "isError"),
			tool("no-such-tool", `{}`, "not found"),
		}},
		{"filesystem", node(t, "@modelcontextprotocol/server-filesystem", "dist/index.js", dir), []call{
			tool("read_text_file", path, "café ☕"),
			tool("list_allowed_directories", `{}`, filepath.Base(dir)),
		}},
		{"memory", append([]string{"env", memory}, node(t, "@modelcontextprotocol/server-memory", "dist/index.js")...), []call{
			tool("create_entities", `{"entities":[{"name":"kettle","entityType":"thing","observations":["warm"]}]}`, "kettle"),
			tool("read_graph", `{}`, "warm"),
			tool("delete_entities", `{"entityNames":["kettle"]}`, "deleted"),
		}},
		{"sequential-thinking", node(t, "@modelcontextprotocol/server-sequential-thinking", "dist/index.js"), []call{
			tool("sequentialthinking", `{"thought":"boil","nextThoughtNeeded":false,"thoughtNumber":1,"totalThoughts":1}`, "thoughtHistoryLength"),
		}},
		// Its complaint about the browser shows that the call arrived.
		{"playwright", node(t, "@playwright/mcp", "cli.js", "--isolated", "--executable-path", filepath.Join(dir, "no-browser")), []call{
			tool("browser_navigate", `{"url":"about:blank"}`, "no-browser"),
		}},
	}
}

func TestRealServersAnswerAlikeEveryWay(t *testing.T) {
	t.Parallel()
	dir := testkit.Scratch(t)
	for _, s := range realServers(t, dir) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			seen := everyWay(t, s.command, func(w way) transcript { return rawSession(t, w, dir, s.calls) })
			if len(seen[mcp.Tools.Method()].Get("tools")) < 100 {
				t.Errorf("the tools are %s", seen[mcp.Tools.Method()])
			}
		})
	}
}

func TestARealServerAnswersAlikeWithoutNpx(t *testing.T) {
	t.Parallel()
	dir := testkit.Scratch(t)
	calls := realServers(t, dir)[0].calls
	registry := npmregistry.Start()
	defer registry.Close()
	npmrc := filepath.Join(dir, ".npmrc")
	err := errors.Join(
		registry.PublishInstalled(filepath.Join(testkit.Root(), "test", "npm")),
		os.WriteFile(npmrc, []byte(registry.Npmrc()), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	line := []string{
		testkit.Program(t, "npx"), "-y", "--prefer-offline", "--registry", registry.URL(), "--userconfig", npmrc,
		"--cache", filepath.Join(dir, "cache"), "@modelcontextprotocol/server-everything",
	}
	gate := filepath.Join(dir, "gate")
	want := rawSession(t, way{line, gate}, dir, calls)

	// Were npx to run now, it would find no registry and none of its downloads.
	registry.Close()
	err = os.RemoveAll(filepath.Join(dir, "cache", "_cacache"))
	if err != nil {
		t.Fatal(err)
	}
	shim := way{append([]string{testkit.Binary(t), "run", "--home", string(testkit.Home(t)), "--"}, line...), gate}
	compare(t, "cold", rawSession(t, shim, dir, calls), want)
	compare(t, "cached", rawSession(t, shim, dir, calls), want)
}

// rawSession opens as Claude Code and Codex do: with discover, and with initialize if that is refused.
func rawSession(t *testing.T, w way, dir string, calls []call) transcript {
	cmd := exec.Command(w.Command[0], w.Command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "HOME="+dir)
	c := testkit.Start(t, cmd)
	defer c.Close()

	discover := c.Discover()
	seen := transcript{"discover's code": jsonrpc.Int(discover.Code()), "handshake": discover.Body}
	if discover.Kind == jsonrpc.Error {
		seen["handshake"] = c.Initialize()
	}
	for list := range mcp.Lists {
		if seen["handshake"].Get("capabilities", list.Capability()).Present() {
			seen[list.Method()] = c.List(list)
			// The one intended difference: preheat may always announce a change.
			seen["handshake"] = seen["handshake"].Set(nil, "capabilities", list.Capability(), "listChanged")
		}
	}
	w.openGate(t)
	for _, call := range calls {
		reply := c.Request(mcp.CallTool, testkit.CallParams(call.Name, string(call.Arguments)))
		seen[call.Name+string(call.Arguments)] = reply.Body
		if !strings.Contains(string(reply.Body), call.want) {
			t.Errorf("%s gave %.300s, want %q in it", call.Name, reply.Body, call.want)
		}
	}
	return seen
}

func TestDoctorFindsNoFaultInRealServers(t *testing.T) {
	t.Parallel()
	dir := testkit.Scratch(t)
	config := testkit.Commands{}
	for _, s := range realServers(t, dir) {
		config[s.name] = s.command
	}
	cmd := testkit.Command(t, testkit.Home(t), "doctor", "--json", "--timeout", "55s", "--client", "claude-code", "-c", config.File(t))
	cmd.Dir = dir
	cmd.Env = append(cmd.Env, "HOME="+dir, "CLAUDE_CONFIG_DIR="+dir, "MCP_TIMEOUT=60000")
	outcome := testkit.RunCommand(t, cmd)
	var report doctor.Report
	if err := json.Unmarshal([]byte(outcome.Stdout), &report); err != nil || outcome.Status != 0 || len(report.Servers) != len(config) {
		t.Fatalf("exit status %d\n%s%s", outcome.Status, outcome.Stdout, outcome.Stderr)
	}
	for _, f := range report.Findings {
		if f.Severity != doctor.Info && f.Code != doctor.Slow { // which they may well be
			t.Errorf("false finding: %+v", f)
		}
	}
}
