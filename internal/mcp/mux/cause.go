package mux

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// On stdio a message does not say which call made the server send it. This file works that out
// from the calls that are running, and from those that may still be having effects.

// suspectFor is how long the server may be taken to go on working for a client that has cancelled
// its call or has left. No reply marks the real end of such work.
const suspectFor = 30 * time.Second

// suspects is the evidence, besides the open calls, for who made the server say something.
type suspects struct {
	cancelled jsonrpc.Pending[cancelledCall]
	sweepAt   int // Expired calls are looked for once there are so many.

	firstCaller  *Client // the first client to have set the server to work
	otherCallers bool    // Other clients have done so since.

	anyCallers callers
	logCallers callers // Only these may have caused a log message.
}

// A cancelledCall may still be running.
type cancelledCall struct {
	*call
	until time.Time
}

// callers are the clients for which the server may have something running in the background.
type callers struct {
	present  int
	lastLeft time.Time
}

// includeOthers reports whether there may be any besides one client, which may be among them.
func (c *callers) includeOthers(among bool) bool {
	return c.present > 1 || c.present == 1 && !among || time.Since(c.lastLeft) < suspectFor
}

func (c *callers) leave() {
	c.present--
	c.lastLeft = time.Now()
}

// runsServerCode reports whether a call runs code of the server's author, which may ask and log.
func (c *call) runsServerCode() bool {
	method := mcp.Lookup(c.method)
	return method.Kind == mcp.KindItem || method.Kind == mcp.KindOther || method.Item != nil
}

func (s *suspects) noteCall(c *call) {
	if !c.runsServerCode() {
		return
	}
	client := c.client
	if s.firstCaller == nil {
		s.firstCaller = client
	}
	s.otherCallers = s.otherCallers || s.firstCaller != client
	if !client.called {
		client.called = true
		s.anyCallers.present++
	}
	if c.logs && !client.calledWithLogs {
		client.calledWithLogs = true
		s.logCallers.present++
	}
}

func (s *suspects) noteLeaving(c *Client) {
	if c.called {
		s.anyCallers.leave()
	}
	if c.calledWithLogs {
		s.logCallers.leave()
	}
}

func (s *suspects) rememberCancelled(c *call) {
	if !c.runsServerCode() {
		return
	}
	now := time.Now()
	if s.cancelled.Len() >= s.sweepAt {
		for old := range s.cancelled.All() {
			if !now.Before(old.until) {
				s.cancelled.Take(old.id)
			}
		}
		s.sweepAt = 2*s.cancelled.Len() + 16
	}
	s.cancelled.Put(c.id, cancelledCall{c, now.Add(suspectFor)})
}

// causeOfRequest returns the client that made the server send a request, or nil if that is not
// certain. A server asks because it needs the answer for a call, so the running calls tell.
func (m *Mux) causeOfRequest(msg jsonrpc.Message) *Client {
	if named := m.namedClient(msg); named != nil {
		return named
	}
	return m.onlyCaller(false)
}

// causeOfNotification is [Mux.causeOfRequest] for a notification. That may as well come from work
// that goes on after a reply, so the running calls tell only if no other client has set any off.
func (m *Mux) causeOfNotification(msg jsonrpc.Message) *Client {
	if named := m.namedClient(msg); named != nil {
		return named
	}
	isLog := msg.Method == mcp.LogMessage
	c := m.onlyCaller(isLog)
	switch {
	case c == nil:
		return nil
	case isLog && m.suspects.logCallers.includeOthers(c.calledWithLogs):
		return nil
	case !isLog && m.suspects.anyCallers.includeOthers(c.called):
		return nil
	}
	return c
}

// namedClient returns the client whose task a message names, or nil.
func (m *Mux) namedClient(msg jsonrpc.Message) *Client {
	if task := msg.Body.Get(mcp.Meta, metaRelatedTask); task != nil {
		return m.owner(task)
	}
	return nil
}

// onlyCaller returns the client that all running calls belong to, or nil if there is no such one.
// For a log message, only the calls that may log count.
func (m *Mux) onlyCaller(forLog bool) *Client {
	var only *Client
	for c := range m.mayBeRunning {
		switch {
		case !c.runsServerCode() || forLog && !c.logs:
		case c.client.left || only != nil && only != c.client:
			return nil
		default:
			only = c.client
		}
	}
	if only == nil {
		return m.onlyClientEver()
	}
	return only
}

// mayBeRunning yields the open calls, and those that were cancelled a short while ago.
func (m *Mux) mayBeRunning(yield func(*call) bool) {
	for c := range m.calls.All() {
		if !yield(c) {
			return
		}
	}
	now := time.Now()
	for c := range m.suspects.cancelled.All() {
		if now.Before(c.until) && !yield(c.call) {
			return
		}
	}
}

// onlyClientEver returns the one client, unless another has set the server to work before it.
func (m *Mux) onlyClientEver() *Client {
	if len(m.members) != 1 || m.suspects.otherCallers {
		return nil
	}
	for only := range m.members {
		if m.suspects.firstCaller == nil || m.suspects.firstCaller == only {
			return only
		}
	}
	return nil
}
