package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// scratchHome moves every place that is searched into a new folder, and works in a project there.
func scratchHome(t *testing.T) (home string) {
	home, _ = filepath.EvalSymlinks(t.TempDir())
	for _, name := range []string{"HOME", "USERPROFILE"} {
		t.Setenv(name, home)
	}
	t.Setenv("APPDATA", filepath.Join(home, "AppData"))
	for _, name := range []string{
		"XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME",
		"OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "CLINE_DIR", "CLINE_DATA_DIR", "CLINE_MCP_SETTINGS_PATH", "GEMINI_SANDBOX",
		"CLAUDE_PROJECT_DIR", "LOCALAPPDATA", "GOOSE_ALLOWLIST", "PREHEAT_HOME", "CONTINUE_GLOBAL_DIR", "MCP_TIMEOUT", "MCP_TOOL_TIMEOUT",
	} {
		t.Setenv(name, "")
	}
	t.Chdir(filepath.Dir(put(t, filepath.Join(home, "project", ".git"), "")))
	return home
}

func put(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustRead(t *testing.T, path, id string) *File {
	t.Helper()
	client, _ := ByID(id)
	file, err := Read(path, client)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func summary(entries []Entry) string {
	var lines []string
	for _, e := range entries {
		line := fmt.Sprintf("%s %s %s%s", e.Name, e.Transport, strings.Join(e.Argv, "|"), e.URL)
		if e.Disabled {
			line += " off"
		}
		if e.Err != nil {
			line = fmt.Sprintf("%s broken at %d: %v", e.Name, e.Line(), e.Cause())
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

var samples = []struct{ client, name, text, want string }{
	{"claude-code", "a.json", `{"mcpServers": {"mail": {"command": "mail-mcp"}},
		"projects": {"/p": {"mcpServers": {"ci": {"type": "sse", "url": "http://ci"}}, "disabledMcpServers": ["ci"]}}}`,
		"mail stdio mail-mcp; ci sse http://ci off"},
	{"claude-desktop", "a.json", `{"preferences": {}, "mcpServers": {"Büro": {"command": "C:\\b.cmd", "args": ["--port", 80, true, ""]}}}`,
		`Büro stdio C:\b.cmd|--port|80|true|`},
	{"codex", "a.toml", "[mcp_servers]\nmail = {command = 'm', enabled = false}\nci.url = 'http://ci'\n[mcp_servers.'a.b']\ncommand = 'x'\nargs = [\n'y', # z\n]\n",
		"mail stdio m off; ci http http://ci; a.b stdio x|y"},
	{"gemini-cli", "a.json", "{\"mcp\": {\"allowed\": [\"a\", \"b\"], \"excluded\": [\"b\"]}, // policy\n" +
		`"mcpServers": {"a": {"command": "old", "httpUrl": "http://a"}, "b": {"command": "b"}, "c": {"command": "c"}}}`,
		"a http http://a; b stdio b off; c stdio c off"},
	{"antigravity", "a.json", `{"mcpServers": {"a": {"command": "1"}, "b": {"command": "b", "enabled": false, "timeoutSeconds": 9}, "a": {"command": "2"}}}`,
		"b stdio b; a stdio 2"},
	{"vscode", "a.json", "{\"servers\": {\n// \"old\": {\"command\": \"x\"},\n\"new\": {\"command\": \"y\", \"args\": [\"z\",],},},}", "new stdio y|z"},
	{"vscode", "a.json", `{"mcp": {"servers": {"a": {"command": "a"}}}}`, "a stdio a"},
	{"copilot-cli", "a.json", `{"mcpServers":{"a":{"type":"local","command":"a","args":null,"tools":["*"]}}}`, "a stdio a"},
	{"windsurf", "a.json", `{"mcpServers": {"a": {"serverUrl": "http://a", "disabled": "true"}}}`, "a http http://a off"},
	{"zed", "a.json", `{"context_servers": {"ext": {"settings": {}}, "old": {"command": {"path": "p", "args": ["q"]}}}}`, "old stdio p|q"},
	{"opencode", "a.jsonc", `{"mcp": {"servers": {"type": "local", "command": ["a", "b"]}, "switch": {"enabled": false}}}`, "servers stdio a|b"},
	{"cline", "a.json", `{"mcpServers": {"a": {"transport": {"type": "stdio", "command": "a"}, "disabled": true}, "b": {"url": "http://b"}}}`,
		"a stdio a off; b sse http://b"},
	{"roo", "a.json", `{"mcpServers": {"a": {"type": "streamable-http", "url": "http://a", "alwaysAllow": []}}}`, "a http http://a"},
	{"goose", "a.yaml", "extensions:\n  dev: {type: builtin}\n  a:\n    cmd: a\n    args:\n    - 010\n    enabled: false\n  b:\n    type: streamable_http\n    uri: http://b\n",
		"a stdio a|010 off; b http http://b"},
	{"codex", "a.bak", "[mcp_servers.a]\ncommand = 'a'", "a stdio a"},
	{"goose", "a.bak", "extensions:\n  a: {cmd: a}", "a stdio a"},
	{"continue", "a.yaml", "mcpServers:\n  - uses: x/y\n  - name: A b\n    command: a\n", "A b stdio a"},
	{"unknown", "a.json", `{"mcpServers": {"a": {"comand": "a"}, "b": {"command": {}}, "c": {"disabled": true}, "// d": "a note"}}`,
		"a broken at 1: it has no command and no url; b broken at 1: it has no command and no url"},
	{"unknown", "a.json", "{\"mcpServers\": {\n\"a\": 3,\n\"b\": {\"args\": []},\n\"c\": {\"command\": \"c\", \"args\": \"-y\"},\n\"d\": {\"command\": \"d\"}}}",
		"a broken at 2: it must be an object with a command or a url; b broken at 3: it has no command and no url; c broken at 4: args must be a list; d stdio d"},
}

func TestEachShapeIsRecognisedAndReadHoweverItIsSaved(t *testing.T) {
	scratchHome(t)
	savers := map[string]func(string) string{
		"as it is": func(s string) string { return s },
		"BOM":      func(s string) string { return "\ufeff" + s },
		"CRLF":     func(s string) string { return strings.ReplaceAll(s+"\n", "\n", "\r\n") },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	}
	for _, c := range samples {
		for way, save := range savers {
			file := mustRead(t, put(t, c.name, save(c.text)), "")
			if got := summary(file.Entries); got != c.want || file.Client.ID != c.client || !file.Guessed {
				t.Errorf("%s, %s: read by %s as\n%s\nwant\n%s", c.client, way, file.Client.ID, got, c.want)
			}
		}
	}
}

func TestAFileThatCannotBeReadIsNamedWithItsCause(t *testing.T) {
	scratchHome(t)
	if err := os.Truncate(put(t, "huge.json", ""), MaxFile+1); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{put(t, "broken.json", "{\n{"), "broken.json: line 2: "},
		{put(t, "broken.bak", "{a: 1}"), "broken.bak: line 1: "},
		{put(t, "list.json", "[]"), "list.json: this is no MCP config"},
		{put(t, "text.json", `{"mcpServers": "x"}`), "text.json: line 1: mcpServers must hold"},
		{put(t, "typo.json", `{"MCPServers": {"a": {}}}`), `line 1: servers belong under "mcpServers", so "MCPServers" is not read`},
		{put(t, "flat.json", `{"a": {"command": "x"}}`), `so "a" is not read`},
		{put(t, ".vscode/mcp.json", `{"mcpServers": {"a": {}}}`), `belong under "servers"`},
		{"huge.json", "huge.json: it is larger than the limit of 64 MiB"},
		{"absent.json", "absent.json: "},
	} {
		if _, err := Read(c[0], nil); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want %q", err, c[1])
		}
	}
}

func TestEveryPlaceInTheTableIsSearchedAndRecognised(t *testing.T) {
	scratchHome(t)
	here, _ := os.Getwd()
	for i := range table {
		client := &table[i]
		var want []string
		for _, file := range client.userFiles() {
			path := file.Path
			want = append(want, put(t, path, ""))
			if file := mustRead(t, path, ""); file.Client != client || file.Scope != User || file.Guessed {
				t.Errorf("%s is taken for %s's, in scope %v", path, file.Client.ID, file.Scope)
			}
		}
		users := len(want)
		for _, pattern := range client.project {
			want = append(want, put(t, filepath.Join(here, strings.ReplaceAll(pattern, "*", "x")), ""))
		}
		for project, want := range map[bool][]string{false: want[:users], true: want} {
			var got []string
			for _, file := range Find(client, project) {
				got = append(got, file.Path)
			}
			if !slices.Equal(got, want) || users == 0 {
				t.Errorf("%s, project %v: found %q, want %q", client.ID, project, got, want)
			}
		}
	}
}

func TestVariablesMoveTheUsersFiles(t *testing.T) {
	home := scratchHome(t)
	for variable, name := range map[string]string{
		"CLAUDE_CONFIG_DIR": ".claude.json", "CODEX_HOME": "config.toml", "GEMINI_CLI_HOME": ".gemini/settings.json", "COPILOT_HOME": "mcp-config.json",
	} {
		t.Setenv(variable, filepath.Join(home, "[moved]", variable))
		path := put(t, filepath.Join(os.Getenv(variable), name), "")
		if !slices.ContainsFunc(Find(nil, false), func(f *File) bool { return f.Path == path }) {
			t.Errorf("%s was not followed", variable)
		}
	}
}

func TestTheNarrowestScopeCountsWhereItApplies(t *testing.T) {
	home := scratchHome(t)
	here, _ := os.Getwd()
	put(t, filepath.Join(home, ".claude.json"), fmt.Sprintf(`{
		"mcpServers": {"a": {"command": "user"}, "b": {"command": "user"}, "c": {"command": "user"}, "off": {"command": "user"}},
		"projects": {
			%q: {"mcpServers": {"a": {"command": "local"}}, "disabledMcpServers": ["off"], "disabledMcpjsonServers": ["refused"]},
			"/other": {"mcpServers": {"c": {"command": "other"}}}}}`, filepath.ToSlash(here)))
	put(t, ".mcp.json", `{"mcpServers": {"a": {"command": "project"}, "b": {"command": "project"}, "refused": {"command": "project"}}}`)
	t.Chdir(filepath.Dir(put(t, filepath.Join(here, "deep", "file"), "")))
	for project, want := range map[bool]string{
		false: "a stdio local; b stdio user; c stdio user",
		true:  "a stdio local; b stdio project; c stdio user",
	} {
		var entries []Entry
		for _, file := range Find(nil, project) {
			entries = append(entries, file.Entries...)
		}
		if got := summary(Effective(entries)); got != want {
			t.Errorf("project %v: got %s, want %s", project, got, want)
		}
	}
}

func TestGeminisOwnSwitchesCount(t *testing.T) {
	home := scratchHome(t)
	put(t, filepath.Join(home, ".gemini/mcp-server-enablement.json"), `{"mail": {"enabled": false}}`)
	path := put(t, filepath.Join(home, ".gemini/settings.json"), `{"mcpServers": {"Mail": {"command": "m"}}}`)
	if got := summary(mustRead(t, path, "").Entries); got != "Mail stdio m off" {
		t.Errorf("got %s", got)
	}
}

func TestTimeoutsAreReadInEachClientsUnit(t *testing.T) {
	scratchHome(t)
	t.Setenv("MCP_TIMEOUT", "7000")
	const usual = `{"mcpServers": {"a": {"command": "a", "timeout": "5000"}}}`
	for _, c := range []struct {
		client, name, text string
		start, call        time.Duration
	}{
		{"claude-code", "a.json", usual, 7 * second, 5 * second},
		{"gemini-cli", "a.json", usual, 5 * second, 5 * second},
		{"cline", "a.json", usual, 5000 * second, 5000 * second},
		{"", "a.json", usual, 0, 0},
		{"", "a.toml", "[mcp_servers.a]\ncommand = 'a'\nstartup_timeout_ms = 1_500", 1500 * ms, 300 * second},
		{"", "a.toml", "[mcp_servers.a]\ncommand = 'a'\nstartup_timeout_ms = 1\nstartup_timeout_sec = 2.5", 2500 * ms, 300 * second},
		{"", "opencode.json", `{"mcp": {"servers": {"a": {"command": ["a"], "timeout": {"startup": 900}}}}}`, 900 * ms, 60 * second},
	} {
		e := mustRead(t, put(t, c.name, c.text), c.client).Entries[0]
		if e.StartTimeout() != c.start || e.CallTimeout() != c.call {
			t.Errorf("%s %s: got %v and %v, want %v and %v", c.client, c.text, e.StartTimeout(), e.CallTimeout(), c.start, c.call)
		}
	}
}

func TestALookAlikeIsNotTakenForPreheat(t *testing.T) {
	for path, want := range map[string]bool{
		"/bin/preheat": true, `C:\bin\Preheat.EXE`: true, "preheat-mcp@latest": true, "preheat_v1.2.0_linux_amd64": true,
		"preheat-oven-mcp": false, "preheat.py": false, "preheater": false, "/src/preheat-recipes": false, "": false,
	} {
		if IsPreheat(path) != want {
			t.Errorf("IsPreheat(%q) is not %v", path, want)
		}
	}
}

func TestAStrongerFileCanSwitchAnEntry(t *testing.T) {
	home := scratchHome(t)
	put(t, filepath.Join(home, ".config/opencode/opencode.json"),
		`{"mcp": {"a": {"command": ["a"]}, "b": {"command": ["b"], "enabled": false}, "c": {"command": ["c"]}}}`)
	put(t, filepath.Join(home, ".config/opencode/opencode.jsonc"), `{"mcp": {"c": {"enabled": false}}}`)
	put(t, "opencode.json", `{"mcp": {"a": {"enabled": false}, "b": {"enabled": true}}}`)
	put(t, filepath.Join(home, ".codex/config.toml"), "mcp_servers.d.command = 'd'")
	put(t, ".codex/config.toml", "mcp_servers.d.enabled = false")
	for project, want := range map[bool]string{false: "d stdio d; a stdio a", true: "b stdio b"} {
		var entries []Entry
		for _, file := range Find(nil, project) {
			entries = append(entries, file.Reread().Entries...)
		}
		if got := summary(Effective(entries)); got != want {
			t.Errorf("project %v: got %s, want %s", project, got, want)
		}
		// What holds in one project only must not keep install from an entry.
		if got := summary(entries); got != "d stdio d; a stdio a; b stdio b off; c stdio c off" {
			t.Errorf("project %v: everywhere, got %s", project, got)
		}
	}
}
