package agents

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// patience bounds every wait. Only a test that fails uses it up.
const patience = 90 * time.Second

// A user has a scratch home, a project folder that nothing has run in, and one client in a terminal.
type user struct {
	t             *testing.T
	client        client
	program       string
	home, project string
	env           []string
	model         model
	api           string
	launchedAt    time.Time
}

func newUser(t *testing.T, c client) *user {
	t.Helper()
	u := &user{t: t, client: c, program: c.program(t), home: testkit.Scratch(t)}
	u.project = u.path("project")
	for _, dir := range []string{"project", "tmp", "bin"} {
		u.must(os.Mkdir(u.path(dir), 0o700))
	}
	u.must(os.Symlink(testkit.Binary(t), u.path("bin/preheat")))
	api := httptest.NewServer(&u.model)
	t.Cleanup(api.Close)
	u.api = api.URL
	u.env = []string{
		"HOME=" + u.home, "PATH=" + u.path("bin") + ":" + os.Getenv("PATH"), "TMPDIR=" + u.path("tmp"), "XDG_RUNTIME_DIR=" + u.path("tmp"),
		"LANG=C.UTF-8", "SHELL=/bin/sh", "HTTPS_PROXY=" + u.api, "HTTP_PROXY=" + u.api, "NO_PROXY=127.0.0.1",
	}
	return u
}

func (u *user) path(name string) string { return filepath.Join(u.home, name) }

func (u *user) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u *user) write(name, content string) {
	u.t.Helper()
	u.must(os.MkdirAll(filepath.Dir(u.path(name)), 0o700))
	u.must(os.WriteFile(u.path(name), []byte(content), 0o600))
}

// command prepares a program to run in the user's home folder and environment.
func (u *user) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.Dir = u.env, u.home
	return command
}

// preheat runs a command that must succeed, and returns what it printed.
func (u *user) preheat(args ...string) string {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	out, err := u.command(ctx, u.path("bin/preheat"), args...).CombinedOutput()
	if err != nil {
		u.t.Fatalf("preheat %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// notes returns the entry of the slow server.
func (u *user) notes(boot time.Duration) entry {
	self, err := os.Executable()
	u.must(err)
	return entry{name: "notes", command: []string{self, "notes", u.home, boot.String()}}
}

// readNote returns a call to the slow server, and its right answer.
func readNote() (call, string) {
	key := rand.Text()
	return call{"notes", "read_note", `{"key":"` + key + `"}`}, note(key)
}

// slowTurn returns a turn during whose first request the slow server is still starting.
func (u *user) slowTurn(calls ...call) *turn {
	t := newTurn(calls...)
	if *boot == 0 {
		u.write(holdFile, "")
		t.onAsked = func() { _ = os.Remove(u.path(holdFile)) }
	}
	return t
}

func (u *user) tmux(args ...string) string {
	args = append([]string{"-u", "-S", u.path("tmp/tmux"), "-f", os.DevNull}, args...)
	out, _ := u.command(context.Background(), testkit.Program(u.t, "tmux"), args...).CombinedOutput()
	return string(out)
}

func (u *user) screen() string { return u.tmux("capture-pane", "-p") }

// launch starts the client in the project folder, and returns when the first turn is over.
func (u *user) launch(w way, first *turn) {
	u.t.Helper()
	command := append([]string{"env", u.program}, u.client.args(w)...) // with several words, tmux uses no shell
	if w != typed {
		command = append(command, first.prompt)
	}
	u.model.expect(first)
	u.launchedAt = time.Now()
	out := u.tmux(append([]string{
		"start-server", ";", "set", "-g", "remain-on-exit", "on", ";",
		"new-session", "-d", "-x", "160", "-y", "50", "-c", u.project, "-P", "-F", "#{pane_pid}",
	}, command...)...)
	pid, err := strconv.Atoi(strings.TrimSpace(out))
	if err != nil {
		u.t.Fatalf("tmux: %s", out)
	}
	process, err := os.FindProcess(pid)
	u.must(err)
	u.t.Cleanup(func() {
		if u.t.Failed() {
			logs, _ := u.command(context.Background(), u.path("bin/preheat"), "logs", "notes").Output()
			u.t.Logf("the screen:\n%s\nthe log:\n%s", regexp.MustCompile(`\n+`).ReplaceAllString(u.screen(), "\n"), logs)
		}
		_ = process.Kill()
		u.tmux("kill-server")
		u.await("the client's shims to end", func() bool {
			status, _ := u.command(context.Background(), u.path("bin/preheat"), "status", "--json").Output()
			return strings.Contains(string(status), `"servers": []`)
		})
	})
	if w == typed {
		u.ask(first)
	}
	u.await("the turn to end", func() bool { return isClosed(first.over) })
}

// ask types a prompt, and returns when its turn is over.
func (u *user) ask(t *turn) {
	u.t.Helper()
	u.model.expect(t)
	u.await("the input box", func() bool { return strings.Contains(u.screen(), u.client.inputBox) })
	u.tmux("send-keys", "-l", t.prompt)
	u.await("the typed prompt", func() bool { return strings.Contains(u.screen(), t.prompt) })
	// A client takes an Enter right after other keys for pasted text, so pause, and press it again if need be.
	u.await("the model to be asked", func() bool {
		select {
		case <-t.asked:
		case <-time.After(300 * time.Millisecond):
			u.tmux("send-keys", "Enter")
		}
		return isClosed(t.asked)
	})
	u.await("the turn to end", func() bool { return isClosed(t.over) })
}

func (u *user) await(what string, done func() bool) {
	u.t.Helper()
	for began := time.Now(); !done(); time.Sleep(30 * time.Millisecond) {
		if time.Since(began) > patience {
			u.t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// timing words when a turn's first and last requests came.
func (u *user) timing(t *turn) string {
	return fmt.Sprintf("first request at %.1f s, last at %.1f s", t.askedAt.Sub(u.launchedAt).Seconds(), t.overAt.Sub(u.launchedAt).Seconds())
}
