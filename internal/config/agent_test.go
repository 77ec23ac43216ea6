package config

import (
	"strings"
	"testing"
)

func TestAgentDefinitionsNameTheirServers(t *testing.T) {
	scratchHome(t)
	configured := []string{"My Mail", "db", "db_admin"}
	const all = "My Mail,db,db_admin"
	for _, c := range []struct{ name, text, need, inline string }{
		{"a.md", "---\ndescription: Use it when: the build is red\n  and: more\ntools: Read, mcp__My_Mail__send, mcp__new, mcp__db__*\ndisallowedTools: [mcp__db__*, mcp__new__drop]\n---\nmcp__db_admin__x", "My Mail,new", ""},
		{"a.md", "\ufeff---\r\ntools: [Read]\r\nmcpServers:\r\n- db\r\n- own: {command: x}\r\n---\r\n", "db,own", "own"},
		{"a.md", "---\nname: inherits\ndisallowedTools: mcp__db\n---\n", "My Mail,db_admin", ""},
		{"a.md", "---\ntools: mcp__plugin_p_s__t\n---\n", "", ""},
		{"SKILL.md", "---\nallowed-tools: Bash(git add a/b mcp__no__x) mcp__db__query\n---\n", "db", ""},
		{"SKILL.md", "---\nargument-hint: [a] [b]\nwhen_to_use: If: red\nallowed-tools:\n- mcp__db\n---\n", "db", ""},
		{"a.md", "---\ndescription: Use it\n<example>\nuser: \"a\" b\n- c: d: e\n</example>\ntools: *\n---\n", all, ""},
		{"SKILL.md", "---\nname: plain\n---\n", "", ""},
		{".gemini/agents/a.md", "---\ntools: [mcp_db_admin_drop, mcp_far_away_*]\nmcp_servers:\n  own: {command: x}\n---\n", "db_admin,far_away,own", "own"},
		{".gemini/agents/a.md", "---\ntools: [mcp_*]\n---\n", all, ""},
		{".agents/agents/a.md", "---\nmcpServers:\n- {name: own, command: x}\n- name: db\n---\n", "db,own", "own"},
		{".agents/agents/a.md", "---\ntools: [view]\ninheritMcp: true\n---\n", all, ""},
		{"a.agent.md", "---\ntools: [search/usages, ms-python.python/run, db/*, org.x/y/list]\nmcp-servers:\n  own: {command: x}\n---\n", "db,org.x/y,own", "own"},
		{"a.agent.md", "---\ntools: []\n---\n", "", ""},
		{".opencode/agents/a.md", "---\npermission:\n  '*': deny\n  db_admin_*: allow\n  My_Mail_read: ask\n  db_*: deny\n---\n", "My Mail", ""},
		{".opencode/agents/a.md", "---\ntools:\n  db_admin*: false\n  db_drop: false\n---\n", "My Mail,db", ""},
		{"a.json", `{"tools": ["@builtin", "@db/query", "@far"], "allowedTools": ["@db_admin"], "mcpServers": {"own": {"command": "x"}}}`, "db,far,own", "own"},
		{"opencode.json#plan", `{"agent": {"plan": {"tools": {"db_*": false}}}}`, "My Mail", ""},
		{"a.json", `{"tools": ["*"], "includeMcpJson": true}`, all, ""},
		{"a.json", `{"tools": ["*"], "includeMcpJson": false}`, "", ""},
		{"a.toml", "[mcp_servers.own]\ncommand = 'x'\n[mcp_servers.db]\n[mcp_servers.off]\ncommand = 'x'\nenabled = false", "db,own", "own"},
		{"openai.yaml", "dependencies:\n  tools:\n  - {type: mcp, value: db}\n  - {type: cli, value: gh}", "db", ""},
	} {
		put(t, strings.TrimSuffix(c.name, "#plan"), c.text)
		need, inline, err := AgentServers(c.name, configured)
		var own []string
		for _, e := range inline {
			own = append(own, e.Name)
		}
		if err != nil || strings.Join(need, ",") != c.need || strings.Join(own, ",") != c.inline {
			t.Errorf("%q: got %q, inline %q, %v; want %s, inline %s", c.text, need, own, err, c.need, c.inline)
		}
	}
}

func TestABrokenDefinitionIsAnErrorAndNotAnEmptySet(t *testing.T) {
	scratchHome(t)
	for text, want := range map[string]string{
		"Just prose.":                    "no agent definition",
		"---\ntools: a\n":                "no agent definition",
		"---\nname: a\ntools: b: c\n---": "a.md: line 3",
	} {
		if _, _, err := AgentServers(put(t, "a.md", text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
