package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// A failer is what *testing.T and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// scratch makes a new home folder, works in it, and returns a setup that touches nothing outside.
func scratch(t testing.TB) Setup {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	t.Chdir(dir)
	for name, value := range map[string]string{
		"HOME": dir, "USERPROFILE": dir, "APPDATA": dir, "XDG_CONFIG_HOME": "", "CLAUDE_CONFIG_DIR": "", "CODEX_HOME": "",
		"GEMINI_CLI_HOME": "", "MCP_TIMEOUT": "", "GOOSE_ALLOWLIST": "",
	} {
		t.Setenv(name, value)
	}
	return Setup{Home: state.Dir(filepath.Join(dir, ".preheat")), Binary: Binary{Path: "/bin/preheat", OnPath: true}, system: dir}
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func put(t failer, path, content string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func content(t failer, path string) string {
	t.Helper()
	raw, err := os.ReadFile(path)
	check(t, err)
	return string(raw)
}

func expect(t failer, path, want string) {
	t.Helper()
	if got := content(t, path); got != want {
		t.Fatalf("%s holds\n%s\nwant\n%s", path, got, want)
	}
}

func open(t failer, path string) []*config.File {
	t.Helper()
	file, err := config.Read(path, nil)
	check(t, err)
	return []*config.File{file}
}

// carryOut writes a plan and returns its notes.
func carryOut(t failer, s Setup, plan []*Rewrite) (notes string) {
	t.Helper()
	for _, r := range plan {
		check(t, r.Err)
		if notes += fmt.Sprint(r.Notes); len(r.Changes) > 0 {
			check(t, r.Write(s.Home))
		}
	}
	return notes
}

func install(t failer, s Setup, path string) (notes string) {
	t.Helper()
	return carryOut(t, s, s.Install(open(t, path)))
}

func uninstall(t failer, s Setup, path string) (notes string) {
	t.Helper()
	return carryOut(t, s, s.Uninstall(open(t, path), false))
}

var examples = []struct{ name, before, after string }{
	{"a.yaml", "extensions:\n  a:\n    cmd: x\n    args:\n      - # why\n        a long one,\n        folded\n      - |\n        block\n  b: {cmd: x, args: [&y y, 'two\n    lines']}\n",
		"extensions:\n  a:\n    cmd: \"/bin/preheat\"\n    args:\n      - \"run\"\n      - \"--name\"\n      - \"a\"\n      - \"--\"\n      - x\n      - # why\n        a long one,\n        folded\n      - |\n        block\n" +
			"  b: {cmd: \"/bin/preheat\", args: [\"run\", \"--name\", \"b\", \"--\", x, &y y, 'two\n    lines']}\n"},
	{"a.json", `{"mcpServers":{"a":{"command":"x"},"b":{"args":null,"command":"\u0079"}}}`,
		`{"mcpServers":{"a":{"command":"/bin/preheat", "args": ["run", "--name", "a", "--", "x"]},"b":{"args":["run", "--name", "b", "--", "\u0079"],"command":"/bin/preheat"}}}`},
	{"a.json", "{\"servers\": {\"a\": {\r\n\t\"command\": \"x\", // why\r\n\t\"args\": [\r\n\t\t// first\r\n\t\t8,\r\n\t],\r\n}}}",
		"{\"servers\": {\"a\": {\r\n\t\"command\": \"/bin/preheat\", // why\r\n\t\"args\": [\r\n\t\t\"run\", \"--name\", \"a\", \"--\", \"x\",\r\n\t\t// first\r\n\t\t8,\r\n\t],\r\n}}}"},
	{"opencode.json", `{"mcp": {"a": {"command": ["x", "{env:Y}"], "timeout": 5000}}}`,
		`{"mcp": {"a": {"command": ["/bin/preheat", "run", "--name", "a", "--stand-in", "4.5s", "--", "x", "{env:Y}"], "timeout": 5000}}}`},
	{"a.toml", "[mcp_servers]\n a.command = 'C:\\x' # why\n a.required = true\n a.startup_timeout_sec = 45",
		"[mcp_servers]\n a.command = \"/bin/preheat\" # why\n a.args = [\"run\", \"--name\", \"a\", \"--stand-in\", \"43s\", \"--required\", \"--\", 'C:\\x']\n a.required = true\n a.startup_timeout_sec = 45"},
	{"a.yaml", "extensions:\n  a:\n    cmd: x\n    args:\n    - y # why\n  b:\n    args: # none\n    cmd: ${X}\n",
		"extensions:\n  a:\n    cmd: \"/bin/preheat\"\n    args:\n    - \"run\"\n    - \"--name\"\n    - \"a\"\n    - \"--\"\n    - x\n    - y # why\n  b:\n    args: [\"run\", \"--name\", \"b\", \"--\", \"${X}\"] # none\n    cmd: \"/bin/preheat\"\n"},
}

func TestEntriesAreWrappedInTheirFilesOwnStyle(t *testing.T) {
	s := scratch(t)
	for _, c := range examples {
		install(t, s, put(t, c.name, c.before))
		expect(t, c.name, c.after)
		uninstall(t, s, c.name)
		expect(t, c.name, c.before)
	}
}

func TestASecondRunMendsThePathAndAddsFlags(t *testing.T) {
	s := scratch(t)
	s.Options = server.Options{Deny: []string{"rm*"}}
	install(t, s, put(t, "a.json", `{"mcpServers": {"a": {"command": "x", "args": []},
		"far": {"command": "/old/preheat", "args": ["run", "--deny=rm*", "--url", "http://far"]}}}`))
	s.Binary.Path, s.Options = "/new/preheat", server.Options{}
	install(t, s, "a.json")
	expect(t, "a.json", `{"mcpServers": {"a": {"command": "/new/preheat", "args": ["run", "--name", "a", "--deny", "rm*", "--", "x"]},
		"far": {"command": "/new/preheat", "args": ["run", "--deny=rm*", "--url", "http://far"]}}}`)

	s.Home, s.Options = s.Home+"2", server.Options{Start: server.Spare}
	install(t, s, "a.json")
	for _, e := range open(t, "a.json")[0].Entries {
		if shim := e.Shim; shim.Start != server.Spare || shim.Home != string(s.Home) || shim.Permits("rmdir") {
			t.Errorf("%s has %q", e.Name, e.Argv)
		}
	}
}

func TestUninstallKeepsWhatChangedSince(t *testing.T) {
	s := scratch(t)
	install(t, s, put(t, "a.yaml", "extensions:\n  a: {cmd: x, args: []}\n  b: {cmd: x}\n  c: {cmd: x}\n"))
	put(t, "a.yaml", `new: 1
extensions:
  a:
    args: # written anew by the client
    - run
    - --
    - x
    cmd: /bin/preheat
  b:
    cmd: /bin/preheat
    args: [run, --name, b, --, "y", --added]
  c:
    args:
      - run
      - --
      - x
    cmd: /bin/preheat
`)
	uninstall(t, s, "a.yaml")
	expect(t, "a.yaml", `new: 1
extensions:
  a:
    args: [] # written anew by the client
    cmd: x
  b:
    cmd: "y"
    args: [--added]
  c:
    cmd: x
`)

	put(t, "a.json", "{\"mcpServers\": {\"a\": {\"command\": \"preheat\", \"args\": [\n  \"run\",\n  \"--\",\n  \"x\"\n]}}}")
	uninstall(t, s, "a.json")
	expect(t, "a.json", `{"mcpServers": {"a": {"command": "x", "args": []}}}`)
}

func TestSomeEntriesAreLeftAloneWithAReason(t *testing.T) {
	s := scratch(t)
	entry := func(keys string) string { return `{"servers": {"a": {` + keys + `}}}` }
	for _, c := range [][3]string{
		{"a.json", entry(`"url": "http://a"`), "remote"},
		{"a.json", entry(`"command": "x", "disabled": true`), "disabled"},
		{"a.json", entry(`"command": "x", "sandboxEnabled": true`), "sandbox"},
		{"a.json", entry(`"command": "node", "dev": {"debug": {"type": "node"}}`), "debugger"},
		{"a.json", entry(`"command": "preheat", "args": ["serve"]`), "gateway"},
		{"a.json", entry(`"command": "npx", "args": ["preheat", "run", "--", "x"]`), "already starts preheat"},
		{"a.json", entry(`"command": "x", "args": [{}]`), "line 1: the command and each argument"},
		{".gemini/settings.json", `{"tools": {"sandbox": "docker"}, "mcpServers": {"a": {"command": "x"}}}`, "sandbox"},
		{"a.yaml", "extensions:\n  a: {cmd: x, args: &shared [y]}", "anchor"},
		{"a.yaml", "GOOSE_ALLOWLIST: http://list\nextensions:\n  a: {cmd: x}", "GOOSE_ALLOWLIST"},
	} {
		if notes := install(t, s, put(t, c[0], c[1])); !strings.Contains(notes, c[2]) {
			t.Errorf("%s: noted %s, want %q", c[1], notes, c[2])
		}
		expect(t, c[0], c[1])
	}
}

func TestARuleOnACommandIsNeverDodgedOrTrippedOver(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the paths of managed settings here are Linux's")
	}
	const config = `{"mcpServers": {"a": {"command": "${X:-x}", "args": ["y"]}, "b": {"command": "b"}}, "projects": {%q: {}}}`
	for _, c := range []struct{ file, rules, wrapped string }{
		{"etc/claude-code/managed-settings.json", `{"deniedMcpServers": [{"serverCommand": ["x", "y"]}]}`, "b"},
		{"etc/claude-code/managed-settings.d/1.json", `{"allowedMcpServers": [{"serverCommand": ["x", "y"]}]}`, ""},
		{"etc/claude-code/managed-settings.json", `{"deniedMcpServers": `, ""},
		{".claude/settings.json", `{"deniedMcpServers": [{"serverName": "b"}, {"serverCommand": ["x"]}]}`, "a"},
		{".claude/settings.json", `{"allowedMcpServers": [{"serverName": "a"}, {"serverName": "b"}]}`, "ab"},
		{"known/.claude/settings.local.json", `{"allowedMcpServers": [{"serverCommand": ["b"]}]}`, "a"},
	} {
		s := scratch(t)
		put(t, c.file, c.rules)
		install(t, s, put(t, ".claude.json", fmt.Sprintf(config, filepath.Join(s.system, "known"))))
		var wrapped string
		for _, e := range open(t, ".claude.json")[0].Entries {
			if e.Shim != nil {
				wrapped += e.Name
			}
		}
		if wrapped != c.wrapped {
			t.Errorf("with %s in %s: wrapped %q, want %q", c.rules, c.file, wrapped, c.wrapped)
		}
	}

	s := scratch(t)
	const plain = `{"mcpServers": {"a": {"command": "x"}}}`
	install(t, s, put(t, ".claude.json", plain))
	put(t, "etc/claude-code/managed-settings.json", `{"deniedMcpServers": [{"serverCommand": ["x"]}]}`)
	install(t, s, ".claude.json")
	expect(t, ".claude.json", plain)

	const codex = "[mcp_servers]\na = {command = 'x', args = ['y']}\nb.command = 'z'"
	install(t, s, put(t, ".codex/config.toml", codex))
	put(t, "etc/codex/requirements.toml", "[mcp_servers]\na.identity.command = 'x'\nb.identity.command.executable = 'z'")
	for range 2 { // it unwraps them, and then leaves them
		install(t, s, ".codex/config.toml")
		expect(t, ".codex/config.toml", codex)
	}
}

func TestATrackedFileGetsNoPersonalPath(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	s := scratch(t)
	s.Home += "-elsewhere"
	const plain = `{"mcpServers": {"a": {"command": "x"}}}`
	tracked, loose := put(t, "p/.cursor/mcp.json", plain), put(t, "p/.roo/mcp.json", plain)
	check(t, exec.Command("git", "init", "p").Run())
	check(t, exec.Command("git", "-C", "p", "add", ".cursor").Run())

	s.Binary.OnPath = false
	if notes := install(t, s, tracked); !strings.Contains(notes, "PATH") {
		t.Errorf("noted %s", notes)
	}
	expect(t, tracked, plain)

	s.Binary.OnPath = true
	const ownPath = `{"mcpServers": {"a": {"command": "x", "env": {"PATH": ".venv/bin"}}}}`
	install(t, s, put(t, tracked, ownPath))
	expect(t, tracked, ownPath)

	install(t, s, put(t, tracked, plain))
	expect(t, tracked, `{"mcpServers": {"a": {"command": "preheat", "args": ["run", "--name", "a", "--", "x"]}}}`)
	if install(t, s, loose); !strings.Contains(content(t, loose), "/bin/preheat") {
		t.Errorf("the untracked file holds %s", content(t, loose))
	}
	check(t, exec.Command("git", "-C", "p", "add", ".roo").Run())
	install(t, s, loose)
	expect(t, loose, content(t, tracked))
}

func TestTheDiffHoldsNoSecret(t *testing.T) {
	s := scratch(t)
	plan := s.Install(open(t, put(t, "a.json", `{"mcpServers": {"a": {"command": "x", "env": {"API_KEY": "hunter2-env"}, "args": [
		"hunter2-env", "--token", "hunter2-flag", "--password=hunter2-\"joined", "postgres://me:hunter2-url@db", "https://x?key=hunter2-query",
		"-e", "DB_SECRET=hunter2-docker", "--header", "Authorization: Bearer hunter2-header", "{\"apiKey\": \"hunter2-json\"}", "plain"]},
		"b": {"command": "y --api-key hunter2-line plain"}}}`)))
	if diff := fmt.Sprint(plan[0].Changes); strings.Contains(diff, "hunter2") || strings.Count(diff, "plain") != 4 {
		t.Errorf("the diff is %s", diff)
	}
}

func TestTimeoutsGoWhereEachClientReadsThem(t *testing.T) {
	const second = time.Second
	usual := func(keys string) string { return `{"mcpServers": {"a": {` + keys + `}}}` }
	shim := func(flags string) string {
		return `"command": "preheat", "args": ["run", "--name", "a", ` + flags + `"--", "x"]`
	}
	for _, c := range []struct {
		path, before, after, note string
		start, call               time.Duration
	}{
		{".codex/config.toml", "[mcp_servers.a]\ncommand = 'x'\ntool_timeout_sec = 1.5\n[mcp_servers.a.env]\nA = 'b'",
			"[mcp_servers.a]\ncommand = 'x'\ntool_timeout_sec = 7\nstartup_timeout_sec = 6\n[mcp_servers.a.env]\nA = 'b'", "", 5100 * time.Millisecond, 7 * second},
		{".gemini/settings.json", usual(shim(`"--stand-in", "1s", `)), usual(shim(`"--stand-in", "38s", `) + `, "timeout": 40000`), "", 40 * second, 9 * second},
		{".gemini/settings.json", usual(`"command": "x", "timeout": 90000`), usual(`"command": "x", "timeout": 90000`), "", 5 * second, 0},
		{".claude.json", usual(shim("")), usual(shim(`"--start-timeout", "8s", `) + `, "timeout": 5000`), "MCP_TIMEOUT", 8 * second, 5 * second},
		{".gemini/config/mcp_config.json", usual(shim("")), usual(shim(`"--call-timeout", "5s", `)), "try timeoutSeconds: 5", 0, 5 * second},
		{".cursor/mcp.json", usual(`"command": "x"`), usual(`"command": "x"`), "no key", 5 * second, 0},
		{".continue/config.yaml", "mcpServers:\n- name: a\n  command: x\n  env:\n    A: b\n", "mcpServers:\n- name: a\n  command: x\n  connectionTimeout: 5000\n  env:\n    A: b\n", "", 5 * second, 0},
	} {
		s := scratch(t)
		e := open(t, put(t, c.path, c.before))[0].Entries[0]
		if notes := carryOut(t, s, s.SetTimeouts([]Timeouts{{e, c.start, c.call}})); !strings.Contains(notes, c.note) {
			t.Errorf("%s: noted %s, want %q", c.path, notes, c.note)
		}
		expect(t, c.path, c.after)
	}

	s := scratch(t)
	e := open(t, put(t, "a.json", usual(`"command": "x"`)))[0].Entries[0]
	if err := s.SetTimeouts([]Timeouts{{e, second, second}})[0].Err; err == nil || !strings.Contains(err.Error(), "--client") {
		t.Errorf("for a file of unknown units: %v", err)
	}
}

func TestShortAndUnnamedSecretsAreMaskedToo(t *testing.T) {
	for line, want := range map[string]string{
		"--password|pw|--no-auth|--read-only":                     "--password [redacted] --no-auth --read-only",
		"Server=db;Password=pw;User=me":                           "Server=db;Password=[redacted];User=me",
		"-c|x --token t --port 80":                                "-c 'x --token [redacted] --port 80'",
		`{"db":{"apiKey":"k"}}`:                                   `'{"db":{"apiKey":"[redacted]"}}'`,
		"ghp_abcdefghijklmnop|sk-proj-abc-def-ghi":                "[redacted] [redacted]",
		"https://h/s/ZGVmZ2hpamtsbW5v/mcp":                        "https://h/s/[redacted]/mcp",
		"-k|3f2b8c1e-9d4a-4e7b-8a6c-1f0e2d3c4b5a":                 "-k [redacted]",
		"@modelcontextprotocol/server-sequential-thinking@2026.1": "@modelcontextprotocol/server-sequential-thinking@2026.1",
		"--key|${KEY}|--key=${input:key}":                         "--key ${KEY} --key=${input:key}",
	} {
		if got := masked(strings.Split(line, "|"), nil); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
