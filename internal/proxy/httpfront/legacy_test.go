package httpfront

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

func (r *rig) post(body string, headers ...string) *response {
	return r.send(http.MethodPost, "/mcp", body, headers...)
}

func ping(id int) string { return request(strconv.Itoa(id), mcp.Ping, "") }

func TestEachLegacyClientHasItsOwnSession(t *testing.T) {
	withFront(t, func(r *rig) {
		a, first := r.legacy()
		b, second := r.legacy()
		r.post(ping(1)).want(http.StatusBadRequest, "initialize")
		r.post(ping(1), a, "MCP-Protocol-Version: 1999-01-01").want(http.StatusBadRequest)
		r.send(http.MethodGet, "/mcp", "").want(http.StatusMethodNotAllowed)

		open := r.post(request("1", mcp.CallTool, ""), a)
		r.post(ping(1), a).want(http.StatusBadRequest, "still open")
		r.send(http.MethodDelete, "/mcp", "", a).want(http.StatusNoContent)
		open.want(200, `"id":1`, "unknown")
		r.post(ping(2), a).want(http.StatusNotFound)
		r.post(ping(2), b).want(200, `"id":2`)
		if !first.isClosed() || second.isClosed() {
			r.Error("DELETE must close its own session, and no other")
		}
	})
}

func TestARefusedInitializeLeavesNoSession(t *testing.T) {
	withFront(t, func(r *rig) {
		reply := r.post(request("0", mcp.Initialize, `"protocolVersion":"refuse"`))
		reply.want(200, `"error"`)
		if reply.header(mcphttp.Session) != "" || !(<-r.sessions).isClosed() {
			r.Error("the session lives on")
		}
	})
}

func TestEachMessageTakesOneStream(t *testing.T) {
	withFront(t, func(r *rig) {
		id, session := r.legacy()
		session.out.Send(notification(mcp.Prompts.Changed(), "{}"))
		get := r.send(http.MethodGet, "/mcp", "", id)
		get.wantEvent("prompts/list_changed")

		older := r.post(request("1", mcp.CallTool, `"_meta":{"progressToken":"p"}`), id)
		newer := r.post(request("2", mcp.CallTool, ""), id)
		session.out.Send(notification(mcp.Progress, `{"progressToken":"p"}`))
		session.out.Send(notification(mcp.Tools.Changed(), "{}"))
		session.out.Send(jsonrpc.NewRequest(jsonrpc.Int(1), mcp.Sample, nil))
		older.wantEvent("progress")
		get.wantEvent("tools/list_changed")
		newer.wantEvent("sampling")

		r.post(`{"jsonrpc":"2.0","id":1,"result":{}}`, id).want(http.StatusAccepted)
		if session.last().Kind != jsonrpc.Result {
			r.Error("the client's reply did not arrive")
		}
		session.out.Send(jsonrpc.NewResult(jsonrpc.Int(1), jsonrpc.EmptyObject))
		older.wantEvent(`"result"`)
		r.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`, id).want(http.StatusAccepted)
		if rest := newer.want(200); strings.Contains(rest, "data:") {
			r.Errorf("a cancelled request got %s", rest)
		}

		again := r.send(http.MethodGet, "/mcp", "", id)
		get.want(200)
		session.out.Send(notification(mcp.LogMessage, "{}"))
		again.wantEvent("message")
	})
}

func TestHangingUpDoesNotCancelALegacyRequest(t *testing.T) {
	withFront(t, func(r *rig) {
		id, session := r.legacy()
		r.post(request("1", mcp.CallTool, ""), id).hangUp()
		if m := session.last(); m.Method != mcp.CallTool {
			r.Errorf("the server got %s", m.Bytes())
		}
		session.out.Send(jsonrpc.NewResult(jsonrpc.Int(1), jsonrpc.EmptyObject))
		if body := r.post(ping(2), id).want(200); body != `{"jsonrpc":"2.0","id":2,"result":{}}` {
			r.Errorf("the next request got %s", body)
		}
	})
}

func TestBatches(t *testing.T) {
	withFront(t, func(r *rig) {
		id, _ := r.legacy()
		r.post(`[`+ping(1)+`,{"jsonrpc":"2.0","method":"n"},`+ping(2)+`]`, id).want(200, `"id":1`, `"id":2`)
		r.post(`[`+ping(1)+`,`+ping(1)+`]`, id).want(http.StatusBadRequest)
		r.post(`[`+ping(1)+`,3]`, id).want(http.StatusBadRequest)
		r.post(ping(1), id).want(200)
	})
}

func TestAnAbsentReaderLosesLogsAndProgressFirst(t *testing.T) {
	withFront(t, func(r *rig) {
		id, session := r.legacy()
		session.out.Send(notification(mcp.Tools.Changed(), "{}"))
		for range 10 * maxUnsent {
			session.out.Send(notification(mcp.Progress, "{}"))
			session.out.Send(notification(mcp.LogMessage, "{}"))
		}
		if events := strings.Count(r.post(ping(1), id).want(200, "list_changed"), "data:"); events != maxUnsent+1 {
			r.Errorf("got %d events, want %d and the reply", events, maxUnsent)
		}
	})
}

func TestAWrongVersionInASessionIsNamed(t *testing.T) {
	withFront(t, func(r *rig) {
		id, _ := r.legacy()
		r.post(ping(1), id, "Mcp-Protocol-Version: 1999-01-01").want(400, "the version that initialize gave")
	})
}

func TestSessionsExpire(t *testing.T) {
	withFront(t, func(r *rig) {
		_, quiet := r.legacy()
		id, listening := r.legacy()
		get := r.send(http.MethodGet, "/mcp", "", id)
		go func() { _, _ = get.lines.Discard(1 << 30) }()
		time.Sleep(30*time.Minute - time.Second)
		if quiet.isClosed() {
			r.Fatal("a quiet session ended early")
		}
		time.Sleep(time.Second)
		if !quiet.isClosed() {
			r.Fatal("a quiet session did not end")
		}
		time.Sleep(time.Hour)
		if listening.isClosed() {
			r.Fatal("a session with an open stream ended")
		}
		get.hangUp()
		time.Sleep(absentLimit)
		if !listening.isClosed() {
			r.Fatal("a session outlived its client")
		}
	})
}

func TestSessionsAreBounded(t *testing.T) {
	withFront(t, func(r *rig) {
		r.legacy()
		id, vanished := r.legacy()
		time.Sleep(time.Minute)
		r.post(request("0", mcp.Initialize, "")).want(http.StatusServiceUnavailable, "limit of 2 sessions")
		r.send(http.MethodGet, "/mcp", "", id).hangUp()
		time.Sleep(evictionDelay)
		r.legacy()
		if !vanished.isClosed() {
			r.Error("the session of a client that vanished did not make way")
		}
	})
}

func TestANewSessionWaitsForTheProcessesOfAnEndedOne(t *testing.T) {
	withFront(t, func(r *rig) {
		r.legacy()
		ended, session := r.legacy()
		session.closeTime = 4 * time.Second
		r.send(http.MethodDelete, "/mcp", "", ended).want(http.StatusNoContent)
		start := time.Now()
		waiting := r.send(http.MethodPost, "/mcp", request("0", mcp.Initialize, ""))
		r.send(http.MethodPost, "/mcp", request("0", mcp.Initialize, "")).want(http.StatusServiceUnavailable)
		waiting.want(http.StatusOK)
		if waited := time.Since(start); waited != session.closeTime {
			r.Errorf("a session began after %v, while the servers of the one before it took %v to exit", waited, session.closeTime)
		}
	})
}

func TestANumberAndAStringAreDifferentIDs(t *testing.T) {
	withFront(t, func(r *rig) {
		id, session := r.legacy()
		number := r.post(request(`1`, mcp.CallTool, ""), id)
		text := r.post(request(`"1"`, mcp.CallTool, ""), id)
		session.out.Send(jsonrpc.NewResult(jsonrpc.String("1"), jsonrpc.String("text")))
		session.out.Send(jsonrpc.NewResult(jsonrpc.Int(1), jsonrpc.String("number")))
		number.want(http.StatusOK, `"result":"number"`)
		text.want(http.StatusOK, `"result":"text"`)
	})
}
