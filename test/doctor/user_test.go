// Package doctor_test runs doctor and profile as a user would, on servers that cause each finding.
package doctor_test

import (
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/preheat-mcp/preheat/internal/home"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/wire"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "24") // the tests mostly wait for a server's delay
	os.Exit(m.Run())
}

// A user has an empty home folder, works in it, and has no variable that points outside it.
type user struct {
	*testing.T
	dir   string
	state home.Dir
	env   []string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(testkit.Scratch(t))
	if err != nil {
		t.Fatal(err)
	}
	return &user{t, dir, testkit.Home(t), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "USERPROFILE=" + dir, "GORACE=atexit_sleep_ms=0"}}
}

func (u *user) command(args ...string) *exec.Cmd {
	cmd := testkit.Command(u.T, u.state, args...)
	cmd.Dir, cmd.Env = u.dir, append([]string{home.Variable + "=" + string(u.state)}, u.env...)
	return cmd
}

func (u *user) run(args ...string) testkit.Outcome {
	u.Helper()
	return testkit.RunCommand(u.T, u.command(args...))
}

func (u *user) write(name, content string) (path string) {
	u.Helper()
	path = filepath.Join(u.dir, filepath.FromSlash(name))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		u.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		u.Fatal(err)
	}
	return path
}

func (u *user) read(name string) string {
	u.Helper()
	content, err := os.ReadFile(filepath.Join(u.dir, filepath.FromSlash(name)))
	if err != nil {
		u.Fatal(err)
	}
	return string(content)
}

// The files of some clients.
const (
	claude   = ".claude.json"
	cursor   = ".cursor/mcp.json"
	gemini   = ".gemini/settings.json"
	windsurf = ".codeium/windsurf/mcp_config.json"
	codex    = ".codex/config.toml"
)

// configure writes a file of the usual shape.
func (u *user) configure(file string, servers ...wire.Field) {
	u.Helper()
	u.write(file, string(wire.Object(wire.F("mcpServers", wire.Object(servers...)))))
}

func words(list []string) wire.Value {
	encoded, _ := json.Marshal(append([]string{}, list...))
	return encoded
}

func entry(name string, argv ...string) wire.Field {
	return wire.F(name, wire.Object(wire.F("command", wire.String(argv[0])), wire.F("args", words(argv[1:]))))
}

func (u *user) mock(name string, flags ...string) wire.Field {
	return entry(name, testkit.Mock(u.T, name, flags...)...)
}

func (u *user) wrapped(name string, flags ...string) wire.Field {
	return entry(name, append([]string{testkit.Binary(u.T), "run", "--name", name, "--"}, testkit.Mock(u.T, name, flags...)...)...)
}

// offering returns a server with these tools.
func (u *user) offering(name, tools string) wire.Field {
	return u.mock(name, "--tools-file", u.write(name+".tools", tools))
}

func with(server wire.Field, key, value string) wire.Field {
	return wire.F(server.Name, server.Value.Set(wire.Value(value), key))
}

const goodOpening = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"web","version":"1"}}`

// remote returns a server on the loopback that answers initialize with opening, and has one tool.
func (u *user) remote(name, opening string) wire.Field {
	return u.serving(name, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, err := wire.Parse(body)
		if err != nil {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		result, known := map[string]string{
			protocol.Initialize:     opening,
			protocol.Tools.Method(): `{"tools":[{"name":"` + name + `_fetch","inputSchema":{"type":"object"}}]}`,
			protocol.CallTool:       `{"content":[]}`,
		}[m.Method]
		switch w.Header().Set("Content-Type", "application/json"); {
		case m.Kind != wire.Request:
			w.WriteHeader(http.StatusAccepted)
		case known && result != "":
			_, _ = w.Write(wire.NewResult(m.ID, wire.Value(result)).Bytes())
		default:
			_, _ = w.Write(wire.NewError(m.ID, wire.CodeInternal, "not today", nil).Bytes())
		}
	})
}

func (u *user) serving(name string, handler http.HandlerFunc) wire.Field {
	server := httptest.NewServer(handler)
	u.Cleanup(server.Close)
	return wire.F(name, wire.Object(wire.F("type", wire.String("http")), wire.F("url", wire.String(server.URL+"/mcp"))))
}

func decode[T any](u *user, outcome testkit.Outcome) (report T) {
	u.Helper()
	if err := json.Unmarshal([]byte(outcome.Stdout), &report); err != nil {
		u.Fatalf("%v\nstdout: %s\nstderr: %s", err, outcome.Stdout, outcome.Stderr)
	}
	return report
}

func (u *user) script(name, body string) string {
	u.Helper()
	return testkit.WriteProgram(u, filepath.Join(u.dir, filepath.FromSlash(name)), "#!/bin/sh\n"+body+"\n")
}
