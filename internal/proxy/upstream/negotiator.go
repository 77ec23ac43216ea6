package upstream

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/bridge"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/lifecycle"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A negotiator is the server's side of the handshake. [handshake.Negotiation] decides, and the
// negotiator carries out what it says.
type negotiator struct {
	*core
	calls      *calls
	supervisor *supervisor
	events     negotiationEvents

	machine handshake.Negotiation
	timer   *timer
}

// negotiationEvents are told how the server's handshake goes.
type negotiationEvents interface {
	fromServer(jsonrpc.Message)
	refusalLearned()
	probeAnswered(jsonrpc.Message)
	handshakeAccepted(result jsonrpc.Value)
	handshakeFinished()
	handshakeRejected(jsonrpc.Message)
	handshakeVoid()
}

func newNegotiator(c *core, calls *calls, s *supervisor, events negotiationEvents) *negotiator {
	n := &negotiator{core: c, calls: calls, supervisor: s, events: events}
	n.machine.StaysModern = c.options.Modern
	n.machine.Kept = c.options.Start.Kept()
	n.machine.Shared = c.options.Start == server.Shared
	return n
}

// run carries out the machine's actions.
func (n *negotiator) run(actions []handshake.Action) {
	running := n.instance
	for _, action := range actions {
		if n.instance != running {
			return // a bridge has answered at once, and that has ended the instance
		}
		n.carryOut(action)
	}
}

func (n *negotiator) carryOut(action handshake.Action) {
	switch action.Kind {
	case handshake.Send:
		n.send(action)
	case handshake.StartTimer:
		n.timer.stop()
		n.timer = n.after(handshake.DiscoverTimeout, func() { n.run(n.machine.TimedOut()) })
	case handshake.SaveRefusal:
		n.events.refusalLearned()
	case handshake.AnswerProbe:
		n.events.probeAnswered(action.Reply)
	case handshake.Accept:
		n.accept(action)
	case handshake.Finish:
		if n.terms.request.Era == mcp.Legacy {
			n.sendToServer(jsonrpc.NewNotification(mcp.Initialized, nil))
		}
		n.events.handshakeFinished()
	case handshake.Restart:
		n.supervisor.replace()
	case handshake.Stop:
		n.supervisor.rest()
	case handshake.Reset:
		n.events.handshakeVoid()
		n.supervisor.rest()
	case handshake.Fail:
		n.events.handshakeRejected(action.Reply)
		n.supervisor.fail(lifecycle.FailedToStart, action.Err)
	}
}

func (n *negotiator) send(action handshake.Action) {
	request := action.Request
	// A bridge takes the client's own handshake, and makes the other era's from it.
	switch action.Step {
	case handshake.ModernFallback:
		n.instance.bridge = bridge.ForLegacyClient(n.instance.write, n.events.fromServer)
		request = n.terms.request
	case handshake.LegacyFallback:
		n.instance.bridge = bridge.ForModernClient(n.instance.write, n.events.fromServer)
		request = n.terms.request
	}
	m := request.Message(nil)
	n.calls.ask(m.Method, m.Body, func(reply jsonrpc.Message) { n.run(n.machine.Answered(action.Step, reply)) })
}

func (n *negotiator) accept(action handshake.Action) {
	n.timer.stop()
	switch action.Step {
	case handshake.ModernFallback:
		n.journal.Eventf("translating for a legacy client, since the server is modern")
	case handshake.LegacyFallback:
		n.journal.Eventf("translating for a modern client, since the server is legacy")
	default:
		n.instance.bridge = nil // one may have been built while a slow probe was unanswered
	}
	n.events.handshakeAccepted(action.Reply.Body)
}

// explainsExit takes an exit that may be a legacy server's way to refuse a probe, and reports
// whether it was taken for that. If it is a real failure, the next process will show it.
func (n *negotiator) explainsExit(err error) bool {
	actions := n.machine.Exited(n.supervisor.policy.StartHasFailed())
	if actions == nil {
		return false
	}
	n.journal.Eventf("%v after server/discover; taking it for a legacy server", err)
	n.supervisor.policy.CountStart()
	n.run(actions)
	return true
}

func (n *negotiator) disconnect() {
	n.timer.stop()
	n.machine.Stopped()
}
