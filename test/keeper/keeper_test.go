//go:build unix

package keeper_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestTwentyShimsRace(t *testing.T) {
	e := newEntry(t, "shared")
	var sessions []session
	for range 20 {
		sessions = append(sessions, e.start())
	}
	var id string
	for _, s := range sessions {
		id = s.Post(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy).Params))
	}
	for _, s := range sessions {
		s.Reply(id)
		s.Notify(mcp.Initialized, "")
		s.pid()
	}
	equal(t, "processes", len(e.record.Starts()), 1)
	testkit.Eventually(t, "one keeper has all sessions", func() bool {
		rows := e.rows()
		return len(rows) == 1 && rows[0].Sessions == 20
	})
}

func TestSocketIsPrivateEvenInALongHome(t *testing.T) {
	e := newEntry(t, "spare")
	e.home = state.Dir(e.home.Path(strings.Repeat("long", 50)))
	must(t, os.MkdirAll(e.home.Path("keeper"), 0o755))
	spare := e.warm()
	for _, path := range []string{e.home.Path("keeper"), e.home.Path("keeper", "keeper.sock")} {
		info, err := os.Lstat(path)
		must(t, err)
		equal(t, "the rights of others to "+filepath.Base(path), info.Mode().Perm()&0o077, 0)
	}
	equal(t, "the process", e.visit(), spare.PID)
}

func TestKeptProcessesExpireAndTheKeeperLeaves(t *testing.T) {
	for _, mode := range []string{"spare", "shared"} {
		t.Run(mode, func(t *testing.T) {
			e := newEntry(t, mode)
			e.flags = append(e.flags, "--idle", "200ms")
			s := e.open()
			pid := s.pid()
			s.query(`{"sleep_ms":400}`)
			equal(t, "the process of a session that outlasts --idle", s.pid(), pid)
			s.Close()
			testkit.Eventually(t, "the keeper has left", func() bool { return !e.hasKeeper() })
			equal(t, "it expired", strings.Contains(e.log(), "went unused"), true)
			testkit.Gone(t, e.record.Starts()...)
		})
	}
}

func TestUpgradeBreaksNoSession(t *testing.T) {
	e := newEntry(t, "shared")
	binary := read(t, e.preheat)
	e.preheat = filepath.Join(t.TempDir(), "preheat")
	testkit.WriteProgram(t, e.preheat, binary)
	other := *e
	other.name = "other"
	other.flags = []string{"--start", "spare"}
	unused := other.warm()
	running := e.open()
	stopped := e.open("sampling")
	old := running.pid()
	oldToo := stopped.pid()

	testkit.WriteProgram(t, e.preheat, binary)
	equal(t, "a new session has the old process", e.visit() == old, false)
	equal(t, "the old keeper has the new process", e.kept(server.Ready, old, oldToo).PreheatPID == unused.PreheatPID, false)
	equal(t, "the old keeper's unused process runs", testkit.Alive(unused.PID), false)
	equal(t, "the running session's process", running.pid(), old)

	running.Close()
	testkit.Gone(t, old)
	if out := testkit.Run(t, e.home, "stop"); !strings.Contains(out.Stdout, fmt.Sprint("pid ", oldToo)) {
		t.Errorf("stop did not reach the old keeper: %+v", out)
	}
	testkit.Gone(t, unused.PreheatPID)
}

func TestSessionsStartFreshWithoutAWorkingKeeper(t *testing.T) {
	for _, mode := range []string{"spare", "shared"} {
		t.Run(mode+"/hung", func(t *testing.T) {
			e := newEntry(t, mode)
			kept := e.warm()
			freeze(t, kept.PreheatPID)
			s := e.open()
			equal(t, "the tools", len(s.Tools()), 1)
			equal(t, "they waited for the keeper", strings.Contains(s.Stderr(), "keeper"), false)
			equal(t, "it has the kept process", s.pid() == kept.PID, false)
			s.Close()
			equal(t, "lines about the keeper", strings.Count(s.Stderr(), "without the keeper"), 1)
		})
		t.Run(mode+"/killed", func(t *testing.T) {
			e := newEntry(t, mode, "--fault", "grandchild")
			e.visit()
			kept := e.kept(server.Ready)
			signal(t, kept.PreheatPID, syscall.SIGKILL)
			testkit.Gone(t, append(e.record.Children(), kept.PID)...)
			equal(t, "rows of the dead keeper", len(e.rows()), 0)
		})
		t.Run(mode+"/gone", func(t *testing.T) {
			e := newEntry(t, mode)
			kept := e.warm()
			signal(t, kept.PreheatPID, syscall.SIGKILL)
			testkit.Gone(t, kept.PreheatPID)
			e.visit()
			next := e.kept(server.Ready, kept.PID)
			signal(t, next.PreheatPID, syscall.SIGTERM)
			testkit.Gone(t, next.PID, next.PreheatPID)
			equal(t, "its socket is left", e.hasKeeper(), false)
		})
		t.Run(mode+"/no room for one", func(t *testing.T) {
			e := newEntry(t, mode)
			must(t, os.WriteFile(e.home.Path("keeper"), nil, 0o600))
			s := e.open()
			pid := s.pid()
			s.Close()
			equal(t, "the server outlives its session", testkit.Alive(pid), false)
			equal(t, "lines about the keeper", strings.Count(s.Stderr(), "without the keeper"), 1)
		})
	}
}

func TestHungKeeperIsWaitedForOnceAndThenRecovers(t *testing.T) {
	e := newEntry(t, "spare")
	spare := e.warm()
	thaw := freeze(t, spare.PreheatPID)
	for _, waited := range []string{"within 500 ms", "within 20 ms"} {
		s := e.open()
		s.pid()
		s.Close()
		equal(t, s.Stderr()+" says "+waited, strings.Contains(s.Stderr(), waited), true)
	}
	thaw()
	testkit.Eventually(t, "the keeper has shown life", func() bool {
		_, err := os.Stat(e.home.Path("keeper", "silent"))
		return err != nil
	})
	equal(t, "the spare that nobody stayed for", e.visit(), spare.PID)
}

func TestKeeperWhoseFilesAreGoneEndsWhatItHolds(t *testing.T) {
	for name, remove := range map[string]func(state.Dir) error{
		"the socket deleted": func(home state.Dir) error { return os.Remove(home.Path("keeper", "keeper.sock")) },
		"the folder deleted": func(home state.Dir) error { return os.RemoveAll(home.Path()) },
		"the folder moved":   func(home state.Dir) error { return os.Rename(home.Path(), filepath.Join(t.TempDir(), "moved")) },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEntry(t, "spare")
			old := e.warm()
			must(t, remove(e.home))
			testkit.Gone(t, old.PID, old.PreheatPID)
			e.visit()
			next := e.kept(server.Ready, old.PID)
			equal(t, "the later keeper's process", e.visit(), next.PID)
		})
	}
}

func TestSharedSessionOutlivesTheKeepersFiles(t *testing.T) {
	e := newEntry(t, "shared")
	s := e.open()
	pid := s.pid()
	must(t, os.RemoveAll(e.home.Path("keeper")))
	equal(t, "a later session has the unreachable process", e.visit() == pid, false)
	equal(t, "the running session's process", s.pid(), pid)
	s.Close()
	testkit.Gone(t, pid)
}

func TestKeeperHoldsNothingOfItsClient(t *testing.T) {
	e := newEntry(t, "shared")
	// The pipe stands for stderr, and for one that a client leaks without knowing.
	ended, held, err := os.Pipe()
	must(t, err)
	defer ended.Close()
	cmd := e.cmd("run")
	cmd.Stderr = held
	cmd.ExtraFiles = []*os.File{held}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s := session{testkit.Start(t, cmd), t}
	must(t, held.Close())
	s.Initialize()
	pid := s.pid()

	signal(t, -cmd.Process.Pid, syscall.SIGKILL)
	must(t, ended.SetReadDeadline(time.Now().Add(testkit.Patience)))
	_, err = io.ReadAll(ended)
	must(t, err)
	equal(t, "the next session's process", e.visit(), pid)
}

func TestNoSecretReachesTheDisk(t *testing.T) {
	const token = "hunter2-hunter2"
	e := newEntry(t, "spare", "--stderr", "signing in with "+token)
	e.env = []string{"DB_TOKEN=" + token}
	e.visit()
	spare := e.kept(server.Ready)
	if environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", spare.PreheatPID)); err == nil {
		equal(t, "the keeper's environment has it", bytes.Contains(environment, []byte(token)), false)
	}
	equal(t, "the spare's token", testkit.Text(e.open().query(`{"env":"DB_TOKEN"}`)), token)
	testkit.Eventually(t, "both boots are logged", func() bool { return strings.Count(e.log(), "signing in with") == 2 })
	must(t, filepath.WalkDir(string(e.home), func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // folders and the socket have no content
		equal(t, path+" has it", bytes.Contains(data, []byte(token)), false)
		return nil
	}))
}

func TestSessionsRowNamesItsProcess(t *testing.T) {
	for _, mode := range []string{"spare", "shared"} {
		t.Run(mode, func(t *testing.T) {
			e := newEntry(t, mode)
			e.warm()
			pids := []int{e.open().pid(), e.open().pid()}
			testkit.Eventually(t, "each session's row has its process", func() bool {
				rows, _ := journal.Rows(e.home)
				rows = slices.DeleteFunc(rows, func(r journal.Row) bool { return r.Kept })
				return slices.EqualFunc(rows, pids, func(r journal.Row, pid int) bool { return r.PID == pid })
			})
		})
	}
}

func TestStatusShowsAndStopEnds(t *testing.T) {
	e := newEntry(t, "spare")
	other := *e
	other.name = "other"
	other.flags = []string{"--start", "shared"}
	spare := e.warm()
	shared := other.warm()

	var shown []string
	for row := range jsonrpc.Value(bytes.TrimSpace([]byte(testkit.Run(t, e.home, "status", "--json").Stdout))).Get("servers").Items() {
		memory, _ := row.Get("memory_bytes").Int()
		shown = append(shown, fmt.Sprint(row.Get("server").Text(), " ", row.Get("start").Text(), " ", row.Get("kept").IsTrue(), memory > 1<<20))
	}
	equal(t, "status", strings.Join(shown, ", "), "db spare true true, other shared true true")

	equal(t, "stop db", testkit.Run(t, e.home, "stop", "db"), testkit.Outcome{Stdout: fmt.Sprintf("Stopped db (spare, pid %d).\n", spare.PID)})
	equal(t, "what runs", fmt.Sprint(testkit.Alive(spare.PID), testkit.Alive(shared.PID)), "false true")
	equal(t, "stop db again", testkit.Run(t, e.home, "stop", "db"), testkit.Outcome{Stdout: "No server named \"db\" is running between sessions.\n"})

	s := e.open()
	own := s.pid()
	equal(t, "stop --json", strings.Join(strings.Fields(testkit.Run(t, e.home, "stop", "--json").Stdout), ""),
		fmt.Sprintf(`{"stopped":[{"server":"other","start":"shared","pid":%d}]}`, shared.PID))
	equal(t, "a session's own process", s.pid(), own)
	s.Close()
	testkit.Gone(t, shared.PID, shared.PreheatPID)
	equal(t, "stop without a keeper", testkit.Run(t, e.home, "stop"), testkit.Outcome{Stdout: "No server is running between sessions.\n"})
}
