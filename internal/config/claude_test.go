package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A desk is a scratch home with a project in it, which is the working folder.
type desk struct {
	*testing.T
	home, project string
}

func newDesk(t *testing.T) desk {
	home := scratchHome(t)
	return desk{t, home, filepath.Join(home, "project")}
}

// put writes a file below the home folder. <HOME> and <PROJECT> in its content stand for those folders.
func (d desk) put(path, content string) string {
	d.Helper()
	folders := strings.NewReplacer("<HOME>", filepath.ToSlash(d.home), "<PROJECT>", filepath.ToSlash(d.project))
	return put(d.T, filepath.Join(d.home, path), folders.Replace(content))
}

func (d desk) client(id string) *Client {
	d.Helper()
	client, err := ByID(id)
	if err != nil {
		d.Fatal(err)
	}
	return client
}

// session returns what a client starts in the project.
func (d desk) session(id string, args ...string) []Entry {
	return Session(d.client(id), d.project, args)
}

// variable returns a variable of an entry's server, or "unset".
func (d desk) variable(e Entry, name string) string {
	d.Helper()
	return lookup(mustServe(d.T, e).Env, name)
}

func names(entries []Entry) string {
	var all []string
	for _, e := range entries {
		all = append(all, e.ClientName())
	}
	return strings.Join(all, " ")
}

const trustsProject = `"projects": {"<PROJECT>": {"hasTrustDialogAccepted": true}}`

func TestClaudeCodesSettingsGiveVariables(t *testing.T) {
	d := newDesk(t)
	t.Setenv("EMPTY", "")
	t.Setenv("TOKEN", "from the shell")
	const servers = `"mcpServers": {"a": {"command": "x", "args": ["${TOKEN}", "${EMPTY:-d}"], "cwd": "/nowhere", "disabled": true}}`
	d.put(".claude.json", "{"+servers+"}")
	d.put(".claude/settings.json", `{"env": {"TOKEN": "from settings", "MCP_TIMEOUT": 9000}}`)
	d.put("project/.claude/settings.json", `{"env": {"NODE_OPTIONS": "--require ./x.js"}}`)

	e := d.session(ClaudeCode)[0]
	spec := mustServe(t, e)
	testkit.Equal(t, "the command", strings.Join(spec.Command, "|"), "x|from settings|")
	testkit.Equal(t, "the folder", spec.Dir, d.project)
	testkit.Equal(t, "the start timeout", e.StartTimeout(), 9*second)
	testkit.Equal(t, "a setting", d.variable(e, "TOKEN"), "from settings")
	testkit.Equal(t, "the project", d.variable(e, "CLAUDE_PROJECT_DIR"), d.project)
	testkit.Equal(t, "the project, elsewhere", d.variable(e.In(d.home), "CLAUDE_PROJECT_DIR"), d.home)
	testkit.Equal(t, "a setting of an untrusted project", strings.Contains(d.variable(e, "NODE_OPTIONS"), "x.js"), false)

	d.put(".claude.json", "{"+servers+","+trustsProject+"}")
	testkit.Equal(t, "a setting of a trusted project", d.variable(d.session(ClaudeCode)[0], "NODE_OPTIONS"), "--require ./x.js")
}

func TestClaudeCodesKindsOfURL(t *testing.T) {
	d := newDesk(t)
	path := d.put("project/.mcp.json", `{"mcpServers": {
		"socket": {"type": "ws", "url": "ws://a"}, "unset": {"type": "http", "url": ""}, "untyped": {"url": "http://a"}}}`)
	testkit.Equal(t, "entries", summary(mustRead(t, path, "").Entries),
		`socket ws ws://a; untyped broken at 2: Claude Code skips a url that has no type; add "type": "http"`)
}

func TestAWorktreeIsItsMainCheckoutToClaudeCode(t *testing.T) {
	d := newDesk(t)
	d.put("main/.git/worktrees/w/commondir", "../..")
	d.put("project/.git", "gitdir: <HOME>/main/.git/worktrees/w")
	d.put("main/.claude/settings.json", `{"env": {"SHARED": "1"}}`)
	d.put("main/.claude/settings.local.json", `{"env": {"LOCAL": "1"}}`)
	d.put("other/.git/HEAD", "")
	d.put(".claude.json", `{"projects": {
		"<HOME>": {"hasTrustDialogAccepted": true},
		"<HOME>/main": {"hasTrustDialogAccepted": true, "mcpServers": {"local": {"command": "x"}}},
		"<HOME>/other": {"mcpServers": {"stranger": {"command": "x"}}}}}`)
	entries := d.session(ClaudeCode)
	testkit.Equal(t, "servers", names(entries), "local")
	testkit.Equal(t, "its folder", mustServe(t, entries[0]).Dir, d.project)
	testkit.Equal(t, "the checkout's local settings", d.variable(entries[0], "LOCAL"), "1")
	testkit.Equal(t, "the checkout's shared settings", d.variable(entries[0], "SHARED"), "unset")

	claude := d.client(ClaudeCode)
	for dir, want := range map[string]bool{"project": true, "main/sub": true, "notes": true, "other": false} {
		testkit.Equal(t, "trust in "+dir, claude.Trusts(filepath.Join(d.home, dir)), want)
	}
	testkit.Equal(t, "projects trusted by name", len(claude.TrustedProjects()), 2)
	testkit.Equal(t, "the stranger's entry is trusted", Find(claude, false)[0].Entries[1].Trusted(), false)
	testkit.Equal(t, "a client with no record trusts", d.client("cursor").Trusts(d.project), false)
}

// installPlugins gives Claude Code the plugin "kit", with a server in each form that a plugin may use, and one that is off.
func (d desk) installPlugins() {
	d.put(".claude/plugins/installed_plugins.json", `{"version": 2, "plugins": {
		"kit@team": [{"scope": "project", "projectPath": "/elsewhere", "installPath": "/wrong"}, {"scope": "user", "installPath": "<HOME>/kit"}],
		"off@team": [{"scope": "user", "installPath": "<HOME>/off"}]}}`)
	d.put(".claude/settings.json", `{"enabledPlugins": {"kit@team": true, "off@team": false, "absent@team": true},
		"pluginConfigs": {"kit@team": {"options": {"zone": "eu"}}}}`)
	d.put("off/.mcp.json", `{"off": {"command": "off"}}`)
	d.put("kit/.mcp.json", `{"bare": {"command": "${CLAUDE_PLUGIN_ROOT}/bare", "args": ["${user_config.zone}"]}}`)
	d.put("kit/more.json", `{"mcpServers": {"named": {"command": "named"}}}`)
	d.put("kit/.claude-plugin/plugin.json", `{"name": "kit", "userConfig": {"zone": {}},
		"mcpServers": ["./more.json", {"inline": {"command": "npx", "args": ["same"]}}]}`)
}

func TestClaudeCodesPlugins(t *testing.T) {
	d := newDesk(t)
	d.installPlugins()
	entries := d.session(ClaudeCode)
	testkit.Equal(t, "servers", names(entries), "plugin:kit:bare plugin:kit:named plugin:kit:inline")
	testkit.Equal(t, "the command", strings.Join(mustServe(t, entries[0]).Command, " "), filepath.ToSlash(d.home)+"/kit/bare eu")
	testkit.Equal(t, "its data", d.variable(entries[0], "CLAUDE_PLUGIN_DATA"), filepath.Join(d.home, ".claude", "plugins", "data", "kit-team"))
	testkit.Equal(t, "the manifest, by name", summary(mustRead(t, filepath.Join(d.home, "kit/.claude-plugin/plugin.json"), "").Entries), summary(entries))
	testkit.Equal(t, "a file with no wrapper, by name", mustRead(t, filepath.Join(d.home, "kit/.mcp.json"), "").Entries[0].Scope, Plugin)

	path := d.put(".claude.json", `{"mcpServers": {"mine": {"command": "npx", "args": ["same"]}, "named": {"command": "other"}},
		"projects": {"<PROJECT>": {"disabledMcpServers": ["plugin:kit:bare"]}}}`)
	testkit.Equal(t, "with a copy of one, and one switched off", names(d.session(ClaudeCode)), "mine named plugin:kit:named")
	file := mustRead(t, path, "")
	reason, named := PolicyOf(file, d.home).Covers(file.Entries[0])
	testkit.Equal(t, "why the copy must stay as it is", reason, "the plugin kit names its command")
	testkit.Equal(t, "that names its own command", named, true)
}

func TestAPluginOfALocalMarketplaceRunsInPlace(t *testing.T) {
	d := newDesk(t)
	d.put(".claude/settings.json", `{"enabledPlugins": {"kit@team": true}}`)
	d.put(".claude/plugins/known_marketplaces.json", `{"team": {"source": {"source": "directory", "path": "<HOME>/market"}}}`)
	d.put(".claude/plugins/installed_plugins.json",
		`{"plugins": {"kit@team": [{"installPath": "<HOME>/copy", "entryDeclarations": {"relativeSource": "./kit"}}]}}`)
	d.put("market/kit/.mcp.json", `{"a": {"command": "a"}}`)
	testkit.Equal(t, "its root", d.variable(d.session(ClaudeCode)[0], "CLAUDE_PLUGIN_ROOT"), filepath.Join(d.home, "market", "kit"))
}

func TestClaudeCodesArgumentsChooseItsServers(t *testing.T) {
	d := newDesk(t)
	d.put(".claude.json", `{"mcpServers": {"user": {"command": "u"}}}`)
	d.put(".claude/settings.json", `{"enabledMcpjsonServers": ["above"]}`)
	d.put(".mcp.json", `{"mcpServers": {"above": {"command": "a"}}}`)
	d.put("project/.mcp.json", `{"mcpServers": {"unapproved": {"command": "p"}}}`)
	d.put("project/job.json", `{"mcpServers": {"job": {"command": "j"}}}`)
	d.put("kit/.mcp.json", `{"dev": {"command": "d"}}`)
	for args, want := range map[string]string{
		"":                             "user above",
		"-p hello":                     "user unapproved above",
		"--setting-sources=project -p": "unapproved above",
		"--setting-sources project":    "",
		"--plugin-dir ../kit":          "user above plugin:kit:dev",
		`--mcp-config job.json {"mcpServers":{"inline":{"command":"i"}}} --strict-mcp-config`: "inline job",
		"-- --bare": "user above",
	} {
		testkit.Equal(t, "claude "+args, names(d.session(ClaudeCode, strings.Fields(args)...)), want)
	}
}

func TestOnlyAnApprovedProjectServerHidesTheUsers(t *testing.T) {
	d := newDesk(t)
	d.put(".claude.json", `{"mcpServers": {"a": {"command": "user"}}}`)
	d.put("project/.mcp.json", `{"mcpServers": {"a": {"command": "project"}}}`)
	for settings, want := range map[string]string{
		`{}`: "user", `{"disabledMcpjsonServers": ["a"]}`: "user", `{"enableAllProjectMcpServers": true}`: "project",
	} {
		d.put(".claude/settings.json", settings)
		testkit.Equal(t, settings, summary(d.session(ClaudeCode)), "a stdio "+want)
		_, found := Match(d.client(ClaudeCode), d.project, nil, []string{want})
		testkit.Equal(t, "it is matched", found, true)
	}
}

func TestMatchTellsEntriesWithOneCommandApart(t *testing.T) {
	d := newDesk(t)
	t.Setenv("ZONE", "us")
	d.put(".claude.json", `{"mcpServers": {"plain": {"command": "db", "args": ["${ZONE}"]},
		"eu": {"command": "db", "args": ["us"], "env": {"ZONE": "eu"}}, "us": {"command": "db", "args": ["us"], "env": {"ZONE": "us"}}}}`)
	e, _ := Match(d.client(ClaudeCode), d.project, nil, []string{"db", "us"})
	testkit.Equal(t, "the match", e.Name, "us")
	_, found := Match(d.client(ClaudeCode), d.project, nil, []string{"db", "asia"})
	testkit.Equal(t, "another command is found", found, false)
}

func TestClaudeCodesRulesBlockServers(t *testing.T) {
	d := newDesk(t)
	d.put(".claude.json", `{"mcpServers": {"a": {"command": "a"}, "b": {"command": "preheat", "args": ["run", "--", "b"]},
		"web": {"type": "http", "url": "https://mcp.example.com/v1"}}}`)
	for rules, want := range map[string]string{
		`{}`: "a b web",
		`{"deniedMcpServers": [{"serverName": "a"}, {"serverUrl": "https://*.example.com/*"}]}`:         "b",
		`{"deniedMcpServers": [{"serverCommand": ["b"]}]}`:                                              "a web",
		`{"allowedMcpServers": []}`:                                                                     "",
		`{"allowedMcpServers": [{"serverName": "b"}, {"serverName": "web"}]}`:                           "b web",
		`{"allowedMcpServers": [{"serverName": "b"}, {"serverName": "web"}, {"serverCommand": ["a"]}]}`: "a web",
		`{"allowedMcpServers": [{"serverName": "web"}, {"serverUrl": "https://other.test/*"}]}`:         "",
	} {
		d.put(".claude/remote-settings.json", rules)
		testkit.Equal(t, rules, names(d.session(ClaudeCode)), want)
	}

	d.put(".claude/remote-settings.json", `{"allowManagedMcpServersOnly": true, "allowedMcpServers": [{"serverName": "a"}]}`)
	d.put(".claude/settings.json", `{"allowedMcpServers": [{"serverName": "web"}]}`)
	testkit.Equal(t, "when the user may not widen the list", names(d.session(ClaudeCode)), "a")
	testkit.Has(t, Servers(Entries(Find(nil, false)))[2].Broken.Error(), "does not allow it", "remote-settings.json")
}

func TestAManagedFileOfServersExcludesAllOthers(t *testing.T) {
	d := newDesk(t)
	if os.PathSeparator != '/' {
		t.Skip("the machine's folder has a drive letter, and cannot be moved")
	}
	put(t, filepath.Join(claudeManagedFolder(&settings{system: d.home}), "managed-mcp.json"), "{}")
	file := mustRead(t, d.put(".claude.json", `{"mcpServers": {"a": {"command": "a"}}}`), "")
	testkit.Has(t, PolicyOf(file, d.home).Blocks(file.Entries[0]), "managed-mcp.json holds the only servers")
}

func TestURLPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, address string
		want             bool
	}{
		{"https://a.test/*", "https://A.test./mcp?x=1", true},
		{"https://a.test/*", "https://user@a.test:443", true},
		{"https://a.test", "https://a.test/any", true},
		{"*://*.a.test/*", "http://b.a.test/", true},
		{"http://localhost:*/*", "http://localhost:81/x", true},
		{"http://[::1]:81/*", "http://[::1]:81/x", true},
		{"http://localhost/*", "http://localhost:81/x", false},
		{"https://*.a.test/*", "https://evil.test/.a.test/", false},
		{"https://a.test/v1", "https://a.test/v2", false},
	} {
		testkit.Equal(t, c.pattern+" and "+c.address, rule{url: c.pattern}.matchesURL(c.address), c.want)
	}
}

func TestAURLBehindPreheatIsJudgedUnderClaudeCodeOnly(t *testing.T) {
	d := newDesk(t)
	d.put(".claude/settings.json", `{"deniedMcpServers": [{"serverUrl": "https://bad.test/*"}],
		"allowedMcpServers": [{"serverUrl": "https://good.test/*"}, {"serverCommand": ["preheat", "run", "--url", "https://named.test"]}]}`)
	testkit.Equal(t, "under another client", CheckURL("s", "https://bad.test/"), nil)
	t.Setenv("CLAUDE_PROJECT_DIR", d.project)
	for address, allowed := range map[string]bool{
		"https://bad.test/": false, "https://other.test/": false, "https://good.test/mcp": true, "https://named.test": true,
	} {
		testkit.Equal(t, address, CheckURL("s", address) == nil, allowed)
	}
}
