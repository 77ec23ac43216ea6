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

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "24") // the tests mostly wait for a server's delay
	os.Exit(m.Run())
}

// A user has an empty home folder, works in it, and has no variable that points outside it.
type user struct {
	*testing.T
	dir   string
	state state.Dir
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
	cmd.Dir = u.dir
	cmd.Env = append([]string{state.Variable + "=" + string(u.state)}, u.env...)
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
func (u *user) configure(file string, servers ...jsonrpc.Field) {
	u.Helper()
	u.write(file, string(jsonrpc.Object(jsonrpc.F("mcpServers", jsonrpc.Object(servers...)))))
}

func words(list []string) jsonrpc.Value {
	encoded, _ := json.Marshal(append([]string{}, list...))
	return encoded
}

func entry(name string, argv ...string) jsonrpc.Field {
	return jsonrpc.F(name, jsonrpc.Object(jsonrpc.F("command", jsonrpc.String(argv[0])), jsonrpc.F("args", words(argv[1:]))))
}

func (u *user) mock(name string, flags ...string) jsonrpc.Field {
	return entry(name, testkit.Mock(u.T, name, flags...)...)
}

func (u *user) wrapped(name string, flags ...string) jsonrpc.Field {
	return entry(name, append([]string{testkit.Binary(u.T), "run", "--name", name, "--"}, testkit.Mock(u.T, name, flags...)...)...)
}

// offering returns a server with these tools.
func (u *user) offering(name, tools string) jsonrpc.Field {
	return u.mock(name, "--tools-file", u.write(name+".tools", tools))
}

func with(server jsonrpc.Field, key, value string) jsonrpc.Field {
	return jsonrpc.F(server.Name, server.Value.Set(jsonrpc.Value(value), key))
}

const goodOpening = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"web","version":"1"}}`

// remote returns a server on the loopback that answers initialize with this result, and has one tool.
func (u *user) remote(name, handshake string) jsonrpc.Field {
	return u.serving(name, answering(name, handshake))
}

func answering(name, handshake string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, err := jsonrpc.Parse(body)
		if err != nil {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		result, known := map[string]string{
			mcp.Initialize:     handshake,
			mcp.Tools.Method(): `{"tools":[{"name":"` + name + `_fetch","inputSchema":{"type":"object"}}]}`,
			mcp.CallTool:       `{"content":[]}`,
		}[m.Method]
		w.Header().Set("Content-Type", "application/json")
		switch {
		case m.Kind != jsonrpc.Request:
			w.WriteHeader(http.StatusAccepted)
		case known && result != "":
			_, _ = w.Write(jsonrpc.NewResult(m.ID, jsonrpc.Value(result)).Bytes())
		default:
			_, _ = w.Write(jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, "not today", nil).Bytes())
		}
	}
}

func (u *user) serving(name string, handler http.HandlerFunc) jsonrpc.Field {
	server := httptest.NewServer(handler)
	u.Cleanup(server.Close)
	return jsonrpc.F(name, jsonrpc.Object(jsonrpc.F("type", jsonrpc.String("http")), jsonrpc.F("url", jsonrpc.String(server.URL+"/mcp"))))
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
