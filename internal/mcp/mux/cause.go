package mux

import (
	"maps"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// ghostLife is how long the server may be taken to work on a cancelled call. No reply is due for
// one, so its real end is often never known.
const suspectFor = 30 * time.Second

// causes is the evidence, besides the open calls, for who made the server say something.
// On stdio nothing in the message itself tells.
type causes struct {
	cancelled  map[int64]cancelledCall
	sweepAt    int     // how many ghosts it takes to look for expired ones
	caller     *Client // the first client to have set the server to work
	callers    bool    // and it is no longer the only one
	rootsOwner *Client // the client whose roots the server was last told to ask for
	rootsGiver *Client // the client whose roots it has, until it is told to ask again
}

// A ghost is a cancelled call that may still be running.
type cancelledCall struct {
	*call
	until time.Time
}

// works reports whether a call runs code of the server's author, which may ask and log.
func (c *call) runsServerCode() bool {
	switch c.method {
	case mcp.CallTool:
		return true
	case mcp.Initialize, mcp.Discover, mcp.Ping, mcp.Listen, mcp.SetLevel:
		return false
	}
	_, isList := mcp.ListOf(c.method)
	return !isList
}

func (m *Mux) noteCaller(c *call) {
	switch {
	case m.callers || m.caller == c.client || !c.runsServerCode():
	case m.caller == nil:
		m.caller = c.client
	default:
		m.caller, m.callers = nil, true
	}
}

func (m *Mux) rememberCancelled(c *call) {
	if !c.runsServerCode() {
		return
	}
	if len(m.cancelled) >= m.sweepAt {
		m.sweepCancelled()
	}
	m.cancelled[c.id] = cancelledCall{c, time.Now().Add(suspectFor)}
}

func (m *Mux) sweepCancelled() {
	now := time.Now()
	maps.DeleteFunc(m.cancelled, func(_ int64, g cancelledCall) bool { return !now.Before(g.until) })
	m.sweepAt = 2*len(m.cancelled) + 16
}

// cause returns the client that made the server send msg, or nil if that is not certain.
func (m *Mux) cause(msg jsonrpc.Message) *Client {
	if id := msg.Body.Get(mcp.Meta, metaRelatedTask, "taskId"); id != nil {
		if task := m.tasks[id.Text()]; task != nil {
			return task.client
		}
	}
	var suspect *Client
	isLog := msg.Method == mcp.LogMessage
	rivals := func(c *call) bool {
		if !c.runsServerCode() || isLog && !c.logs {
			return false
		}
		if suspect == nil {
			suspect = c.client
		}
		return c.client != suspect || suspect.left
	}
	for _, c := range m.calls {
		if rivals(c) {
			return nil
		}
	}
	now := time.Now()
	for _, g := range m.cancelled {
		if now.Before(g.until) && rivals(g.call) {
			return nil
		}
	}
	if suspect != nil || len(m.members) != 1 || m.callers {
		return suspect
	}
	// Nothing is running, and there is one client. It is the cause unless another came before it.
	for only := range m.members {
		if m.caller == nil || m.caller == only {
			suspect = only
		}
	}
	return suspect
}
