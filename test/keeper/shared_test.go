//go:build unix

package keeper_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestSharedSessionsNeverCross(t *testing.T) {
	for _, era := range []string{"legacy", "modern"} {
		t.Run(era, func(t *testing.T) {
			e := newEntry(t, "shared", "--era", era)
			sessions := make([]session, 3)
			for i := range sessions {
				sessions[i] = e.start()
				if era == "modern" {
					sessions[i].Discover()
				} else {
					sessions[i].Initialize()
				}
				sessions[i].pid()
			}
			// All use the same id and the same token.
			var id string
			for i, s := range sessions {
				id = s.Post(mcp.CallTool, fmt.Sprintf(
					`{"name":"db_query","arguments":{"echo":"for %d","progress":%d,"sleep_ms":200},"_meta":{"progressToken":"p"}}`, i, i+1))
			}
			for i, s := range sessions {
				equal(t, "the answer", testkit.Text(s.Reply(id).Body), fmt.Sprint("for ", i))
				equal(t, "progress reports", len(s.Unread()), i+1)
				for _, m := range s.Unread() {
					equal(t, "a report", string(m.Body.Get("progressToken"))+string(m.Body.Get("total")), fmt.Sprint(`"p"`, i+1))
				}
			}
			equal(t, "processes", len(e.record.Starts()), 1)
		})
	}
}

func TestSharedCancellationsAndSubscriptionsStayWithTheirSession(t *testing.T) {
	e := newEntry(t, "shared", "--full")
	a := e.open()
	b := e.open()
	a.Result(mcp.Subscribe, `{"uri":"mock://db/readme"}`)
	b.query(`{"notify":"notifications/resources/updated","params":{"uri":"mock://db/readme"}}`)
	a.Expect(mcp.ResourceUpdated)
	equal(t, "messages to the other session", len(b.Unread()), 0)

	id := a.post(`{"hang":true}`)
	e.awaitReceived(mcp.CallTool, 2)
	b.post(`{"hang":true}`)
	calls := e.awaitReceived(mcp.CallTool, 3)
	b.Notify(mcp.Cancelled, `{"requestId":`+id+`}`)
	equal(t, "the cancelled call", string(e.awaitReceived(mcp.Cancelled, 1)[0].Body.Get("requestId")), string(calls[2].ID))

	a.Kill()
	equal(t, "the dead session's call", string(e.awaitReceived(mcp.Cancelled, 2)[1].Body.Get("requestId")), string(calls[1].ID))
	e.awaitReceived(mcp.Unsubscribe, 1)
	equal(t, "the process", b.pid(), e.record.Starts()[0])
	equal(t, "initialize requests", len(e.record.Received(mcp.Initialize)), 1)
}

func TestSharedServerAsksOnlyWhoIsCertain(t *testing.T) {
	e := newEntry(t, "shared")
	a := e.open("elicitation")
	b := e.open("elicitation")
	a.pid()
	id := b.post(`{"ask":"elicitation/create"}`)
	question := b.Expect(mcp.Elicit)

	if refused := testkit.Text(a.query(`{"ask":"elicitation/create"}`)); !strings.Contains(refused, "not certain") {
		t.Errorf("with two callers the server got %q", refused)
	}
	b.Answer(question, `{"action":"decline"}`)
	equal(t, "what the server got", testkit.Text(b.Reply(id).Body), `{"action":"decline"}`)
	equal(t, "other messages", len(a.Unread())+len(b.Unread()), 0)
}

func TestSlowSessionDelaysNoOther(t *testing.T) {
	e := newEntry(t, "shared")
	slow := e.open()
	quick := e.open()
	var ids []string
	for range 4 {
		ids = append(ids, slow.post(`{"sleep_ms":200,"size":2000000}`))
	}
	e.awaitReceived(mcp.CallTool, len(ids))
	thaw := freeze(t, slow.Cmd.Process.Pid)
	equal(t, "the other session's answer", testkit.Text(quick.query(`{"sleep_ms":400,"echo":"through"}`)), "through")
	thaw()
	for _, id := range ids {
		equal(t, "a whole answer", len(slow.Reply(id).Body) >= 1_900_000, true)
	}
}

func TestSharedServerComesBackForAll(t *testing.T) {
	e := newEntry(t, "shared")
	a := e.open()
	b := e.open()
	old := b.pid()
	lost := testkit.Text(a.query(`{"stderr":"disk on fire","crash":7}`))
	if !strings.Contains(lost, "status 7") || strings.Contains(lost, "disk on fire") {
		t.Errorf("the call got %q", lost)
	}
	next := a.pid()
	equal(t, "the other session's process", b.pidAfterRestart(), next)
	testkit.Eventually(t, "the log has its last output", func() bool { return strings.Contains(e.log(), "disk on fire") })
	equal(t, "the old one runs", testkit.Alive(old), false)
}

func TestHungSharedServerIsReplaced(t *testing.T) {
	e := newEntry(t, "shared")
	e.flags = append(e.flags, "--call-timeout", "300ms")
	s := e.open()
	s.Tools()
	hung := e.kept(server.Ready).PID
	s.query(`{"freeze":true}`)
	testkit.Gone(t, hung)
	next := e.kept(server.Ready, hung).PID
	testkit.Eventually(t, "the new process answers", func() bool { return testkit.Text(s.query(`{"pid":true}`)) == fmt.Sprint(next) })
}

func TestStaleSharedProcessGoesWithItsLastSession(t *testing.T) {
	e := newEntry(t, "shared")
	before := e.open()
	old := before.pid()
	e.env = []string{"DB_TOKEN=rotated-token"}
	equal(t, "the token", testkit.Text(e.open().query(`{"env":"DB_TOKEN"}`)), "rotated-token")
	equal(t, "the running session's process", before.pid(), old)
	before.Close()
	testkit.Gone(t, old)
}

func TestProbedSharedServerLeavesOneProcess(t *testing.T) {
	e := newEntry(t, "shared")
	s := e.start()
	equal(t, "the probe's answer", s.Discover().Kind, jsonrpc.Error)
	s.Initialize()
	serving := s.pid()
	for _, pid := range e.record.Starts() {
		if pid != serving {
			testkit.Gone(t, pid)
		}
	}
	equal(t, "the next session's process", e.visit(), serving)
}

func TestSharedSessionOutlivesItsKeeper(t *testing.T) {
	e := newEntry(t, "shared")
	s := e.open()
	id := s.post(`{"hang":true}`)
	e.awaitReceived(mcp.CallTool, 1)
	old := e.kept(server.Ready)
	signal(t, old.PreheatPID, syscall.SIGKILL)
	if lost := testkit.Text(s.Reply(id).Body); !strings.Contains(lost, "keeper") {
		t.Errorf("the call got %q", lost)
	}
	testkit.Gone(t, old.PID)
	equal(t, "the next process is shared again", s.pid(), e.visit())
}
