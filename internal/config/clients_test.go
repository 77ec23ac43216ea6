package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

const codexTrustsProject = "[projects.'<PROJECT>']\ntrust_level = 'trusted'\n"

func TestCodexMergesAnEntryKeyByKey(t *testing.T) {
	d := newDesk(t)
	const user = "[mcp_servers.db]\ncommand = 'db'\nargs = ['user']\nenv = {A = '1', B = '1'}\n"
	d.put(".codex/config.toml", user)
	project := d.put("project/.codex/config.toml", "[mcp_servers.db]\nargs = ['shop']\nenv.B = '2'\n[mcp_servers.typo]\nargs = []\n")
	profile := d.put(".codex/work.config.toml", "mcp_servers.db.args = ['work']")
	testkit.Equal(t, "in an untrusted project", summary(d.session("codex")), "db stdio db|user")

	d.put(".codex/config.toml", user+codexTrustsProject)
	entries := d.session("codex")
	testkit.Equal(t, "in a trusted one", summary(entries), "db stdio db|shop")
	testkit.Equal(t, "variables", d.variable(entries[0], "A")+d.variable(entries[0], "B"), "12")

	const typo = "typo broken at 4: it has no command and no url"
	testkit.Equal(t, "what install may edit", summary(Entries(Find(d.client("codex"), true))), "db stdio db|user; "+typo)
	testkit.Equal(t, "the project's file, by name", summary(Effective(Entries([]*File{mustRead(t, project, "")}))), typo+"; db stdio db|shop")
	testkit.Equal(t, "a profile, by name", summary(Effective(Entries([]*File{mustRead(t, profile, "")}))), "db stdio db|work")
}

func TestALauncherIsSeenThroughWithTheArgumentsOfAnyLayer(t *testing.T) {
	d := newDesk(t)
	mark := LauncherMark([]string{"/bin/preheat", "run", "--name", "db", "--start", "lazy", "--", "my db"})
	launcher := d.put("launch", "#!/bin/sh\n# "+mark+"\nexit 1\n")
	d.put(".codex/config.toml", "[mcp_servers.db]\ncommand = '"+launcher+"'\nargs = ['user']\n"+codexTrustsProject)
	d.put("project/.codex/config.toml", "mcp_servers.db.args = ['shop']")
	e := d.session("codex")[0]
	spec := mustServe(t, e)
	testkit.Equal(t, "the launcher", e.Shim.Launcher+" "+e.Shim.Binary, launcher+" /bin/preheat")
	testkit.Equal(t, "the server", strings.Join(spec.Command, "|")+" "+string(spec.Start), "my db|shop lazy")

	_, isLauncher := ReadLauncher(d.put("other", "#!/bin/sh\n# preheat-launcher 1 nonsense\n"))
	testkit.Equal(t, "a script with a damaged mark is a launcher", isLauncher, false)
}

func TestCodexsPlugins(t *testing.T) {
	d := newDesk(t)
	d.put(".codex/config.toml", `mcp_optional_startup_grace_ms = 7000
		[mcp_servers.replaced]
		command = 'mine'
		[plugins."off@team"]
		enabled = false
		[plugins."kit@team".mcp_servers]
		a = {command = 'ignored', disabled_tools = ['drop']}
		quiet.enabled = false`)
	d.put(".codex/plugins/cache/team/off/1/.mcp.json", `{"off": {"command": "off"}}`)
	d.put(".codex/plugins/cache/team/kit/1.9.0/.mcp.json", `{"old": {"command": "old"}}`)
	const kit = ".codex/plugins/cache/team/kit/1.10.0/"
	d.put(kit+".codex-plugin/plugin.json", `{"mcpServers": "./servers.json"}`)
	d.put(kit+".mcp.json", `{"unnamed": {"command": "unnamed"}}`)
	d.put(kit+"servers.json", `{"mcpServers": {"a": {"command": "./a", "cwd": "."}, "quiet": {"command": "q"}, "replaced": {"command": "r", "args": ["x"]}}}`)

	entries := d.session("codex")
	testkit.Equal(t, "servers", summary(entries), "replaced stdio mine; a stdio ./a")
	spec := mustServe(t, entries[1])
	testkit.Equal(t, "its folder", spec.Dir, filepath.Join(d.home, kit))
	testkit.Equal(t, "a tool that the user has switched off is offered", spec.Permits("drop"), false)
	wait, _ := entries[1].File.TurnWait()
	testkit.Equal(t, "how long it is waited for", wait, 7*second)
}

func TestCodexsOwnKeys(t *testing.T) {
	d := newDesk(t)
	t.Setenv("TOKEN", "t0")
	d.put(".codex/config.toml", `[mcp_servers]
		a = {command = 'a', required = true, env_vars = [{name = 'TOKEN', source = 'local'}]}
		b = {command = 'b', required = true, startup_readiness = 'catalog', environment_id = 'cloud'}`)
	entries := d.session("codex")
	testkit.Equal(t, "a variable that a table names", d.variable(entries[0], "TOKEN"), "t0")
	testkit.Equal(t, "required", entries[0].Required, true)
	testkit.Equal(t, "required, if a cached list will do", entries[1].Required, false)
	testkit.Equal(t, "confined", entries[0].Confined(), "")
	testkit.Has(t, entries[1].Confined(), "another environment")
}

func TestGeminisExtensionsAndEnvFile(t *testing.T) {
	d := newDesk(t)
	t.Setenv("SET", "shell")
	d.put(".gemini/.env", "ZONE=home\nAPI_TOKEN=t0\nSET=file\n")
	d.put("project/.env", "ZONE=project\n")
	d.put(".gemini/settings.json", `{"mcpServers": {"a": {"excludeTools": ["drop"]}}}`)
	d.put(".gemini/extensions/kit/gemini-extension.json",
		`{"name": "kit", "mcpServers": {"a": {"command": "${extensionPath}${/}a", "args": ["$ZONE", "$SET", "$API_TOKEN"], "excludeTools": ["wipe"]}}}`)
	d.put(".gemini/extensions/off/gemini-extension.json", `{"name": "off", "mcpServers": {"off": {"command": "off"}}}`)
	d.put(".gemini/extensions/extension-enablement.json", `{"off": {"overrides": ["!*/project/*"]}}`)
	d.put(".gemini/extensions/linked/.gemini-extension-install.json", `{"type": "link", "source": "<HOME>/dev"}`)
	d.put("dev/gemini-extension.json", `{"name": "linked", "mcpServers": {"dev": {"command": "dev"}}}`)

	entries := d.session("gemini-cli")
	testkit.Equal(t, "servers", names(entries), "a dev")
	spec := mustServe(t, entries[0])
	testkit.Equal(t, "the command", strings.Join(spec.Command, " "), filepath.Join(d.home, ".gemini/extensions/kit/a")+" home shell t0")
	testkit.Equal(t, "a secret that the entry does not pass on", d.variable(entries[0], "API_TOKEN"), "unset")
	testkit.Equal(t, "tools", permitted(spec, "query", "drop", "wipe"), "query")

	d.put(".gemini/trustedFolders.json", `{"<HOME>": "DO_NOT_TRUST", "<PROJECT>/sub": "TRUST_PARENT"}`)
	testkit.Equal(t, "in a trusted project", d.variable(d.session("gemini-cli")[0], "ZONE"), "project")
}

func TestWhatMustKeepItsOwnCommand(t *testing.T) {
	d := newDesk(t)
	const gemini = `, "mcpServers": {"a": {"command": "a"}}}`
	for _, c := range []struct{ path, text, sandbox, want string }{
		{".gemini/settings.json", `{"tools": {"sandbox": {"command": "docker"}}` + gemini, "", "sandbox"},
		{".gemini/settings.json", `{"tools": {"sandbox": {"enabled": false}}` + gemini, "", ""},
		{".gemini/settings.json", `{"tools": {}` + gemini, "podman", "sandbox"},
		{".gemini/settings.json", `{"tools": {"sandbox": true}` + gemini, "0", ""},
		{".config/goose/config.yaml", "extensions: {a: {cmd: /bin/npx}}", "", "malware"},
		{".config/goose/config.yaml", "extensions: {a: {cmd: preheat, args: [run, --, uvx, a]}}", "", "malware"},
		{".config/goose/config.yaml", "extensions: {a: {cmd: node}}", "", ""},
		{".opencode/opencode.json", `{"mcp": {"a": {"command": ["opencode", "x"]}}}`, "", "Bun"},
	} {
		t.Setenv("GEMINI_SANDBOX", c.sandbox)
		got := mustRead(t, d.put(c.path, c.text), "").Entries[0].Confined()
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", c.text, got, c.want)
		}
	}
	testkit.Equal(t, "opencode as Bun", d.variable(d.session("opencode")[0], "BUN_BE_BUN"), "1")
}

func TestOpencodeReadsAllItsFiles(t *testing.T) {
	d := newDesk(t)
	t.Setenv("OPENCODE_CONFIG_DIR", filepath.Join(d.home, "custom"))
	for name, path := range map[string]string{
		"a": "custom/opencode.json", "b": ".opencode/opencode.json", "c": ".config/opencode/config.json", "d": "project/.opencode/opencode.json",
	} {
		d.put(path, `{"mcp": {"`+name+`": {"command": ["x"]}, "all": {"command": ["`+name+`"]}}}`)
	}
	testkit.Equal(t, "servers", summary(d.session("opencode")), "a stdio x; all stdio a; b stdio x; c stdio x; d stdio x")
}

func TestCopilotsSettingsSwitchServersOff(t *testing.T) {
	d := newDesk(t)
	d.put(".copilot/mcp-config.json", `{"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}}`)
	d.put(".copilot/settings.json", `{"disabledMcpServers": ["a"]}`)
	testkit.Equal(t, "servers", names(d.session("copilot-cli")), "b")
}

func TestTheFirstOfClinesVariablesThatIsSetMovesItsFile(t *testing.T) {
	d := newDesk(t)
	for _, c := range [][3]string{
		{"CLINE_DIR", "a", "a/data/settings/cline_mcp_settings.json"},
		{"CLINE_DATA_DIR", "b", "b/settings/cline_mcp_settings.json"},
		{"CLINE_MCP_SETTINGS_PATH", "c.json", "c.json"},
	} {
		t.Setenv(c[0], filepath.Join(d.home, c[1]))
		d.put(c[2], `{"mcpServers": {"`+c[0]+`": {"command": "x"}}}`)
		entries := d.session("cline")
		testkit.Equal(t, "servers", names(entries), c[0])
		testkit.Equal(t, "the start timeout", entries[0].StartTimeout(), 3*second)
	}
}

func TestClaudeDesktopFromTheStoreIsFound(t *testing.T) {
	d := newDesk(t)
	t.Setenv("LOCALAPPDATA", d.home)
	d.put("Packages/Claude_x1/LocalCache/Roaming/Claude/claude_desktop_config.json", `{"mcpServers": {"a": {"command": "a"}}}`)
	testkit.Equal(t, "servers", names(d.session("claude-desktop")), "a")
}

func TestOnlyVSCodesUserFilesSync(t *testing.T) {
	d := newDesk(t)
	for path, want := range map[string]bool{
		d.client("vscode").userFiles()[0].Path:                 true,
		filepath.Join(d.home, "Code/User/profiles/1/mcp.json"): true,
		filepath.Join(d.project, ".vscode/mcp.json"):           false,
		filepath.Join(d.home, ".cursor/mcp.json"):              false,
	} {
		testkit.Equal(t, path, mustRead(t, put(t, path, "{}"), "").Synced(), want)
	}
}
