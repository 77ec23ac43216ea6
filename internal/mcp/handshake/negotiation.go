// Package handshake is how a conversation with an MCP server begins, in either protocol era.
//
// A [Request] is how a client introduces itself. A [Negotiation] finds the era that a server
// speaks. It is a pure state machine, with no goroutine, lock, clock or I/O: its caller reports
// what happened, and carries out the actions that it returns.
package handshake

import (
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Negotiation takes one client's handshake to a server, through any number of the server's processes.
// Set the exported fields, call [Negotiation.Open], and then report each event.
//
// A probe is a server/discover that is sent to find out the server's era. What follows it:
//
//	the server           a client that can fall back            a client that stays modern
//	accepts it           is modern too                          is modern too
//	refuses it           gets the refusal, and initializes      is translated for
//	ignores it           initializes when it tires of waiting   is translated for, after DiscoverTimeout
//	exits                initializes a new process              is translated for, on a new process
//
// A legacy client's initialize is sent as it is. If the server refuses it, the modern era is tried.
type Negotiation struct {
	// StaysModern means that the client cannot fall back to initialize.
	StaysModern bool
	// Kept means that the process was running before the client came, so it is not probed again.
	Kept bool
	// Shared means that other clients use the process too, and its handshake cannot be changed.
	Shared bool

	request     Request
	resultKnown bool // the server has answered such a request before
	clientReady bool // the client has moved on from its handshake

	probe         Request       // the client's server/discover, if it sent one
	refusal       jsonrpc.Value // the error with which the server meets a probe
	refusalIsLive bool          // and not just remembered from an earlier session
	presumeLegacy bool          // a process exited over a probe, and the next has yet to show why

	process process
}

// process is what a negotiation knows of the process that is running now.
type process struct {
	phase          Phase
	probed         bool // it was sent a probe
	probing        bool // and has not answered it
	modern         bool // it has answered as a modern server
	initializeSent bool
	initialized    bool            // it has accepted initialize, even if it could have been modern
	fallback       Step            // the other era that is being tried, if any
	rejection      jsonrpc.Message // its error for initialize, while the modern era is tried
}

// Phase returns how far the present process has come.
func (n *Negotiation) Phase() Phase { return n.process.phase }

// Modern reports whether the present process is spoken to in the modern era.
func (n *Negotiation) Modern() bool { return n.process.modern && !n.process.initialized }

// Refusal returns the error with which the server meets server/discover, or nil if none is known.
func (n *Negotiation) Refusal() jsonrpc.Value { return n.refusal }

// Remember takes the client's server/discover, and the refusal that an earlier session got for it,
// which may be nil. The refusal is checked again when the server next starts.
func (n *Negotiation) Remember(probe Request, refusal jsonrpc.Value) {
	n.probe = probe
	if !n.refusalIsLive {
		n.refusal = refusal
	}
}

// Open takes the client's handshake, in place of any earlier one. resultKnown says whether the
// server has answered such a request before.
func (n *Negotiation) Open(request Request, resultKnown bool) []Action {
	n.request = request
	n.resultKnown = resultKnown
	n.clientReady = false
	if request.Era == mcp.Modern {
		n.probe = request
	}
	p := &n.process
	switch {
	case p.phase == NoProcess:
		return nil
	case (p.probing || p.phase == Refused) && p.fallback == 0 && !n.Shared:
		return n.ask()
	}
	// The first handshake that a process accepts fixes its era and what it believes of the client.
	return []Action{{Kind: Restart}}
}

// ClientReady reports that the client has moved on from its handshake.
func (n *Negotiation) ClientReady() []Action {
	n.clientReady = true
	return n.advance()
}

// Started reports a new process, which has been sent nothing.
func (n *Negotiation) Started() []Action {
	n.process = process{}
	return n.ask()
}

// Stopped reports that the process is gone.
func (n *Negotiation) Stopped() { n.process = process{} }

// ask sends the first request to a process that has accepted none.
func (n *Negotiation) ask() []Action {
	n.process.phase = Asking
	switch {
	case n.request.Skipped():
		n.process.phase = Done
		return []Action{{Kind: Finish}}
	case n.request.Era == mcp.Legacy && n.shouldCheckRefusal() && n.refusal.Equal(ignoredProbe):
		return append(n.sendProbe(), n.sendInitialize()...)
	case n.request.Era == mcp.Legacy && n.shouldCheckRefusal():
		return append(n.sendProbe(), Action{Kind: StartTimer})
	case n.request.Era == mcp.Legacy:
		return n.sendInitialize()
	case n.knownLegacy() && (n.clientReady || n.Shared && n.StaysModern):
		return n.fallBackToLegacy()
	}
	return append(n.sendProbe(), n.advance()...)
}

// shouldCheckRefusal reports whether a remembered refusal is worth a probe.
// It is not for a server that exits over one, which would then boot twice in every session.
func (n *Negotiation) shouldCheckRefusal() bool {
	return n.refusal != nil && !n.refusalIsLive && !n.Kept && !n.process.probed && !n.presumeLegacy &&
		!n.refusal.Equal(exitedOnProbe)
}

func (n *Negotiation) knownLegacy() bool {
	return n.presumeLegacy || n.refusal != nil && !n.shouldCheckRefusal()
}

// needsTranslation reports whether the client stays modern even if the server is legacy.
func (n *Negotiation) needsTranslation() bool {
	return n.request.Era == mcp.Modern && (n.clientReady || n.StaysModern)
}

// advance takes the next step, if both the client and the server are ready for it.
func (n *Negotiation) advance() []Action {
	p := &n.process
	mayIgnoreProbe := !n.resultKnown || n.refusal != nil
	switch {
	case p.phase == Refused && n.needsTranslation() && n.Shared:
		// The keeper has a process for each era. Dialling again as a legacy client keeps the server to one.
		return []Action{{Kind: Restart}}
	case p.phase == Refused && n.needsTranslation():
		return n.fallBackToLegacy()
	case p.phase == Asking && p.probing && n.needsTranslation() && mayIgnoreProbe:
		return []Action{{Kind: StartTimer}}
	case p.phase == Answered && (n.clientReady || n.request.Era == mcp.Modern):
		p.phase = Done
		return []Action{{Kind: Finish}}
	}
	return nil
}

func (n *Negotiation) sendProbe() []Action {
	n.process.probed = true
	n.process.probing = true
	return []Action{{Kind: Send, Step: Probe, Request: n.probe}}
}

func (n *Negotiation) sendInitialize() []Action {
	n.process.initializeSent = true
	return []Action{{Kind: Send, Step: Initialize, Request: n.request}}
}

func (n *Negotiation) fallBackToLegacy() []Action {
	n.process.phase = Asking
	n.process.fallback = LegacyFallback
	return []Action{{Kind: Send, Step: LegacyFallback, Request: n.request.In(mcp.Legacy)}}
}

func (n *Negotiation) fallBackToModern(rejection jsonrpc.Message) []Action {
	n.process.fallback = ModernFallback
	n.process.rejection = rejection.Clone()
	return []Action{{Kind: StartTimer}, {Kind: Send, Step: ModernFallback, Request: n.request.In(mcp.Modern)}}
}

// TimedOut reports that [DiscoverTimeout] has passed since the last [StartTimer].
func (n *Negotiation) TimedOut() []Action {
	p := &n.process
	switch {
	case p.phase != Asking || p.fallback == LegacyFallback:
		return nil
	case p.fallback == ModernFallback:
		return failure(mcp.Initialize, p.rejection)
	case n.request.Era == mcp.Legacy && !p.initializeSent:
		return n.sendInitialize()
	case p.probing && n.needsTranslation():
		return n.fallBackToLegacy()
	}
	return nil
}

// Answered reports the server's reply to a [Send]. The actions may point into it.
func (n *Negotiation) Answered(step Step, reply jsonrpc.Message) []Action {
	switch step {
	case Probe:
		n.process.probing = false
		if IsModernAnswer(reply) {
			return n.probeAccepted(reply)
		}
		return n.probeRefused(reply)
	case Initialize:
		return n.initializeAnswered(reply)
	case ModernFallback:
		return n.modernFallbackAnswered(reply)
	case LegacyFallback:
		return n.legacyFallbackAnswered(reply)
	}
	return nil
}

func (n *Negotiation) probeRefused(reply jsonrpc.Message) []Action {
	if reply.Kind != jsonrpc.Error {
		reply = mcp.NoSuchMethod(nil)
	}
	p := &n.process
	if p.phase == Asking && n.request.Era == mcp.Modern && p.fallback == 0 {
		p.phase = Refused
	}
	actions := n.setRefusal(reply.Body.Clone())
	return append(actions, n.afterProbe()...)
}

func (n *Negotiation) probeAccepted(reply jsonrpc.Message) []Action {
	p := &n.process
	p.modern = true
	actions := n.setRefusal(nil)
	relay := Action{Kind: AnswerProbe, Reply: reply}
	switch {
	case n.request.Era == mcp.Legacy || p.phase != Asking:
		// The client has given up on its probe, and this session goes on as it began.
		return append(append(actions, relay), n.afterProbe()...)
	case reply.Kind == jsonrpc.Error && !n.clientReady:
		// The server wants another modern version, which the client may now ask for.
		return append(actions, relay, Action{Kind: Reset})
	case reply.Kind == jsonrpc.Error:
		return append(actions, failure(mcp.Discover, reply)...)
	}
	p.fallback = 0
	return append(actions, n.accept(reply)...)
}

func (n *Negotiation) afterProbe() []Action {
	if n.request.Era == mcp.Legacy && !n.process.initializeSent {
		return n.sendInitialize()
	}
	return n.advance()
}

func (n *Negotiation) initializeAnswered(reply jsonrpc.Message) []Action {
	p := &n.process
	code := reply.Code()
	switch {
	case reply.Kind == jsonrpc.Result:
		p.initialized = true
		return n.accept(reply)
	case p.probed && (!p.modern || code == jsonrpc.CodeInternal):
		// Some servers stay in the era of the first request that they see. A new process will see initialize first.
		n.refusalIsLive = true
		return []Action{{Kind: Restart}}
	case n.refusal != nil && code != jsonrpc.CodeMethodNotFound && code != mcp.CodeUnsupportedVersion:
		return failure(mcp.Initialize, reply)
	}
	return n.fallBackToModern(reply)
}

func (n *Negotiation) modernFallbackAnswered(reply jsonrpc.Message) []Action {
	// A bridge has turned a modern server's answer into one to initialize, which names a version.
	modern := IsModernAnswer(reply) || reply.Body.Get("protocolVersion").Present()
	if reply.Kind == jsonrpc.Error || !modern {
		return failure(mcp.Initialize, n.process.rejection)
	}
	n.process.modern = true
	return append(n.setRefusal(nil), n.accept(reply)...)
}

func (n *Negotiation) legacyFallbackAnswered(reply jsonrpc.Message) []Action {
	switch {
	case n.process.modern:
		return nil // the probe was only slow
	case reply.Kind == jsonrpc.Result:
		return n.accept(reply)
	case n.process.probing:
		return nil // its answer may still come
	}
	// The next process is probed again.
	n.refusal = nil
	n.presumeLegacy = false
	return failure(mcp.Initialize, reply)
}

func (n *Negotiation) accept(reply jsonrpc.Message) []Action {
	p := &n.process
	var actions []Action
	switch {
	case p.modern:
	case n.presumeLegacy:
		actions = n.setRefusal(exitedOnProbe)
	case p.probing:
		actions = n.setRefusal(ignoredProbe)
	}
	n.presumeLegacy = false
	n.resultKnown = true
	p.phase = Answered
	actions = append(actions, Action{Kind: Accept, Step: p.fallback, Reply: reply})
	return append(actions, n.advance()...)
}

// Exited reports that the process ended by itself. If that may have been a legacy server's way to
// refuse a probe, it returns what to do next. Otherwise it returns nil, and the exit is a failure.
func (n *Negotiation) Exited(failedBefore bool) []Action {
	p := n.process
	unanswered := p.probing && p.phase == Asking
	refusedAndLeft := p.probed && !p.probing && (p.phase == Asking || p.phase == Refused) && n.refusal != nil
	mayBeLegacy := !n.resultKnown || n.refusal != nil || n.request.Era == mcp.Legacy
	switch {
	case refusedAndLeft:
	case unanswered && mayBeLegacy:
		n.presumeLegacy = true
	default:
		// A server that was modern may have gone back, and then no start would ever succeed.
		n.presumeLegacy = p.probing && failedBefore
		return nil
	}
	var actions []Action
	if !n.StaysModern {
		actions = append(actions, Action{Kind: AnswerProbe, Reply: jsonrpc.Message{Kind: jsonrpc.Error, Body: exitedOnProbe}})
	}
	if n.request.Era == mcp.Modern && !n.needsTranslation() {
		return append(actions, Action{Kind: Stop})
	}
	n.clientReady = n.clientReady || n.needsTranslation()
	return append(actions, Action{Kind: Restart})
}

func (n *Negotiation) setRefusal(refusal jsonrpc.Value) []Action {
	wasKnown := n.refusal != nil
	n.refusal = refusal
	n.refusalIsLive = true
	if n.probe.Params == nil || refusal == nil && !wasKnown {
		return nil
	}
	return []Action{{Kind: SaveRefusal}}
}

// The refusals of servers that gave none. They are stored, so their bytes must stay as they are.
var (
	ignoredProbe  = jsonrpc.Value(`{"code":-32601,"message":"The server does not answer server/discover"}`)
	exitedOnProbe = jsonrpc.Value(`{"code":-32601,"message":"The server exited when it was sent server/discover"}`)
)

func failure(method string, reply jsonrpc.Message) []Action {
	return []Action{{Kind: Fail, Reply: reply, Err: Refusal(method, reply)}}
}

// Refusal words a server's error reply to a method, to follow the server's name.
func Refusal(method string, reply jsonrpc.Message) error {
	return fmt.Errorf("answered %s with error %d: %s", method, reply.Code(), reply.Body.Get("message").Text())
}

// DiscoverTimeout is how long a server may ignore server/discover before it is taken for a legacy one.
const DiscoverTimeout = 3 * time.Second
