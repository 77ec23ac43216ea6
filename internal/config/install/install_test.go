package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/state/overrides"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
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
		"GEMINI_CLI_HOME": "", "MCP_TIMEOUT": "", "GOOSE_ALLOWLIST": "", "SHELL": "/bin/bash", "ZDOTDIR": "",
		script.PrefixVariable: "", state.Variable: "",
	} {
		t.Setenv(name, value)
	}
	for _, sw := range claudeSwitches {
		t.Setenv(sw.variable, "") // so that it is put back
		check(t, os.Unsetenv(sw.variable))
	}
	return Setup{Home: state.Dir(filepath.Join(dir, ".preheat")), Binary: Binary{Path: put(t, filepath.Join(dir, "bin", "preheat"), "the binary"), Copy: !script.Supported, OnPath: true}, system: dir}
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

// expect checks a file's content, in which SHIM stands for the program that entries name.
func expect(t failer, path, want string) {
	t.Helper()
	want = strings.ReplaceAll(want, `"SHIM"`, document.Quote(FindFolder().shim()))
	got := content(t, path)
	if got != want {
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
func carryOut(t failer, s Setup, plan Plan) (notes string) {
	t.Helper()
	if plan.Scripts != nil {
		check(t, plan.Scripts.Write())
	}
	for _, r := range plan.Rewrites {
		check(t, r.Err)
		notes += fmt.Sprint(r.Notes)
	}
	for _, r := range plan.Changing() {
		check(t, r.Write(s.Home))
	}
	plan.SaveRecords(s.Home)
	return notes
}

// selected returns what -c selects, or without a path what a bare command does.
func selected(t failer, s *Setup, paths []string) []*config.File {
	t.Helper()
	s.Named = len(paths) > 0
	if s.Named {
		return open(t, paths[0])
	}
	return config.Find(s.Only, false)
}

func planInstall(t failer, s Setup, path ...string) Plan {
	t.Helper()
	files := selected(t, &s, path)
	plan, err := s.Install(files)
	check(t, err)
	return plan
}

func install(t failer, s Setup, path ...string) (notes string) {
	t.Helper()
	return carryOut(t, s, planInstall(t, s, path...))
}

func uninstall(t failer, s Setup, path ...string) (notes string) {
	t.Helper()
	files := selected(t, &s, path)
	plan := s.Uninstall(files)
	defer s.Finish(plan)
	return carryOut(t, s, plan)
}

func needScripts(t *testing.T) {
	t.Helper()
	err := script.CanPrefix("")
	if err != nil {
		t.Skip(err)
	}
}

// chosenFlags is how the flags that install chooses for a file of no known client are written in a list.
const chosenFlags = `"--start", "auto", "--chosen", "start"`

var examples = []struct{ name, before, after string }{
	{"a.yaml", "extensions:\n  a:\n    cmd: x\n    args:\n      - # why\n        a long one,\n        folded\n      - |\n        block\n  b: {cmd: x, args: [&y y, 'two\n    lines']}\n",
		"extensions:\n  a:\n    cmd: \"SHIM\"\n    args:\n      - \"run\"\n      - \"--name\"\n      - \"a\"\n      - " + strings.ReplaceAll(chosenFlags, ", ", "\n      - ") +
			"\n      - \"--\"\n      - x\n      - # why\n        a long one,\n        folded\n      - |\n        block\n" +
			"  b: {cmd: \"SHIM\", args: [\"run\", \"--name\", \"b\", " + chosenFlags + ", \"--\", x, &y y, 'two\n    lines']}\n"},
	{"a.json", `{"mcpServers":{"a":{"command":"x"},"b":{"args":null,"command":"\u0079"}}}`,
		`{"mcpServers":{"a":{"command":"SHIM", "args": ["run", "--name", "a", ` + chosenFlags + `, "--", "x"]},` +
			`"b":{"args":["run", "--name", "b", ` + chosenFlags + `, "--", "\u0079"],"command":"SHIM"}}}`},
	{"a.json", "{\"servers\": {\"a\": {\r\n\t\"command\": \"x\", // why\r\n\t\"args\": [\r\n\t\t// first\r\n\t\t8,\r\n\t],\r\n}}}",
		"{\"servers\": {\"a\": {\r\n\t\"command\": \"SHIM\", // why\r\n\t\"args\": [\r\n\t\t\"run\", \"--name\", \"a\", " + chosenFlags +
			", \"--\", \"x\",\r\n\t\t// first\r\n\t\t8,\r\n\t],\r\n}}}"},
	{"opencode.json", `{"mcp": {"a": {"command": ["x", "{env:Y}"], "timeout": 5000}}}`,
		`{"mcp": {"a": {"command": ["SHIM", "run", "--name", "a", "--stand-in", "4.5s", "--start", "auto", ` +
			`"--client", "opencode", "--chosen", "stand-in,start", "--", "x", "{env:Y}"], "timeout": 5000}}}`},
	{"a.yaml", "extensions:\n  b:\n    args: # none\n    cmd: ${X}\n",
		"extensions:\n  b:\n    args: [\"run\", \"--name\", \"b\", " + chosenFlags + ", \"--\", \"${X}\"] # none\n    cmd: \"SHIM\"\n"},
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

func TestASecondRunMendsThePathAndChangesFlags(t *testing.T) {
	s := scratch(t)
	s.Options = options(t, "--deny rm* --call-timeout 1s --required")
	install(t, s, put(t, "a.json", `{"mcpServers": {"a": {"command": "/old/preheat", "args": ["run", "x"]},
		"far": {"command": "/old/preheat", "args": ["run", "--header", "A: b", "--url", "http://far"]}}}`))
	s.Home += "2"
	s.Options = options(t, "--start spare --call-timeout 0 --required=false")
	install(t, s, "a.json")
	entries := open(t, "a.json")[0].Entries
	for _, e := range entries {
		flags := strings.Join(e.Shim.Args(), " ")
		if flags != "--start spare --deny rm*" || e.Shim.Home != string(s.Home) || e.Shim.Wrapping.Chosen != nil {
			t.Errorf("%s has %q", e.Name, e.Argv)
		}
	}
	if entries[0].Argv[0] != FindFolder().shim() || !slices.Contains(entries[0].Argv, "--") || len(entries[1].Shim.Headers) != 1 {
		t.Errorf("the file holds %s", content(t, "a.json"))
	}
}

func options(t *testing.T, line string) server.Options {
	t.Helper()
	parsed, err := server.ParseOptions(strings.Fields(line))
	check(t, err)
	return parsed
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
		{"a.yaml", "extensions:\n  a: {cmd: npx, args: [oven]}", "malware"},
	} {
		notes := install(t, s, put(t, c[0], c[1]))
		if !strings.Contains(notes, c[2]) {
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
		expect(t, ".codex/config.toml", turnWaitLine("5000")+codex)
	}
}

func TestATrackedFileGetsNoPersonalPath(t *testing.T) {
	testkit.Program(t, "git")
	s := scratch(t)
	s.Home += "-elsewhere"
	const plain = `{"mcpServers": {"a": {"command": "x"}}}`
	tracked := put(t, "p/.cursor/mcp.json", plain)
	loose := put(t, "p/.roo/mcp.json", plain)
	check(t, exec.Command("git", "init", "p").Run())
	check(t, exec.Command("git", "-C", "p", "add", ".cursor").Run())

	s.Binary.OnPath = false
	testkit.Has(t, install(t, s, tracked), "PATH")
	expect(t, tracked, plain)

	s.Binary.OnPath = true
	const ownPath = `{"mcpServers": {"a": {"command": "x", "env": {"PATH": ".venv/bin"}}}}`
	install(t, s, put(t, tracked, ownPath))
	expect(t, tracked, ownPath)

	install(t, s, put(t, tracked, plain))
	const bare = `{"mcpServers": {"a": {"command": "preheat", "args": ["run", "--name", "a", "--start", "auto", "--client", "cursor", "--chosen", "start", "--", "x"]}}}`
	expect(t, tracked, bare)
	install(t, s, loose)
	testkit.Has(t, content(t, loose), document.Quote(FindFolder().shim()))
	check(t, exec.Command("git", "-C", "p", "add", ".roo").Run())
	install(t, s, loose)
	expect(t, loose, strings.Replace(bare, "cursor", "roo", 1))
}

func TestAFileInABareRepositoryOfDotfilesIsLeftAlone(t *testing.T) {
	testkit.Program(t, "git")
	s := scratch(t)
	tracked := put(t, ".cursor/mcp.json", oneServer)
	loose := put(t, ".kiro/settings/mcp.json", oneServer)
	check(t, exec.Command("git", "init", "--bare", ".cfg").Run())
	check(t, exec.Command("git", "--git-dir", ".cfg", "--work-tree", ".", "add", tracked).Run())
	testkit.Has(t, install(t, s), "git tracks this file")
	expect(t, tracked, oneServer)
	testkit.Has(t, content(t, loose), "preheat")
}

func TestInstallRefusesSudoInAnotherUsersHome(t *testing.T) {
	needScripts(t)
	s := scratch(t)
	t.Setenv("SUDO_UID", "1000")
	install(t, s)
	if os.Geteuid() == 0 {
		check(t, os.Chown(s.system, 1000, 1000))
	} else {
		t.Setenv("HOME", "/")
	}
	_, err := s.Install(nil)
	testkit.Has(t, fmt.Sprint(err), "run install as that user")
}

func TestAFileThatInstallDidNotChangeIsNotUninstalledUnasked(t *testing.T) {
	testkit.Program(t, "git")
	s := scratch(t)
	const teams = `{"mcpServers": {"a": {"command": "preheat", "args": ["run", "--name", "a", "--start", "lazy", "--client", "cursor", "--", "x"]}}}`
	path := put(t, "p/.cursor/mcp.json", teams)
	check(t, exec.Command("git", "init", "p").Run())
	check(t, exec.Command("git", "-C", "p", "add", ".cursor").Run())
	install(t, s, path)
	uninstall(t, s)
	expect(t, path, teams)
}

func TestAUsersFileThatTravelsIsWrappedOnlyIfItIsNamed(t *testing.T) {
	needScripts(t)
	s := scratch(t)
	synced := put(t, "Dropbox/cursor/mcp.json", oneServer)
	check(t, os.Symlink("Dropbox/cursor", ".cursor"))
	testkit.Has(t, install(t, s), "synced", "name it with -c")
	expect(t, synced, oneServer)

	put(t, synced, `{"mcpServers": {"a": {"command": "/old/preheat", "args": ["run", "--", "x"]}}}`)
	testkit.Has(t, install(t, s), "unwrapped")
	testkit.Lacks(t, content(t, synced), "preheat")

	install(t, s, ".cursor/mcp.json")
	install(t, s)
	testkit.Has(t, content(t, synced), `"command": "preheat"`)
}

func TestTheReviewShowsOnlyWhatChanges(t *testing.T) {
	s := scratch(t)
	s.Options = options(t, "--start lazy")
	plan := planInstall(t, s, put(t, "a.json", `{"mcpServers": {"a": {"command": "x", "args": ["-p", "hunter2", "me:hunter2@tcp(db)/shop"]},
		"b": {"command": "y hunter2"},
		"c": {"command": "preheat", "args": ["run", "--on-failure", "curl hooks/hunter2", "--start", "spare", "--", "x", "hunter2"]},
		"d": {"command": "preheat", "args": ["run", "--name", "d", "--header", "X-Id: hunter2", "--url", "http://far/hunter2"]}}}`))
	shown := fmt.Sprint(plan.Rewrites[0].Changes)
	testkit.Has(t, shown, "run --name a --start lazy", "--start spare")
	testkit.Lacks(t, shown, "hunter2")
}

func TestOnlyWhatItsClientWouldStartIsStarted(t *testing.T) {
	s := scratch(t)
	local := func(project string, trusted bool) string {
		dir := filepath.Dir(put(t, filepath.Join(s.system, project, "README"), ""))
		return fmt.Sprintf(`%q: {"hasTrustDialogAccepted": %v, "mcpServers": {%q: {"command": "x"}}}`, filepath.ToSlash(dir), trusted, project)
	}
	put(t, ".claude.json", `{"mcpServers": {"mine": {"command": "x"}, "banned": {"command": "y"}, "off": {"command": "z"}},
		"projects": {`+local("shop", true)+", "+local("cloned", false)+`}}`)
	put(t, ".claude/settings.json", `{"deniedMcpServers": [{"serverCommand": ["y"]}]}`)
	check(t, overrides.List{{Name: "off", Off: new(true)}}.Save(s.Home))
	var started []string
	for _, start := range planInstall(t, s).Starts {
		if start.Refusal == "" {
			started = append(started, start.Entry.Name)
		}
	}
	testkit.Equal(t, "started", strings.Join(started, " "), "mine shop")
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
		notes := carryOut(t, s, Plan{Rewrites: s.SetTimeouts([]Timeouts{{e, c.start, c.call}})})
		if !strings.Contains(notes, c.note) {
			t.Errorf("%s: noted %s, want %q", c.path, notes, c.note)
		}
		expect(t, c.path, c.after)
	}

	s := scratch(t)
	e := open(t, put(t, "a.json", usual(`"command": "x"`)))[0].Entries[0]
	err := s.SetTimeouts([]Timeouts{{e, second, second}})[0].Err
	if err == nil || !strings.Contains(err.Error(), "--client") {
		t.Errorf("for a file of unknown units: %v", err)
	}
}
