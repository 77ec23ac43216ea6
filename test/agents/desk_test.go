package agents

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// pastCodexsOwnWait is how long a server boots that Codex has to wait for. By itself it waits one second.
const pastCodexsOwnWait = 1500 * time.Millisecond

// A desk is a user with a git repository, and with a slow server in every place where the client can have one.
type desk struct {
	*user
	servers []string // as the model knows them
}

// held returns the command of a new server that stays silent until the model has been asked.
func (d *desk) held(name string) []string {
	d.servers = append(d.servers, name)
	return d.notesIn(name, d.home, *boot)
}

// awaited returns the command of a new server that the client has to wait for.
func (d *desk) awaited(name string) []string {
	d.servers = append(d.servers, name)
	return d.notesIn(name, d.path("tmp"), pastCodexsOwnWait)
}

// notesIn gives each server a command line of its own, since a client drops a plugin's copy of another server.
func (d *desk) notesIn(name, dir string, boot time.Duration) []string {
	d.must(os.Symlink(d.notes(0).command[0], d.path("bin/notes-"+name)))
	return []string{d.path("bin/notes-" + name), "notes", dir, boot.String()}
}

func (d *desk) remote(dir string, boot time.Duration) string {
	d.servers = append(d.servers, "remote")
	server := httptest.NewServer(remoteNotes(dir, boot))
	d.t.Cleanup(server.Close)
	d.t.Cleanup(d.logOut) // before that, since closing waits for the client's requests
	return server.URL + "/mcp"
}

func (d *desk) append(name, content string) {
	before, _ := os.ReadFile(d.path(name))
	d.write(name, string(before)+content)
}

func asJSON(command []string) string {
	return `{"command": ` + quote(command[0]) + `, "args": ` + quote(command[1:]) + `}`
}

func asTOML(name string, command []string) string {
	return fmt.Sprintf("\n[mcp_servers.%s]\ncommand = %s\nargs = %s\n", name, quote(command[0]), quote(command[1:]))
}

// furnishClaude returns what adds one more server after the install.
func (d *desk) furnishClaude() (addLater func()) {
	claude.configure(d.user, entry{name: "own", command: d.held("own")})
	add := func(scope, name, entry string) { d.run(d.program, "mcp", "add-json", "--scope", scope, name, entry) }
	d.write(".claude/settings.json", `{"enabledMcpjsonServers": ["team"], "permissions": {"defaultMode": "default", "allow":
		["mcp__own", "mcp__local", "mcp__team", "mcp__plugin_kit_tool", "mcp__remote", "mcp__late"]}}`)
	add("local", "local", asJSON(d.held("local")))
	add("user", "remote", `{"type": "http", "url": `+quote(d.remote(d.home, *boot))+`}`)
	d.write("project/.mcp.json", `{"mcpServers": {"team": `+asJSON(d.held("team"))+`}}`)
	d.write("market/.claude-plugin/marketplace.json", `{"name": "team", "owner": {"name": "Team"}, "plugins": [{"name": "kit", "source": "./kit"}]}`)
	d.write("market/kit/.claude-plugin/plugin.json", `{"name": "kit", "version": "1.0.0"}`)
	d.write("market/kit/.mcp.json", `{"mcpServers": {"tool": `+asJSON(d.held("plugin_kit_tool"))+`}}`)
	d.run(d.program, "plugin", "marketplace", "add", d.path("market"))
	d.run(d.program, "plugin", "install", "kit@team")
	return func() { add("user", "late", asJSON(d.held("late"))) }
}

func (d *desk) furnishCodex() (addLater func()) {
	codex.configure(d.user, entry{name: "own", command: d.held("own")})
	overridden := d.held("overridden")
	d.append(".codex/config.toml", asTOML("overridden", []string{overridden[0], "notes", d.path("tmp"), "0s"})+
		"\n[mcp_servers.remote]\nurl = "+quote(d.remote(d.path("tmp"), pastCodexsOwnWait))+"\n")
	d.write("project/.codex/config.toml", asTOML("team", d.awaited("team"))+"\n[mcp_servers.overridden]\nargs = "+quote(overridden[1:])+"\n")
	d.write("market/.agents/plugins/marketplace.json", `{"name": "team", "plugins": [{"name": "kit", "category": "Tools",
		"source": {"source": "local", "path": "./kit"}, "policy": {"installation": "AVAILABLE", "authentication": "ON_INSTALL"}}]}`)
	d.write("market/kit/.codex-plugin/plugin.json", `{"name": "kit", "version": "1.0.0", "mcpServers": "./.mcp.json"}`)
	d.write("market/kit/.mcp.json", `{"mcpServers": {"tool": `+asJSON(d.awaited("tool"))+`}}`)
	d.run(d.program, "plugin", "marketplace", "add", d.path("market"))
	d.run(d.program, "plugin", "add", "kit@team")
	return func() { d.append(".codex/config.toml", asTOML("late", d.awaited("late"))) }
}

// ordinarySession stays open until its servers are up, which is how the later sessions come to know them.
func (d *desk) ordinarySession(shims int) {
	d.launch(typed, newTurn())
	d.await("the servers to be listed", func() bool {
		status := d.status()
		return strings.Count(status, `"state": "ready"`) == shims && strings.Count(status, `"listed": true`) == shims
	})
	if d.client.name == claude.name {
		d.await("Claude Code to remember the remote server", func() bool {
			cached, _ := filepath.Glob(d.path(".claude/mcp-discovery-cache/*"))
			return len(cached) > 0
		})
	}
	d.logOut()
}

func (d *desk) mustUseEveryServer(w way) {
	d.t.Helper()
	var calls []call
	var answers []string
	for _, server := range d.servers {
		read, answer := readNote()
		read.server = server
		calls = append(calls, read)
		answers = append(answers, answer)
	}
	first := d.slowTurn(calls...)
	d.launch(w, first)
	d.t.Logf("%s in %s: %s", w, filepath.Base(d.project), d.timing(first))
	for i, answer := range answers {
		if !strings.Contains(first.last, answer) {
			d.t.Errorf("%s in %s: the first request lacked %s, or its answer was wrong", w, d.project, d.servers[i])
		}
	}
	testkit.Lacks(d.t, first.first, "were not ready")
	testkit.Equal(d.t, "git status", d.run("git", "status", "--porcelain"), "")
	d.quit()
}

func TestOneInstallCoversEveryServerOfADesk(t *testing.T) {
	eachLaunch(t, []client{claude, codex}, []way{typed}, func(t *testing.T, u *user, _ way) {
		d := &desk{user: u}
		d.run("git", "init", "--quiet")
		furnish := d.furnishCodex
		shims := 2
		if u.client.name == claude.name {
			furnish = d.furnishClaude
			shims = 5
		}
		addLater := furnish()
		d.run("git", "add", "--all")
		d.run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "--quiet", "--message", "Add the team's servers")
		d.preheat("install", "--yes")
		addLater()
		d.ordinarySession(shims)

		for _, w := range thorough(headless) {
			d.mustUseEveryServer(w)
		}
		for _, w := range thorough(argument) {
			worktree := d.path("worktree-" + string(w))
			d.run("git", "worktree", "add", "--quiet", worktree)
			d.project = worktree
			d.mustUseEveryServer(w)
		}
	})
}
