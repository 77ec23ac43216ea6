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
	"sync"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// waitLimit bounds every wait. Only a test that fails uses it up.
const waitLimit = 90 * time.Second

// A user has a scratch home, a project folder that nothing has run in, and one client in a terminal.
type user struct {
	t             *testing.T
	client        client
	program       string
	home, project string
	env           []string
	flags         []string // for the client
	model         model
	api           string
	launchedAt    time.Time
	quit          func() // ends the client that was launched last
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
		"LANG=C.UTF-8", "SHELL=/bin/bash", "HTTPS_PROXY=" + u.api, "HTTP_PROXY=" + u.api, "NO_PROXY=127.0.0.1",
	}
	u.quit = func() {}
	t.Cleanup(u.logOut)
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
	command.Env = u.env
	command.Dir = u.home
	return command
}

// run runs a command in the project folder, which must succeed, and returns what it printed.
func (u *user) run(program string, args ...string) string {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), waitLimit)
	defer cancel()
	command := u.command(ctx, program, args...)
	command.Dir = u.project
	out, err := command.CombinedOutput()
	if err != nil {
		u.t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

func (u *user) preheat(args ...string) string {
	u.t.Helper()
	return u.run(u.path("bin/preheat"), args...)
}

// status returns the servers of the user's sessions, as JSON.
func (u *user) status() string {
	status, _ := u.command(context.Background(), u.path("bin/preheat"), "status", "--json").Output() // it fails for a server that has
	return string(status)
}

// logOut ends the client and its daemon, and waits for their shims and for all that preheat keeps.
func (u *user) logOut() {
	u.quit()
	if u.client.shutDown != nil {
		_ = u.command(context.Background(), u.program, u.client.shutDown...).Run() // it fails if there is no daemon
	}
	u.await("the client's shims to end", func() bool {
		_ = u.command(context.Background(), u.path("bin/preheat"), "stop").Run()
		return strings.Contains(u.status(), `"servers": []`)
	})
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

// shell returns the user's shell. Of duplicate variables the last counts.
func (u *user) shell() (path string) {
	for _, variable := range u.env {
		value, found := strings.CutPrefix(variable, "SHELL=")
		if found {
			path = value
		}
	}
	return path
}

// launch starts the client in a new terminal in the project folder, and returns when the first turn is over.
func (u *user) launch(w way, first *turn) {
	u.t.Helper()
	u.quit()
	// An interactive shell reads its start-up file. With several words, tmux adds no shell of its own.
	command := append([]string{u.shell(), "-ic", `exec "$@"`, "-", u.program}, u.client.args(w)...)
	command = append(command, u.flags...)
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
	u.quit = sync.OnceFunc(func() {
		if u.t.Failed() {
			logs, _ := u.command(context.Background(), u.path("bin/preheat"), "logs", "notes").Output()
			u.t.Logf("the screen:\n%s\nthe log:\n%s", regexp.MustCompile(`\n+`).ReplaceAllString(u.screen(), "\n"), logs)
		}
		_ = process.Kill()
		u.tmux("kill-server")
		u.await("the terminal to close", func() bool { return strings.Contains(u.tmux("has-session"), "no server") })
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
		if time.Since(began) > waitLimit {
			u.t.Fatalf("waited %v for %s", waitLimit, what)
		}
	}
}

// timing words when a turn's first and last requests came.
func (u *user) timing(t *turn) string {
	return fmt.Sprintf("first request at %.1f s, last at %.1f s", t.askedAt.Sub(u.launchedAt).Seconds(), t.overAt.Sub(u.launchedAt).Seconds())
}
