package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

const (
	settings   = ".claude/settings.json"
	oneServer  = `{"mcpServers": {"a": {"command": "x"}}}`
	theirGroup = `{"matcher": "startup", "hooks": [{"type": "command", "command": "date"}]}`
)

type claudeSettings struct {
	Env   map[string]string
	Hooks map[string][]struct {
		Hooks []struct{ Type, Command string }
	}
	Sandbox struct{ Filesystem struct{ AllowRead []string } }
}

// readSettings uses a strict parser, as Claude Code would.
func readSettings(t *testing.T) claudeSettings {
	t.Helper()
	var file claudeSettings
	check(t, json.Unmarshal([]byte(content(t, settings)), &file))
	return file
}

func hooksOf(t *testing.T, event string) (commands string) {
	t.Helper()
	for _, group := range readSettings(t).Hooks[event] {
		for _, hook := range group.Hooks {
			commands += strings.Replace(hook.Command, hookProgram, "PREHEAT", 1) + ";"
		}
	}
	return commands
}

func TestTheSettingsGainWhatIsNeededAndKeepNoTraceOfIt(t *testing.T) {
	needScripts(t)
	for _, before := range []string{
		"", "\n", "{}", "{ }\n", "{\r\n\t\"model\": \"x\"\r\n}\r\n", `{"hooks":{}}`, "{\n  \"hooks\": {}\n}", "{\n  \"hooks\": {\n  }\n}",
		`{"hooks": {"Stop": []}}`, `{"hooks": {"SessionStart": []}}`, "{\n  \"hooks\": {\n    \"SessionStart\": [\n      " + theirGroup + "\n    ]\n  }\n}\n",
		`{"env": {}, "sandbox": {"enabled": true}}`, "{\n  \"env\": {\n    \"A\": \"b\"\n  },\n  \"sandbox\": {\"filesystem\": {\"allowRead\": []}}\n}",
	} {
		s := scratch(t)
		put(t, settings, before)
		install(t, s)
		testkit.Equal(t, "files that a second run changes", len(planInstall(t, s).Changing()), 0)
		testkit.Equal(t, before, hooksOf(t, "SessionStart"), strings.Repeat("date;", strings.Count(before, "date"))+"PREHEAT hook claude;")
		testkit.Equal(t, before, hooksOf(t, "UserPromptSubmit"), "PREHEAT hook claude --prompt;")
		testkit.Equal(t, before, readSettings(t).Env["MCP_DISCOVERY_CACHE"], "1")
		testkit.Equal(t, before, readSettings(t).Sandbox.Filesystem.AllowRead[0], readablePrefix)
		testkit.Lacks(t, content(t, settings), s.system, "SHELL_PREFIX")

		check(t, os.RemoveAll(string(s.Home)))
		uninstall(t, s)
		expect(t, settings, before)
	}
}

func TestSettingsThatWereMadeForPreheatGoWithIt(t *testing.T) {
	s := scratch(t)
	install(t, s, put(t, ".claude.json", oneServer))
	made := content(t, settings)
	uninstall(t, s, ".claude.json")
	testkit.Equal(t, "the folder is there", exists(".claude"), false)

	install(t, s, ".claude.json")
	put(t, settings, strings.Replace(made, "{\n", "{\n  \"model\": \"x\",\n", 1))
	uninstall(t, s, ".claude.json")
	expect(t, settings, "{\n  \"model\": \"x\"\n}\n")
}

func TestTheUsersOwnSwitchesStay(t *testing.T) {
	s := scratch(t)
	t.Setenv("MCP_SERVER_CONNECTION_BATCH_SIZE", "2")
	put(t, settings, `{"env": {"MCP_DISCOVERY_CACHE": "0"}}`)
	install(t, s)
	testkit.Equal(t, "env", fmt.Sprint(readSettings(t).Env), "map[MCP_DISCOVERY_CACHE:0 MCP_DISCOVERY_CACHE_MAX_STALE_S:604800]")

	put(t, settings, strings.Replace(content(t, settings), "604800", "60", 1))
	uninstall(t, s)
	expect(t, settings, `{"env": {"MCP_DISCOVERY_CACHE": "0", "MCP_DISCOVERY_CACHE_MAX_STALE_S": "60"}}`)
}

func TestTheUsersOwnHookIsMendedOrLeft(t *testing.T) {
	needScripts(t)
	s := scratch(t)
	with := func(hooks string) string { return `{"hooks": {"SessionStart": [{"hooks": [` + hooks + `]}]}}` }
	put(t, settings, with(`{"command": `+document.Quote(`'/it'\''s here/preheat' hook claude --need a`)+`}, {"command": "date"}`))
	install(t, s)
	testkit.Equal(t, "hooks", hooksOf(t, "SessionStart"), "PREHEAT hook claude --need a;date;")
	uninstall(t, s)
	expect(t, settings, with(`{"command": "date"}`))

	compound := with(`{"command": "preheat hook claude && date"}`)
	put(t, settings, compound)
	install(t, s)
	uninstall(t, s)
	expect(t, settings, compound)
}

func TestTheHooksFollowClaudeCodesEntriesOnly(t *testing.T) {
	s := scratch(t)
	install(t, s, put(t, ".cursor/mcp.json", oneServer))
	install(t, s, put(t, "p/.mcp.json", oneServer))
	install(t, s)
	if exists(settings) || exists(".bashrc") {
		t.Fatal("a client that is not here was set up")
	}
	install(t, s, put(t, ".claude.json", oneServer))
	uninstall(t, s, ".cursor/mcp.json")
	uninstall(t, s, "p/.mcp.json")
	if hooksOf(t, "SessionStart") == "" {
		t.Error("the hook went while the user's entries rely on it")
	}
}

// The files here are as the release with records of version 1 wrote them.
func TestWhatAnEarlierReleaseInstalledComesBackToTheByte(t *testing.T) {
	needScripts(t)
	for _, upgraded := range []bool{false, true} {
		s := scratch(t)
		shop := filepath.Join(s.system, "shop")
		projects := fmt.Sprintf(`"projects": {%q: {}}`, shop)
		wrapped := `{"command": "/usr/bin/preheat", "args": ["run", "--name", "a", "--stand-in", "28s", "--", "x"]}`
		for path, file := range map[string]struct{ content, record string }{
			".claude.json":   {`{"mcpServers": {"a": ` + wrapped + `}, ` + projects + `}`, `{"version":1,"entries":{"a":{"no_args":true}}}`},
			"shop/.mcp.json": {`{"mcpServers": {"a": ` + wrapped + `}}`, `{"version":1,"entries":{"a":{"no_args":true}}}`},
			".codex/config.toml": {
				"[mcp_servers.a]\ncommand = \"/usr/bin/preheat\"\nargs = [\"run\", \"--name\", \"a\", \"--stand-in\", \"28s\", \"--required\", \"--\", 'x']\nrequired = true\n",
				`{"version":1,"entries":{"a":{"no_args":true}}}`,
			},
			settings: {
				"{\n  \"hooks\": {\n    \"SessionStart\": [\n      {\n        \"hooks\": [\n          {\n            \"type\": \"command\",\n" +
					"            \"command\": \"/usr/bin/preheat hook claude\"\n          }\n        ]\n      }\n    ]\n  }\n}\n",
				`{"version":1,"hook":6}`,
			},
		} {
			path = put(t, filepath.Join(s.system, path), file.content)
			put(t, s.Home.Path(recordFolder, fileID(path)+".json"), file.record)
			check(t, backUp(s.Home, path, []byte("the original")))
		}
		if upgraded {
			install(t, s)
			for _, path := range []string{".claude.json", ".codex/config.toml"} {
				shim := open(t, path)[0].Entries[0].Shim
				testkit.Has(t, shim.Binary, string(FindFolder()))
				testkit.Equal(t, "the user's own flags", len(shim.Wrapping.Given(shim.Options).Args()), 0)
			}
		}
		uninstall(t, s)
		expect(t, ".claude.json", `{"mcpServers": {"a": {"command": "x"}}, `+projects+`}`)
		expect(t, "shop/.mcp.json", oneServer)
		expect(t, ".codex/config.toml", "[mcp_servers.a]\ncommand = 'x'\nrequired = true\n")
		testkit.Equal(t, "the settings' folder is there", exists(".claude"), false)
	}
}
