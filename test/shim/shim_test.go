// Package shim tests `preheat run` and `preheat warm` as a client and a user meet them.
package shim

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// An entry is one server as a client's config would have it, named "s".
type entry struct {
	t       *testing.T
	home    state.Dir
	dir     string
	env     []string
	flags   []string
	command []string
	record  testkit.Record
}

func mock(t *testing.T, flags ...string) *entry {
	t.Helper()
	t.Parallel()
	e := &entry{t: t, home: testkit.Home(t), dir: t.TempDir(), record: testkit.NewRecord(t)}
	e.command = testkit.Mock(t, "s", append(flags, "--record", e.record.Path)...)
	return e
}

// behind puts a shell script before the mock, which it reaches as "$@".
func (e *entry) behind(script string) *entry {
	if runtime.GOOS == "windows" {
		e.t.Skip("needs a Unix shell")
	}
	e.command = append([]string{"sh", "-c", script, "sh"}, e.command...)
	return e
}

// gated is a mock that boots only while the entry is open, so what a closed one lists came from disk.
func gated(t *testing.T, flags ...string) *entry {
	t.Helper()
	e := mock(t, flags...)
	e.behind(`until [ -e '` + e.home.Path("open") + `' ]; do sleep 0.02; done; exec "$@"`).open()
	return e
}

func (e *entry) open() { write(e.t, e.home.Path("open"), "") }

func (e *entry) shut() {
	if err := os.Remove(e.home.Path("open")); err != nil {
		e.t.Fatal(err)
	}
}

func (e *entry) cmd(command string, flags ...string) *exec.Cmd {
	cmd := testkit.Command(e.t, e.home, slices.Concat([]string{command, "--name", "s"}, e.flags, flags, []string{"--"}, e.command)...)
	cmd.Dir = e.dir
	cmd.Env = append(cmd.Env, e.env...)
	return cmd
}

func (e *entry) start(flags ...string) *testkit.Client {
	return testkit.Start(e.t, e.cmd("run", flags...))
}

func (e *entry) session(capabilities ...string) *testkit.Client {
	c := e.start()
	c.Initialize(capabilities...)
	return c
}

func (e *entry) warm(flags ...string) *entry {
	e.t.Helper()
	if outcome := testkit.RunCommand(e.t, e.cmd("warm", flags...)); outcome.Status != 0 {
		e.t.Fatalf("warm: %+v", outcome)
	}
	return e
}

// cached returns the tools that a session gets while its server cannot boot.
func (e *entry) cached() string {
	e.shut()
	c := e.start("--stand-in", "50ms")
	c.Initialize()
	tools := strings.Join(c.Tools(), " ")
	c.Kill()
	e.open()
	return tools
}

// live runs a session until its server has answered a request, and returns the tools.
func (e *entry) live() string {
	c := e.session()
	c.Request("wait/for-the-server", "{}")
	tools := strings.Join(c.Tools(), " ")
	c.Close()
	return tools
}

// stored returns all files in a folder of the home, joined.
func (e *entry) stored(folder string) string {
	var all []byte
	_ = filepath.WalkDir(e.home.Path(folder), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		all = append(all, content...)
		return nil
	})
	return string(all)
}

func (e *entry) calls() int { return len(e.record.Received(mcp.CallTool)) }

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func tools(names ...string) string {
	var list []jsonrpc.Value
	for _, name := range names {
		list = append(list, jsonrpc.Value(`{"name":"`+name+`","inputSchema":{"type":"object"}}`))
	}
	return string(jsonrpc.Array(list...))
}
