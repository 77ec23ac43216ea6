package install

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

const (
	settings   = ".claude/settings.json"
	oneServer  = `{"mcpServers": {"a": {"command": "x"}}}`
	theirGroup = `{"matcher": "startup", "hooks": [{"type": "command", "command": "date"}]}`
)

// sessionHooks reads the settings with a strict parser, as Claude Code would.
func sessionHooks(t *testing.T) (commands string) {
	t.Helper()
	var file struct {
		Hooks struct {
			SessionStart []struct {
				Hooks []struct{ Type, Command string }
			}
		}
	}
	check(t, json.Unmarshal([]byte(content(t, settings)), &file))
	for _, group := range file.Hooks.SessionStart {
		for _, hook := range group.Hooks {
			commands += hook.Type + ": " + hook.Command + ";"
		}
	}
	return commands
}

func TestTheHookJoinsTheOthersAndLeavesNoTrace(t *testing.T) {
	for _, before := range []string{
		"", "\n", "{}", "{ }\n", "{\r\n\t\"model\": \"x\"\r\n}\r\n", `{"hooks":{}}`, "{\n  \"hooks\": {}\n}", "{\n  \"hooks\": {\n  }\n}",
		`{"hooks": {"Stop": []}}`, `{"hooks": {"SessionStart": []}}`, "{\n  \"hooks\": {\n    \"SessionStart\": [\n      " + theirGroup + "\n    ]\n  }\n}\n",
	} {
		s := scratch(t)
		put(t, settings, before)
		install(t, s, put(t, ".claude.json", oneServer))
		install(t, s, ".claude.json")
		if got := sessionHooks(t); got != strings.Repeat("command: date;", strings.Count(before, "date"))+"command: /bin/preheat hook claude;" {
			t.Errorf("%q got the hooks %s", before, got)
		}
		uninstall(t, s, ".claude.json")
		expect(t, settings, before)
	}
}

func TestSettingsThatWereMadeForTheHookGoWithIt(t *testing.T) {
	s := scratch(t)
	install(t, s, put(t, ".claude.json", oneServer))
	made := content(t, settings)
	uninstall(t, s, ".claude.json")
	if exists(".claude") {
		t.Error("the folder is still there")
	}

	install(t, s, ".claude.json")
	put(t, settings, strings.Replace(made, "{\n", "{\n  \"model\": \"x\",\n", 1))
	uninstall(t, s, ".claude.json")
	expect(t, settings, "{\n  \"model\": \"x\"\n}\n")

	install(t, s, ".claude.json")
	check(t, os.RemoveAll(string(s.Home)))
	uninstall(t, s, ".claude.json")
	expect(t, settings, "{\n  \"model\": \"x\"\n}\n")
}

func TestTheUsersOwnHookIsMendedOrLeft(t *testing.T) {
	s := scratch(t)
	s.Binary.Path = "/it's here/preheat"
	with := func(hooks string) string { return `{"hooks": {"SessionStart": [{"hooks": [` + hooks + `]}]}}` }
	put(t, settings, with(`{"command": "/old/preheat hook claude --need a"}, {"command": "date"}`))
	install(t, s, put(t, ".claude.json", oneServer))
	if got := sessionHooks(t); got != `: '/it'\''s here/preheat' hook claude --need a;: date;` {
		t.Errorf("got %s", got)
	}
	uninstall(t, s, ".claude.json")
	expect(t, settings, with(`{"command": "date"}`))

	compound := with(`{"command": "preheat hook claude && date"}`)
	put(t, settings, compound)
	install(t, s, ".claude.json")
	uninstall(t, s, ".claude.json")
	expect(t, settings, compound)
}

func TestTheHookFollowsClaudeCodesEntriesOnly(t *testing.T) {
	s := scratch(t)
	install(t, s, put(t, ".cursor/mcp.json", oneServer))
	install(t, s, put(t, "p/.mcp.json", oneServer))
	if exists(settings) {
		t.Fatal("a hook was added for a client that is not here")
	}
	install(t, s, put(t, ".claude.json", oneServer))
	uninstall(t, s, ".cursor/mcp.json")
	uninstall(t, s, "p/.mcp.json")
	if sessionHooks(t) == "" {
		t.Error("the hook went while the user's entries rely on it")
	}
}
