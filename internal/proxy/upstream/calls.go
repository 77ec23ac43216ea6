package upstream

import (
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// calls are the requests that the server has been sent and has not answered. The server sees only
// ids of ours, and the client gets its own back byte for byte.
type calls struct {
	*core
	refusals *refusals
	meter    server.Meter
	events   callEvents

	pending jsonrpc.Pending[*call]
	byToken jsonrpc.Pending[*call]
	// byClientID is nil until the client first cancels something, which most never do.
	byClientID *jsonrpc.Pending[*call]

	inFlight     int       // how many of them are the client's
	lastFinished time.Time // kept only for a server that is stopped when idle
	hangCheck    *timer    // runs while a list is to show whether the server has hung
}

// callEvents are told what the calls in flight show about the server.
type callEvents interface {
	toolCallAnswered(outcome journal.Outcome)
	lastCallFinished()
	serverHung(error)
}

// forward sends the server a client's request.
func (cs *calls) forward(c *call, m jsonrpc.Message) {
	c.sent = time.Now()
	if c.method == mcp.CallTool {
		cs.instance.sentToolCall = true
		cs.journal.CountCall()
	} else if mcp.Lookup(c.method).Kind != mcp.KindList {
		cs.journal.RecordUse()
	}
	if cs.options.CallTimeout > 0 {
		c.findToken(m.Body)
		cs.startTimeout(c)
	}
	if c.token != nil {
		cs.byToken.Put(c.token, c)
	}
	if cs.byClientID != nil && c.id != nil {
		cs.byClientID.Put(c.id, c)
	}
	cs.inFlight++
	cs.send(c, m)
}

// ask sends the server a request of preheat's own. The reply is good only during then.
func (cs *calls) ask(method string, params jsonrpc.Value, then func(jsonrpc.Message)) *call {
	c := &call{method: method, then: then, own: true}
	c.probe = method == mcp.Discover && cs.instance.bridge == nil
	cs.send(c, jsonrpc.NewRequest(nil, method, params))
	return c
}

func (cs *calls) send(c *call, m jsonrpc.Message) {
	cs.auto.Sent(m.Method)
	c.serverID = cs.pending.Add(c)
	cs.sendToServer(m.WithID(c.serverID))
}

// reply takes the server's answer to a request.
func (cs *calls) reply(m jsonrpc.Message) {
	if m.ID == nil {
		cs.replyWithoutID(m)
		return
	}
	c := cs.take(m.ID)
	if c == nil {
		return // it was cancelled, or timed out
	}
	if c.method == mcp.CallTool {
		cs.toolAnswered(c, m)
	}
	cs.answer(c, m)
}

func (cs *calls) toolAnswered(c *call, reply jsonrpc.Message) {
	record := c.record(outcomeOf(reply), len(reply.Body))
	cs.instance.mayHoldState = true
	cs.journal.RecordCall(record)
	if cs.meter != nil {
		cs.meter.Called(cs.name, record.Took)
	}
	cs.events.toolCallAnswered(record.Outcome)
}

// replyWithoutID takes an error that names no request. Some legacy servers refuse a probe that way.
func (cs *calls) replyWithoutID(m jsonrpc.Message) {
	for c := range cs.pending.All() {
		if c.probe && cs.instance.bridge == nil {
			cs.take(c.serverID)
			cs.answer(c, m)
			return
		}
	}
	cs.journal.Noise([]byte(m.Describe()))
}

// answersProbe reports whether m is the late answer to a probe from before the bridge was built.
func (cs *calls) answersProbe(m jsonrpc.Message) bool {
	c, found := cs.pending.Get(m.ID)
	return m.IsReply() && found && c.probe
}

// take returns the request that has this id of ours, which then waits no longer, or nil.
func (cs *calls) take(serverID jsonrpc.Value) *call {
	c, found := cs.pending.Take(serverID)
	if !found {
		return nil
	}
	if !c.own {
		cs.forget(c)
	}
	return c
}

func (cs *calls) forget(c *call) {
	c.timeout.stop()
	if c.token != nil {
		cs.byToken.Take(c.token)
	}
	if cs.byClientID != nil && c.id != nil {
		cs.byClientID.Take(c.id)
	}
	if cs.options.Idle > 0 {
		cs.lastFinished = time.Now()
	}
	cs.inFlight--
	if cs.inFlight == 0 {
		cs.events.lastCallFinished()
	}
}

// progress passes on the server's progress with a request, which also renews its timeout.
func (cs *calls) progress(m jsonrpc.Message) {
	c, found := cs.byToken.Get(m.Body.Get(mcp.MetaProgressToken))
	if !found {
		cs.sendToClient(m)
		return
	}
	if c.timedOut {
		return // the client no longer knows the token
	}
	c.heard = time.Now()
	if c.timeout != nil {
		cs.startTimeout(c)
	}
	value, _ := m.Body.Get("progress").Float()
	if c.progress > 0 && value <= c.progress {
		m.Body = m.Body.Set(c.nextProgress(), "progress")
	}
	cs.sendToClient(m)
}

// cancel passes on the client's cancellation, and reports whether its request was in flight.
func (cs *calls) cancel(m jsonrpc.Message) bool {
	if cs.byClientID == nil {
		cs.byClientID = &jsonrpc.Pending[*call]{Exact: true}
		for c := range cs.pending.All() {
			if c.id != nil {
				cs.byClientID.Put(c.id, c)
			}
		}
	}
	c, found := cs.byClientID.Get(m.Body.Get("requestId"))
	if !found {
		return false
	}
	cs.take(c.serverID)
	if c.method == mcp.CallTool {
		cs.instance.mayHoldState = true
		cs.journal.RecordCall(c.record(journal.Cancelled, 0))
	}
	m.Body = m.Body.Set(c.serverID, "requestId")
	cs.sendToServer(m)
	return true
}

// withdraw cancels a request of preheat's own, if it is still in flight. c may be nil.
func (cs *calls) withdraw(c *call, reason string) {
	if c != nil && cs.take(c.serverID) != nil {
		cs.sendToServer(mcp.Cancel(c.serverID, reason))
	}
}

func (cs *calls) startTimeout(c *call) {
	c.timeout.stop()
	c.timeout = cs.afterSilence(cs.options.CallTimeout, func() { cs.timeOut(c) })
}

// timeOut ends a call that has outlasted --call-timeout.
func (cs *calls) timeOut(c *call) {
	cs.take(c.serverID)
	c.timedOut = true
	cs.instance.mayHoldState = cs.instance.mayHoldState || c.method == mcp.CallTool
	if c.token != nil {
		cs.byToken.Put(c.token, c)
	}
	limit := text.Duration(cs.options.CallTimeout)
	cs.sendToServer(mcp.Cancel(c.serverID, "timed out after "+limit))
	cs.journal.Eventf("cancelled %s after the call timeout of %s", c.method, limit)
	cs.refusals.unanswered(c, journal.TimedOut, fmt.Sprintf("sent nothing for the call timeout of %s, so the call was cancelled", limit), false)
	if !cs.hangCheck.running() {
		cs.checkForHang(limit)
	}
}

// checkForHang tells one slow call from a server that answers nothing. It asks for a list,
// because many servers never answer ping.
func (cs *calls) checkForHang(limit string) {
	check := cs.afterSilence(cs.options.CallTimeout, func() {
		cs.events.serverHung(fmt.Errorf("%w: it was still running, but left a call and then tools/list unanswered for %s each",
			transport.ErrHung, limit))
	})
	cs.hangCheck = check
	cs.ask(mcp.Tools.Method(), cs.terms.request.BareParams(), func(jsonrpc.Message) { check.stop() })
}

// abandon answers the requests that a process took with it, and reports whether a tool call was
// among them. None is ever sent again.
func (cs *calls) abandon(cause string, stateLost bool) (toolCalls bool) {
	cs.hangCheck.stop()
	for _, c := range cs.pending.TakeAll() {
		if c.own {
			continue
		}
		cs.forget(c)
		cs.refusals.unanswered(c, journal.Lost, cause, stateLost)
		toolCalls = toolCalls || c.method == mcp.CallTool
	}
	cs.byToken.TakeAll()
	return toolCalls
}

// flights returns the tool calls in flight. They are excused while the server waits for the client.
func (cs *calls) flights(excused bool) []journal.Flight {
	var flights []journal.Flight
	for c := range cs.pending.All() {
		if c.method == mcp.CallTool {
			id, _ := c.serverID.Int()
			flights = append(flights, journal.Flight{ID: id, Tool: c.tool, Sent: c.sent, Heard: c.heard, Excused: excused})
		}
	}
	return flights
}
