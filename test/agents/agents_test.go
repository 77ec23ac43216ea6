package agents

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/proxy/httpfront"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// eachLaunch runs a test as a new user of each client, as often as -launches says.
func eachLaunch(t *testing.T, clients []client, ways []way, test func(t *testing.T, u *user, w way)) {
	if runtime.GOOS != "linux" || *launches == 0 {
		t.Skip("real clients are driven on Linux, with -launches")
	}
	t.Parallel()
	for _, c := range clients {
		for _, w := range ways {
			for range *launches {
				t.Run(c.name+"/"+string(w), func(t *testing.T) {
					t.Parallel()
					test(t, newUser(t, c), w)
				})
			}
		}
	}
}

// thorough returns all the ways for the long form, and these few otherwise.
func thorough(few ...way) []way {
	if *boot > 0 {
		return []way{typed, headless, argument}
	}
	return few
}

// withoutHook returns the ways that work where no hook holds Claude Code's first turn. A prompt given
// as an argument is then too early even for a cached catalogue, and on a loaded machine a typed one can be.
func withoutHook() []way {
	return slices.DeleteFunc(thorough(headless), func(w way) bool { return w == argument })
}

func mustUseNote(t *testing.T, u *user, w way) {
	t.Helper()
	read, answer := readNote()
	first := u.slowTurn(read)
	u.launch(w, first)
	t.Log(u.timing(first))
	answered := strings.Contains(first.last, answer)
	if !first.offered || !answered {
		t.Errorf("tool offered: %v; right answer: %v", first.offered, answered)
	}
	if strings.Contains(first.first, "were not ready") {
		t.Error("the hook called a server missing that was only starting")
	}
}

// Without this control, the other tests would pass as well with a client that waits by itself.
func TestDirectMissesASlowServer(t *testing.T) {
	eachLaunch(t, []client{claude, codex}, thorough(headless), func(t *testing.T, u *user, w way) {
		u.client.configure(u, u.notes(*boot))
		read, _ := readNote()
		first := u.slowTurn(read)
		u.launch(w, first)
		t.Log(u.timing(first))
		if first.offered {
			t.Error("the client waited for the server without preheat")
		}
	})
}

func TestFirstPromptAfterInstall(t *testing.T) {
	eachLaunch(t, []client{claude, codex}, []way{typed, headless, argument}, func(t *testing.T, u *user, w way) {
		u.client.configure(u, u.notes(*boot))
		u.preheat("install", "--yes")
		mustUseNote(t, u, w)
	})
}

func TestFirstPromptAfterWarmingByHand(t *testing.T) {
	eachLaunch(t, []client{claude, codex}, withoutHook(), func(t *testing.T, u *user, w way) {
		server := append([]string{"--name", "notes", "--"}, u.notes(*boot).command...)
		u.client.configure(u, entry{name: "notes", command: append([]string{u.path("bin/preheat"), "run"}, server...)})
		u.preheat(append([]string{"warm"}, server...)...)
		mustUseNote(t, u, w)
	})
}

func TestKilledBetweenTurns(t *testing.T) {
	eachLaunch(t, []client{claude, codex}, []way{typed}, func(t *testing.T, u *user, w way) {
		u.client.configure(u, u.notes(0))
		u.preheat("install", "--yes")
		mustUseNote(t, u, w)

		pid, err := os.ReadFile(u.path(pidFile))
		u.must(err)
		number, _ := strconv.Atoi(string(pid))
		server, err := os.FindProcess(number)
		u.must(err)
		u.must(server.Kill())
		u.await("the restart", func() bool {
			now, _ := os.ReadFile(u.path(pidFile))
			return string(now) != string(pid)
		})

		read, answer := readNote()
		second := newTurn(read, read) // the first is refused
		u.ask(second)
		told := regexp.MustCompile(`MCP server \\+"notes\\+"[^"]*lost[^"]*`).FindString(second.last)
		t.Log("the model was told:", told)
		if told == "" || strings.Count(second.last, answer) != 1 {
			t.Errorf("the turn ended with: %s", second.last[max(len(second.last)-3000, 0):])
		}
		if u.client.name == claude.name {
			u.await("the person to be told", func() bool { return strings.Contains(u.screen(), "preheat: notes failed") })
			testkit.Lacks(t, second.last, "preheat: notes failed")
		}
	})
}

func TestHookNamesAServerThatCannotStart(t *testing.T) {
	eachLaunch(t, []client{claude}, []way{argument}, func(t *testing.T, u *user, w way) {
		u.client.configure(u, entry{name: "notes", command: []string{"sh", "-c", "echo NOTES_DIR is not set >&2; exit 3"}})
		u.preheat("install", "--yes", "--no-warm")
		first := newTurn()
		u.launch(w, first)
		testkit.Has(t, first.first, "were not ready", "exited with status 3")
		testkit.Lacks(t, first.first, "NOTES_DIR is not set")
		u.await("the person to be told", func() bool { return strings.Contains(u.screen(), "NOTES_DIR is not set") })
	})
}

// Codex's daemon keeps each server's tools for later sessions, unless the server tells it not to.
func TestTheDaemonKeepsNoStandIn(t *testing.T) {
	eachLaunch(t, []client{codex}, []way{typed}, func(t *testing.T, u *user, w way) {
		u.client.configure(u, u.notes(0))
		u.preheat("install", "--yes", "--no-warm")
		u.write(brokenFile, "")
		u.launch(w, newTurn())
		testkit.Has(t, u.status(), `"stand_in": true`)
		u.quit()
		testkit.Has(t, u.run(u.program, "app-server", "daemon", "version"), "running")

		u.must(os.Remove(u.path(brokenFile)))
		read, answer := readNote()
		mustAnswer(t, u, w, []call{read}, []string{answer})
	})
}

func (u *user) hookByHand(server, command string) {
	u.write(".claude/settings.json", `{"permissions": {"allow": [`+quote("mcp__"+server)+`]},
  "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": `+quote(command)+`}]}]}}`)
}

func TestHookHoldsTheTurnForANeededServerWithNothingCached(t *testing.T) {
	eachLaunch(t, []client{claude}, []way{argument}, func(t *testing.T, u *user, w way) {
		u.client.configure(u, u.notes(max(*boot, 3*time.Second))) // past the 2 s that the hook waits unasked
		u.preheat("install", "--yes", "--no-warm")
		u.hookByHand("notes", "preheat hook claude --need notes")
		read, answer := readNote()
		mustAnswer(t, u, w, []call{read}, []string{answer})
	})
}

// realServers writes a config with two published servers. It returns a call to each through an
// entry named gateway, and their right answers.
func realServers(u *user) (config string, calls []call, answers []string) {
	node := testkit.Program(u.t, "node")
	script := func(name string) string {
		return filepath.Join(testkit.NodeModule(u.t, "@modelcontextprotocol/"+name), "dist", "index.js")
	}
	answers = []string{rand.Text(), rand.Text()}
	u.write("project/a.txt", answers[0])
	u.write("memory.jsonl", `{"type":"entity","name":"`+answers[1]+`","entityType":"fact","observations":[]}`)
	u.write("servers.json", fmt.Sprintf(`{"mcpServers": {
  "files": {"command": %[1]s, "args": %s},
  "memory": {"command": %[1]s, "args": %[3]s, "env": {"MEMORY_FILE_PATH": %s}}
}}`, quote(node), quote([]string{script("server-filesystem"), u.project}), quote([]string{script("server-memory")}), quote(u.path("memory.jsonl"))))
	return u.path("servers.json"), []call{
		{"gateway", "files__read_text_file", `{"path":` + quote(u.path("project/a.txt")) + `}`},
		{"gateway", "memory__read_graph", `{}`},
	}, answers
}

func mustAnswer(t *testing.T, u *user, w way, calls []call, answers []string) {
	t.Helper()
	first := newTurn(calls...)
	u.launch(w, first)
	t.Log(u.timing(first))
	for i, answer := range answers {
		if !strings.Contains(first.last, answer) {
			t.Errorf("no right answer from %s; all tools offered: %v", calls[i].tool, first.offered)
		}
	}
}

func TestTwoRealServersThroughTheGateway(t *testing.T) {
	eachLaunch(t, []client{claude}, thorough(argument), func(t *testing.T, u *user, w way) {
		config, calls, answers := realServers(u)
		u.client.configure(u, entry{name: "gateway", command: []string{u.path("bin/preheat"), "serve", "-c", config}})
		u.hookByHand("gateway", "preheat hook claude")
		u.preheat("warm", "--anywhere", "-c", config)
		mustAnswer(t, u, w, calls, answers)
	})
}

func TestTwoRealServersOverHTTP(t *testing.T) {
	eachLaunch(t, []client{claude}, withoutHook(), func(t *testing.T, u *user, w way) {
		config, calls, answers := realServers(u)
		u.preheat("warm", "--anywhere", "-c", config)
		serve := u.command(t.Context(), u.path("bin/preheat"), "serve", "-c", config, "--http", "127.0.0.1:0")
		token := rand.Text()
		serve.Env = append(slices.Clone(serve.Env), httpfront.TokenVariable+"="+token)
		stderr, err := serve.StderrPipe()
		u.must(err)
		u.must(serve.Start())
		t.Cleanup(func() { _ = serve.Wait() })
		var url string
		for lines := bufio.NewScanner(stderr); url == "" && lines.Scan(); {
			url = regexp.MustCompile(`http://127\.0\.0\.1:\d+/mcp`).FindString(lines.Text())
		}
		u.client.configure(u, entry{name: "gateway", url: url, token: token})
		mustAnswer(t, u, w, calls, answers)
	})
}
