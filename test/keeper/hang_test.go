//go:build unix

package keeper_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// insist calls until a process answers, and returns that process.
func (s session) insist() (pid int) {
	s.t.Helper()
	testkit.Eventually(s.t, "a call is answered", func() bool {
		_, err := fmt.Sscan(testkit.Text(s.query(`{"pid":true}`)), &pid)
		return err == nil
	})
	return pid
}

func TestHungKeptProcessServesNoLaterSession(t *testing.T) {
	for _, mode := range []string{"spare", "shared"} {
		t.Run(mode, func(t *testing.T) {
			e := newEntry(t, mode)
			hung := e.warm().PID
			freeze(t, hung)
			equal(t, "the session has the hung process", e.open().insist() == hung, false)
			testkit.Gone(t, hung)
		})
	}
}

func TestServerThatIgnoresPingIsNotTakenForHung(t *testing.T) {
	for _, mode := range []string{"spare", "shared"} {
		t.Run(mode, func(t *testing.T) {
			e := newEntry(t, mode, "--fault", "mute-ping")
			kept := e.warm().PID
			s := e.open()
			s.query(`{"sleep_ms":5500}`)
			equal(t, "the process", s.pid(), kept)
		})
	}
}

func TestLargeCallToAHungSharedServerDoesNotWedgeTheKeeper(t *testing.T) {
	e := newEntry(t, "shared")
	s := e.open()
	hung := s.pid()
	freeze(t, hung)
	s.post(`{"echo":"` + strings.Repeat("x", 3_000_000) + `"}`)
	testkit.Eventually(t, "the call is in flight", func() bool {
		return strings.Contains(testkit.Run(t, e.home, "status", "--json").Stdout, `"for_ms"`)
	})
	s.Kill()
	testkit.Gone(t, hung)
}

func TestFrozenKeeperDoesNotHoldASharedSessionForEver(t *testing.T) {
	e := newEntry(t, "shared")
	s := e.open()
	old := s.pid()
	freeze(t, e.kept(server.Ready).PreheatPID)
	lost := testkit.Text(s.query(`{"echo":"into the void"}`))
	equal(t, lost, strings.Contains(lost, "keeper"), true)
	equal(t, "the session still has the keeper's process", s.insist() == old, false)
}

func TestPausedSessionDoesNotGetTheSharedServerKilled(t *testing.T) {
	e := newEntry(t, "shared")
	other := e.open()
	pid := other.pid()
	e.flags = append(e.flags, "--call-timeout", "2s")
	paused := e.open()
	id := paused.post(`{"sleep_ms":300,"echo":"late"}`)
	e.awaitReceived(mcp.CallTool, 2)
	thaw := freeze(t, paused.Cmd.Process.Pid)
	other.query(`{"sleep_ms":4500}`)
	thaw()
	equal(t, "the paused session's answer", testkit.Text(paused.Reply(id).Body), "late")
	equal(t, "the process", other.pid(), pid)
}

func TestLogMessageOfUncertainOriginGoesToTheLog(t *testing.T) {
	e := newEntry(t, "shared", "--full")
	a := e.open()
	b := e.open()
	a.pid()
	b.query(`{"notify":"notifications/message","params":{"level":"error","data":"whose row?"}}`)
	testkit.Eventually(t, "it is logged", func() bool { return strings.Contains(e.log(), "[error] whose row?") })
	equal(t, "messages to the sessions", len(a.Unread())+len(b.Unread()), 0)
}

func TestRestartReplacesKeptProcesses(t *testing.T) {
	for _, mode := range []string{"spare", "shared"} {
		t.Run(mode, func(t *testing.T) {
			e := newEntry(t, mode)
			old := e.warm().PID
			equal(t, "the status of restart", testkit.Run(t, e.home, "restart", "db").Status, 0)
			equal(t, "the old process runs", testkit.Alive(old), false)
			if mode == "spare" {
				next := e.kept(server.Ready, old).PID
				equal(t, "the next session's process", e.visit(), next)
			}
		})
	}
}
