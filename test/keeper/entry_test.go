//go:build unix

// Package keeper_test drives the start modes spare and shared through the real binary.
package keeper_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // most of a test is waiting for a grace to pass
	os.Exit(m.Run())
}

// An entry is a mock server as a client's config would have it. A test changes its fields between sessions.
type entry struct {
	t       *testing.T
	home    state.Dir
	record  testkit.Record
	preheat string
	name    string
	flags   []string
	command []string
	env     []string
	dir     string
}

func newEntry(t *testing.T, mode string, mockFlags ...string) *entry {
	t.Helper()
	t.Parallel()
	e := &entry{
		t: t, home: testkit.Home(t), record: testkit.NewRecord(t), preheat: testkit.Binary(t),
		name: "db", flags: []string{"--start", mode}, dir: testkit.Scratch(t),
	}
	e.command = testkit.Mock(t, "db", append(mockFlags, "--record", e.record.Path)...)
	t.Cleanup(func() {
		testkit.Run(t, e.home, "stop")
		testkit.Gone(t, e.record.Starts()...)
	})
	return e
}

func (e *entry) cmd(verb string) *exec.Cmd {
	cmd := testkit.Command(e.t, e.home, slices.Concat([]string{verb, "--name", e.name}, e.flags, []string{"--"}, e.command)...)
	cmd.Path = e.preheat
	cmd.Dir = e.dir
	cmd.Env = append(cmd.Env, e.env...)
	return cmd
}

// A session is a client of the entry's shim.
type session struct {
	*testkit.Client
	t *testing.T
}

func (e *entry) start() session { return session{testkit.Start(e.t, e.cmd("run")), e.t} }

func (e *entry) open(capabilities ...string) session {
	e.t.Helper()
	s := e.start()
	s.Initialize(capabilities...)
	return s
}

func (s session) query(arguments string) jsonrpc.Value { return s.Call("db_query", arguments) }

func (s session) post(arguments string) string {
	return s.Post("tools/call", testkit.CallParams("db_query", arguments))
}

// pid returns the process that serves the session.
func (s session) pid() int {
	s.t.Helper()
	result := s.query(`{"pid":true}`)
	pid, err := strconv.Atoi(testkit.Text(result))
	if err != nil {
		s.t.Fatalf("the call got %s", result)
	}
	return pid
}

// pidAfterRestart is pid for a session that must first be told of its server's lost state.
func (s session) pidAfterRestart() int {
	s.t.Helper()
	notice := s.query(`{"pid":true}`)
	equal(s.t, "the first call is refused: "+string(notice), notice.Get("isError").IsTrue(), true)
	return s.pid()
}

// visit has a whole session, and returns the process that served it.
func (e *entry) visit(capabilities ...string) int {
	e.t.Helper()
	s := e.open(capabilities...)
	defer s.Close()
	return s.pid()
}

// warm prepares a process, and returns its row.
func (e *entry) warm() journal.Row {
	e.t.Helper()
	if out := testkit.RunCommand(e.t, e.cmd("warm")); out.Status != 0 {
		e.t.Fatalf("warm: %+v", out)
	}
	rows := e.rows()
	if len(rows) != 1 || rows[0].State != server.Ready {
		e.t.Fatalf("after warm the keeper holds %+v", rows)
	}
	return rows[0]
}

// rows returns what the keeper holds of the entry now.
func (e *entry) rows() []journal.Row {
	rows, err := journal.Rows(e.home)
	if err != nil {
		e.t.Fatal(err)
	}
	return slices.DeleteFunc(rows, func(r journal.Row) bool { return !r.Kept || r.Server != e.name })
}

// kept waits for a kept process in a state, other than the ones given.
func (e *entry) kept(state server.State, not ...int) (row journal.Row) {
	e.t.Helper()
	testkit.Eventually(e.t, "a kept process is "+string(state), func() bool {
		rows := e.rows()
		i := slices.IndexFunc(rows, func(r journal.Row) bool { return r.State == state && !slices.Contains(not, r.PID) })
		if i >= 0 {
			row = rows[i]
		}
		return i >= 0
	})
	return row
}

func (e *entry) awaitReceived(method string, n int) []jsonrpc.Message {
	e.t.Helper()
	testkit.Eventually(e.t, "the server has got "+method, func() bool { return len(e.record.Received(method)) >= n })
	return e.record.Received(method)
}

// throughScript makes the entry's command a script, and returns a function that replaces it.
func (e *entry) throughScript(interpreter ...string) (change func()) {
	path := filepath.Join(e.t.TempDir(), "server")
	change = func() { testkit.WriteProgram(e.t, path, []byte("#!/bin/sh\nexec \"$@\"\n")) }
	change()
	e.command = slices.Concat(interpreter, []string{path}, e.command)
	return change
}

// freeze stops a process that the test has started, until the test ends.
func freeze(t *testing.T, pid int) (thaw func()) {
	signal(t, pid, syscall.SIGSTOP)
	thaw = func() { _ = syscall.Kill(pid, syscall.SIGCONT) }
	t.Cleanup(thaw)
	return thaw
}

func signal(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if pid == 0 {
		t.Fatal("no process to signal")
	}
	must(t, syscall.Kill(pid, signal))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
