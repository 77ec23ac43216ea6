package upstream

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A relay matches replies to requests. The server sees only ids of ours, small integers that
// no parser can spoil, and the client gets its own back byte for byte.
type relay struct {
	lastID    int64
	pending   map[int64]*call  // written to the server, by our id
	tracked   map[string]*call // those whose progress matters to us, by token
	questions map[string]*question
}

// A call is a request that is owed an answer.
type call struct {
	id       jsonrpc.Value // as the client wrote it
	serverID int64         // ours, once it is written
	method   string
	then     func(jsonrpc.Message) // takes the answer in the client's place
	own      bool                  // preheat asks for its own sake, and no answer is owed once the server is gone
	resent   bool                  // it came back once as provably not run

	token    jsonrpc.Value // for progress; looked up only when it is needed
	progress float64       // the last value that the client got, if we have sent it any
	sent     time.Time     // if there is a meter
	timeout  *time.Timer
	timedOut bool
}

func (u *Upstream) answer(c *call, reply jsonrpc.Message) {
	if reply.ID = c.id; c.then != nil {
		c.then(reply)
	} else {
		u.tell(reply)
	}
}

// ask sends the server a request of preheat's own. The reply is good only during then.
func (u *Upstream) ask(method string, params jsonrpc.Value, then func(jsonrpc.Message)) int64 {
	return u.write(&call{method: method, then: then, own: true}, jsonrpc.NewRequest(nil, method, params))
}

func (u *Upstream) write(c *call, m jsonrpc.Message) int64 {
	u.lastID++
	c.serverID, u.pending[u.lastID] = u.lastID, c
	u.life.write(m.WithID(jsonrpc.Int(c.serverID)))
	return c.serverID
}

// forward sends the server a client's request.
func (u *Upstream) forward(c *call, m jsonrpc.Message) {
	if c.method == mcp.CallTool {
		u.life.called = true
		u.status.Calls++
		u.Journal.CountCall()
	}
	if u.Meter != nil {
		c.sent = time.Now()
	}
	if u.options.CallTimeout > 0 {
		c.token = m.Body.Get(mcp.Meta, mcp.MetaProgressToken).Clone()
		c.timeout = u.after(u.options.CallTimeout, func() { u.timeOut(c.serverID) })
	}
	if c.token != nil {
		if u.tracked == nil {
			u.tracked = map[string]*call{}
		}
		u.tracked[c.token.Key()] = c
	}
	u.write(c, m)
}

// settle takes a request off the books, and returns it if it was there.
func (u *Upstream) settle(id int64) *call {
	c := u.pending[id]
	if c == nil {
		return nil
	}
	delete(u.pending, id)
	stop(c.timeout)
	if c.token != nil {
		delete(u.tracked, c.token.Key())
	}
	if u.options.Idle > 0 && !c.own {
		u.lastUsed = time.Now()
	}
	return c
}

// fromServer takes a message in the client's era.
func (u *Upstream) fromServer(m jsonrpc.Message) {
	switch {
	case u.life == nil: // a bridge may go on after something it said has ended the life
	case m.Kind == jsonrpc.Request:
		u.question(m)
	case m.Kind == jsonrpc.Notification:
		u.serverNotification(m)
	case m.ID == nil:
		u.unreadable(m)
	default:
		c := u.settle(m.ID.Serial())
		if c == nil {
			return // it was cancelled, or timed out
		}
		if c.method == mcp.CallTool {
			u.life.useful, u.inIncident = true, false
			if u.Meter != nil {
				u.Meter.Called(u.Server.Name, time.Since(c.sent))
			}
		}
		if m.ID = c.id; c.then != nil {
			c.then(m)
		} else {
			u.client.Send(m) // the goroutine that reads the server flushes
		}
	}
}

// unreadable takes an error that names no request. Some legacy servers refuse discover that way.
func (u *Upstream) unreadable(m jsonrpc.Message) {
	for id, c := range u.pending {
		if c.own && c.method == mcp.Discover && u.life.bridge == nil {
			u.settle(id).then(m)
			return
		}
	}
	u.Journal.Noise(m.Bytes())
}

// answersProbe reports whether m is the late answer to a discover from before the bridge was built.
func (u *Upstream) answersProbe(m jsonrpc.Message) bool {
	return u.life.probing && m.IsReply() && m.ID.Serial() == u.life.probeID
}

func (u *Upstream) serverNotification(m jsonrpc.Message) {
	if kind, ok := mcp.ChangeOf(m.Method); ok {
		u.listChanged(kind, m)
		return
	}
	switch m.Method {
	case mcp.Progress:
		u.serverProgress(m)
	case mcp.Cancelled:
		u.serverCancelled(m)
	default:
		u.deliver(m)
	}
}

// cancel drops a request that is still waiting, or passes the cancellation on. It ignores an id that is not ours.
func (u *Upstream) cancel(m jsonrpc.Message) {
	key := m.Body.Get("requestId").Key()
	is := func(c *call) bool { return c != nil && c.id != nil && c.id.Key() == key }
	if i := slices.IndexFunc(u.held, func(h *held) bool { return is(h.call) }); i >= 0 {
		u.dequeue(u.held[i])
		return
	}
	for id, c := range u.pending {
		if is(c) {
			u.settle(id)
			m.Body = m.Body.Set(jsonrpc.Int(id), "requestId")
			u.life.write(m)
			return
		}
	}
	u.greets = slices.DeleteFunc(u.greets, is)
	for kind := range mcp.Lists {
		u.cancelList(kind, is)
	}
	u.stopListening(key)
}

// timeOut ends a call that has outlasted --call-timeout, and finds out whether the server is wedged.
func (u *Upstream) timeOut(id int64) {
	c := u.settle(id)
	if c == nil {
		return
	}
	if c.timedOut = true; c.token != nil {
		u.tracked[c.token.Key()] = c // the client no longer knows the token
	}
	l, limit := u.life, text.Duration(u.options.CallTimeout)
	l.write(mcp.Cancel(jsonrpc.Int(id), "timed out after "+limit))
	u.Journal.Eventf("cancelled %s after the call timeout of %s", c.method, limit)
	u.loseCall(c, fmt.Sprintf("sent nothing for the call timeout of %s, so the call was cancelled", limit), false)
	if l.doubted {
		return
	}
	// Many servers never answer ping, and any answer to a list will do.
	l.doubted = true
	verdict := u.after(u.options.CallTimeout, func() {
		if u.life == l && l.doubted {
			if shared, ok := l.link.(transport.Shared); ok {
				shared.Condemn()
			}
			u.fail(fmt.Errorf("hung: it was still running, but left a call and then tools/list unanswered for %s each", limit))
		}
	})
	u.ask(mcp.Tools.Method(), u.opening.BareParams(), func(jsonrpc.Message) {
		verdict.Stop()
		l.doubted = false
	})
}

// undelivered takes the end of a request that the link could get no reply to.
func (u *Upstream) undelivered(f jsonrpc.Failure) {
	c := u.settle(f.ID.Serial())
	if c == nil {
		return
	}
	cause := u.quote(f.Err)
	lostSession := errors.Is(f.Err, transport.ErrSessionLost)
	switch {
	case c.own && (c.method == mcp.Initialize || c.method == mcp.Discover):
		u.fail(f.Err)
	case c.own && (lostSession || errors.Is(f.Err, transport.ErrNeedsLogin)): // the link is about to end
	case c.own:
		c.then(jsonrpc.NewError(nil, jsonrpc.CodeInternal, fmt.Sprintf("MCP server %q %s", u.Server.Name, cause), nil))
	case f.Unsent == nil:
		u.Journal.Eventf("got no answer to %s: %s", c.method, cause)
		u.loseCall(c, cause, false)
	case lostSession && !c.resent:
		// It waits for the new session that follows the link's end.
		c.resent, u.life.called = true, u.life.useful
		u.hold(c, f.Unsent.Clone())
	case errors.Is(f.Err, transport.ErrNeedsLogin):
		said := fmt.Sprintf("MCP server %q %s. The call was not run. Tell the user; do not guess its result.", u.Server.Name, cause)
		u.answerWith(c, said, server.Missing{Server: u.Server.Name, State: server.NeedsLogin, Cause: cause})
	default:
		u.Journal.Eventf("did not send %s: %s", c.method, cause)
		u.answerMissing(c, fmt.Sprintf("MCP server %q did not take this call: it %s. The call was not run. "+
			"Retry shortly or tell the user; do not guess its result.", u.Server.Name, cause), cause)
	}
}

// abandonPending answers the requests that a server took with it. None is ever sent again.
func (u *Upstream) abandonPending(cause string, stateful bool) {
	for _, id := range slices.Sorted(maps.Keys(u.pending)) {
		if c := u.settle(id); !c.own {
			u.loseCall(c, cause, stateful)
			u.stateLost = u.stateLost && c.method != mcp.CallTool
		}
	}
	clear(u.tracked)
}
