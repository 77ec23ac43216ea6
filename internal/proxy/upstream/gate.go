package upstream

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/guard"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	// lateToolWait is how long a call waits for a tool that the client was given and the server has
	// not listed. Servers register tools late, some without a notification.
	lateToolWait = 5 * time.Second
	// lateToolPoll is how often the tools are listed again meanwhile.
	lateToolPoll = 250 * time.Millisecond
)

// A gate takes the requests that only the server can answer. It holds them until the server is
// ready, and sends them unless the guard finds that the client believes something false.
type gate struct {
	*core
	health     *health
	supervisor *supervisor
	calls      *calls
	lists      *lists
	guard      *guard.Guard
	refusals   *refusals

	queue    queue
	settling settling
	toolPoll *timer
}

func newGate(c *core, s *supervisor, calls *calls, lists *lists, guard *guard.Guard, refusals *refusals, meter server.Meter) *gate {
	g := &gate{core: c, health: s.health, supervisor: s, calls: calls, lists: lists, guard: guard, refusals: refusals}
	g.queue = queue{core: c, meter: meter, waitingFor: g.waitingFor, expired: g.expired}
	g.settling = settling{core: c, settled: g.admitHeld}
	return g
}

func (g *gate) isOpen() bool {
	return g.health.state() == server.Ready && !g.settling.underWay() && !g.supervisor.restartDue
}

// pass sends a request, holds it or refuses it.
func (g *gate) pass(c *call, m jsonrpc.Message) {
	if !g.isOpen() {
		g.supervisor.ensureStarted()
	}
	switch {
	case g.isOpen():
		g.admit(c, m)
	case g.supervisor.hasGivenUp():
		g.refusals.notSent(c, "")
	default:
		g.turn.Claim()
		g.hold(c, m, g.options.Deadline)
	}
}

// hold returns nil if the queue is full, and the call was refused.
func (g *gate) hold(c *call, m jsonrpc.Message, limit time.Duration) *held {
	if err := g.queue.checkRoom(m); err != nil {
		g.refusals.notSent(c, err.Error())
		return nil
	}
	return g.queue.hold(c, m, limit)
}

// admit sends a request to a ready server, unless the client must be told something first.
func (g *gate) admit(c *call, m jsonrpc.Message) {
	if g.role.Pooled && g.terms.refusesModern {
		g.answer(c, mcp.NoSuchMethod(nil))
		return
	}
	if link := g.link(); link != nil && link.Backlog() > MaxHeldBytes {
		g.refusals.notSent(c, fmt.Sprintf("it has left more than the limit of %d MiB of calls unread", MaxHeldBytes>>20))
		return
	}
	verdict := g.guard.Check(guard.Request{Method: c.method, Params: m.Body, Issued: c.issued, Held: c.held})
	switch {
	case verdict.ToolMissing:
		g.awaitTool(c, m)
		return
	case verdict.Refusal != "":
		g.refusals.mustBeTold(c, verdict)
		return
	case verdict.Annotate:
		c.edit = func(reply jsonrpc.Message) jsonrpc.Message {
			reply.Body = g.guard.Annotate(c.tool, c.issued, reply.Body)
			return reply
		}
	}
	if c.method == mcp.CallTool {
		g.health.status.Calls++
	}
	g.calls.forward(c, m)
}

// passNotification sends a notification in its place among the requests. It starts no server.
func (g *gate) passNotification(m jsonrpc.Message) {
	switch {
	case g.instance == nil:
	case g.instance.ready && !g.queue.hasCalls():
		g.sendToServer(m)
	case g.queue.checkRoom(m) == nil:
		g.queue.hold(nil, m, 0)
	}
}

// admitHeld sends on what has waited, if the gate is open now.
func (g *gate) admitHeld() {
	if !g.isOpen() {
		return
	}
	all := g.queue.take(func(h *held) bool {
		return !h.awaitsTool || !g.guard.IsMissing(h.tool, h.issued)
	})
	for i, h := range all {
		all[i] = nil // its bytes can go once they are queued for the server
		if h.call == nil {
			g.sendToServer(h.message)
		} else {
			g.admit(h.call, h.message)
		}
	}
}

// awaitTool holds a call to a tool that the live list lacks, and lists again meanwhile.
func (g *gate) awaitTool(c *call, m jsonrpc.Message) {
	h := g.hold(c, m, min(lateToolWait, g.options.Deadline))
	if h == nil {
		return
	}
	h.awaitsTool = true
	if !g.toolPoll.running() {
		g.pollTools()
	}
}

func (g *gate) pollTools() {
	if !slices.ContainsFunc(g.queue.items, func(h *held) bool { return h.awaitsTool }) {
		return
	}
	g.toolPoll = g.after(lateToolPoll, g.pollTools)
	if g.isOpen() {
		g.lists.fetch(mcp.Tools)
	}
}

func (g *gate) expired(h *held) {
	if h.awaitsTool && g.isOpen() {
		g.refusals.mustBeTold(h.call, guard.Verdict{Refusal: g.guard.ToolGone(h.tool)})
		return
	}
	if g.supervisor.restartDue {
		g.refusals.notSent(h.call, "it is to be restarted, and an earlier call has not finished")
		return
	}
	g.refusals.pastDeadline(h.call)
	g.health.incident("was not ready for a call: " + deadlineCause(g.options.Deadline))
}

func (g *gate) waitingFor() string {
	return fmt.Sprintf("Waiting for MCP server %q, which is %s", g.name, g.health.state())
}

// refuseHeld answers all that waits for a server that is not coming now.
func (g *gate) refuseHeld() {
	for _, h := range g.queue.take(func(*held) bool { return true }) {
		if h.call != nil {
			g.refusals.notSent(h.call, "")
		}
	}
}

// undelivered takes a client's request that the link could get no reply to.
func (g *gate) undelivered(c *call, failure jsonrpc.Failure) {
	linkIsEnding := errors.Is(failure.Err, transport.ErrSessionLost) || errors.Is(failure.Err, transport.ErrHung)
	switch {
	case failure.Unsent == nil:
		g.journal.Eventf("got no answer to %s: %s", c.method, g.quote(failure.Err))
		g.instance.mayHoldState = g.instance.mayHoldState || c.method == mcp.CallTool
		g.refusals.unanswered(c, journal.Lost, g.quote(failure.Err), false)
	case linkIsEnding && !c.resent:
		// It waits for the next instance, where the guard decides whether it may still run.
		c.resent = true
		c.sent = time.Time{}
		g.hold(c, *failure.Unsent, g.options.Deadline)
	default:
		g.refusals.notTaken(c, failure.Err)
	}
}
