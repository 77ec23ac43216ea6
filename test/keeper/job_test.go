//go:build unix

package keeper_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/text"
)

// The stand-in clients start the entry as the real ones do, and give it their own streams. So a test
// speaks to the server through the streams of `preheat wait`, and the job ends with that session.
const (
	claudeScript = `#!/bin/sh
CLAUDE_PROJECT_DIR=$PWD CLAUDE_CODE_SESSION_ID=$$ "$CLAUDE_CODE_SHELL_PREFIX" %s
`
	codexScript = `#!/bin/sh
for setting; do
	case $setting in
	mcp_servers.db.command=*) eval "command=${setting#*=}" ;;
	mcp_servers.db.env.*) eval "own=${setting#*.env.}" ;;
	esac
done
env -i HOME="$HOME" PATH="$PATH" "$own" "$command" %s
`
)

// A project has the entry in both clients' files, and both stand-in clients in its PATH.
type project struct {
	*entry
	bin string
}

func (e *entry) inProject() project {
	p := project{e, e.t.TempDir()}
	user := testkit.Scratch(e.t)
	command, _ := json.Marshal(e.command[0])
	args, _ := json.Marshal(e.command[1:])
	must(e.t, os.WriteFile(filepath.Join(e.dir, ".mcp.json"), fmt.Appendf(nil, `{"mcpServers":{"db":{"command":%s,"args":%s}}}`, command, args), 0o600))
	must(e.t, os.Mkdir(filepath.Join(user, ".codex"), 0o700))
	must(e.t, os.WriteFile(filepath.Join(user, ".codex", "config.toml"), fmt.Appendf(nil, "[mcp_servers.db]\ncommand = %s\nargs = %s\n", command, args), 0o600))
	testkit.WriteProgram(e.t, filepath.Join(p.bin, "claude"), fmt.Sprintf(claudeScript, text.ShellLine(text.ShellLine(e.command...))))
	testkit.WriteProgram(e.t, filepath.Join(p.bin, "codex"), fmt.Sprintf(codexScript, text.ShellLine(e.command[1:]...)))
	e.env = []string{"HOME=" + user, "PATH=" + p.bin + ":/usr/bin:/bin", "TMPDIR=" + testkit.Scratch(e.t)}
	return p
}

// wait returns `preheat wait` for a job of one client, in an environment that holds nothing else.
func (p project) wait(client string, job ...string) *exec.Cmd {
	selection := []string{"-c", ".mcp.json"}
	if client == "codex" {
		selection = []string{"--client", "codex"}
	}
	cmd := testkit.Command(p.t, p.home, append(append([]string{"wait", "--home", string(p.home)}, selection...), append([]string{"--"}, job...)...)...)
	cmd.Dir = p.dir
	cmd.Env = p.env
	if client == "codex" {
		cmd.Env = p.env[:2] // The stand-in passes on no more.
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (p project) runJob(client string, job ...string) session {
	s := session{testkit.Start(p.t, p.wait(client, job...)), p.t}
	s.Initialize()
	return s
}

func TestJobGetsTheProcessThatWasChecked(t *testing.T) {
	for name, c := range map[string]struct {
		client, era string
		job         []string
	}{
		"Claude Code":             {"claude", "legacy", []string{"claude"}},
		"a modern server":         {"claude", "modern", []string{"claude"}},
		"Claude Code in a script": {"claude", "legacy", []string{"sh", "-c", "claude; :"}},
		"Codex":                   {"codex", "legacy", []string{"codex"}},
		"Codex in a script":       {"codex", "legacy", []string{"sh", "-c", "codex; :"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newEntry(t, "fresh", "--era", c.era).inProject()
			s := p.runJob(c.client, c.job...)
			pid := s.pid()
			equal(t, "boots", fmt.Sprint(p.record.Starts()), fmt.Sprint([]int{pid}))
			equal(t, "the status", s.Close(), 0)
			equal(t, s.Stderr(), strings.Contains(s.Stderr(), "preheat:"), false)
			equal(t, "the server runs on", testkit.Alive(pid), false)
			if c.era == "legacy" {
				equal(t, "initialize requests", len(p.record.Received(mcp.Initialize)), 1)
			}
		})
	}
}

func TestJobWithOtherCredentialsGetsAProcessOfItsOwn(t *testing.T) {
	p := newEntry(t, "fresh").inProject()
	s := p.runJob("claude", "env", "DB_TOKEN=the-jobs-token", "claude")
	equal(t, "its token", testkit.Text(s.query(`{"env":"DB_TOKEN"}`)), "the-jobs-token")
	equal(t, "the checked process runs beside it", testkit.Alive(p.record.Starts()[0]), false)
	equal(t, "the status", s.Close(), 0)
	testkit.Has(t, s.Stderr(), "had to start db again", "DB_TOKEN")
}

func TestServerWithALockIsHeldOnlyForAKnownClient(t *testing.T) {
	flock, err := exec.LookPath("flock")
	if err != nil {
		t.Skip("needs flock")
	}
	for job, boots := range map[string]int{"claude": 1, "env claude": 2} {
		t.Run(job, func(t *testing.T) {
			e := newEntry(t, "fresh")
			e.command = append([]string{flock, "-n", filepath.Join(e.dir, "lock")}, e.command...)
			s := e.inProject().runJob("claude", strings.Fields(job)...)
			s.pid()
			equal(t, "boots", len(e.record.Starts()), boots)
		})
	}
}

func TestWaitSaysThatAJobTookNoServer(t *testing.T) {
	p := newEntry(t, "fresh").inProject()
	outcome := testkit.RunCommand(t, p.wait("claude", "true"))
	equal(t, "the status", outcome.Status, 0)
	testkit.Has(t, outcome.Stderr, "the job took none", "db")
	equal(t, "the server runs on", testkit.Alive(p.record.Starts()[0]), false)
}

func TestServerThatIsLostForGoodFailsTheJob(t *testing.T) {
	for name, c := range map[string]struct {
		breaks bool
		status int
	}{"it comes back": {false, 0}, "it stays dead": {true, 1}} {
		t.Run(name, func(t *testing.T) {
			e := newEntry(t, "fresh")
			e.command = append([]string{"sh", "-c", `if [ -e broken ]; then echo no database >&2; exit 3; fi; exec "$@"`, "sh"}, e.command...)
			s := e.inProject().runJob("claude", "claude")
			s.pid()
			if c.breaks {
				must(t, os.WriteFile(filepath.Join(e.dir, "broken"), nil, 0o600))
			}
			s.query(`{"crash":7}`)
			equal(t, "the status", s.Close(), c.status)
			equal(t, s.Stderr(), strings.Contains(s.Stderr(), "db was lost during the job"), c.breaks)
		})
	}
}

func TestRemoteOrSharedServerThatIsGoneFailsTheJob(t *testing.T) {
	// Each server works until the job has made the file "broken".
	entries := map[string]func(e *entry, broken string) string{
		"remote": func(e *entry, broken string) string {
			handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server {
				return sdk.NewServer(&sdk.Implementation{Name: "db", Version: "1"}, nil)
			}, nil)
			remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, err := os.Stat(broken); err == nil {
					w.WriteHeader(http.StatusBadGateway)
					return
				}
				handler.ServeHTTP(w, r)
			}))
			e.t.Cleanup(remote.Close)
			return fmt.Sprintf(`{"type":"http","url":%q}`, remote.URL)
		},
		"shared": func(e *entry, _ string) string {
			script := `[ ! -e broken ] && echo $$ >pid && exec "$@"`
			args, _ := json.Marshal(append([]string{"run", "--name", "db", "--start", "shared", "--", "sh", "-c", script, "sh"}, e.command...))
			return fmt.Sprintf(`{"command":%q,"args":%s}`, testkit.Binary(e.t), args)
		},
	}
	const breaks = `touch broken; [ -e pid ] || exit 0; kill -9 $(cat pid); while kill -0 $(cat pid) 2>/dev/null; do sleep 0.02; done`
	for kind, entry := range entries {
		for job, status := range map[string]int{"true": 0, breaks: 1} {
			t.Run(fmt.Sprint(kind, " ", status), func(t *testing.T) {
				p := newEntry(t, "fresh").inProject()
				config := `{"mcpServers":{"db":` + entry(p.entry, filepath.Join(p.dir, "broken")) + `}}`
				must(t, os.WriteFile(filepath.Join(p.dir, ".mcp.json"), []byte(config), 0o600))
				outcome := testkit.RunCommand(t, p.wait("claude", "sh", "-c", job))
				equal(t, "the status", outcome.Status, status)
				equal(t, outcome.Stderr, strings.Contains(outcome.Stderr, "db was lost during the job"), status == 1)
			})
		}
	}
}

// startCounter runs a job that prints a line for each interrupt, and returns the job's pid.
func (p project) startCounter() (s session, job int) {
	const counter = `trap 'echo interrupted >&2' INT; trap 'exit 9' TERM; echo $$ >job; while :; do sleep 0.05; done`
	s = session{testkit.Start(p.t, p.wait("claude", "sh", "-c", counter)), p.t}
	testkit.Eventually(p.t, "the job runs", func() bool {
		written, _ := os.ReadFile(filepath.Join(p.dir, "job"))
		job, _ = strconv.Atoi(strings.TrimSpace(string(written)))
		return job != 0
	})
	return s, job
}

func TestInterruptReachesTheJobOnce(t *testing.T) {
	for name, sign := range map[string]int{"sent to wait": 1, "sent to its group": -1} {
		t.Run(name, func(t *testing.T) {
			s, _ := newEntry(t, "fresh").inProject().startCounter()
			signal(t, sign*s.Cmd.Process.Pid, syscall.SIGINT)
			testkit.Eventually(t, "the job has it", func() bool { return strings.Contains(s.Stderr(), "interrupted") })
			signal(t, s.Cmd.Process.Pid, syscall.SIGTERM)
			equal(t, "the status", s.Wait(), 9)
			equal(t, "interrupts", strings.Count(s.Stderr(), "interrupted"), 1)
		})
	}
}

func TestJobAndServersEndWhenWaitIsKilled(t *testing.T) {
	p := newEntry(t, "fresh").inProject()
	s, job := p.startCounter()
	signal(t, s.Cmd.Process.Pid, syscall.SIGKILL)
	testkit.Gone(t, job, p.record.Starts()[0])
}
