package upstream

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// farBehind is how much a server may leave unread before its client is slowed down.
const farBehind = 32 << 20

// Open gives a handshake where no client has, and boots the server unless it is lazy.
func (u *Upstream) Open(request handshake.Request) {
	u.prepare()
	u.do(func() {
		if !u.handshake.opened || !u.handshake.movedOn && u.terms.request.Era != request.Era {
			u.handshake.open(request)
		}
		u.handshake.clientMovedOn()
	})
}

// InstructionsGiven tells a gateway's member what the client got of its instructions, which may be nothing.
func (u *Upstream) InstructionsGiven(text string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.guard.InstructionsTold(text)
}

// HandshakeResult returns the server's answer to the handshake, cached or live, or nil if none is known.
func (u *Upstream) HandshakeResult() jsonrpc.Value {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.terms.result
}

// KnownLegacy reports whether this probe would be refused. It does not wait for the server.
func (u *Upstream) KnownLegacy(probe handshake.Request) bool {
	u.prepare()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.handshake.opened {
		return u.terms.refusesModern
	}
	reply, cached := u.handshake.cachedProbeReply(probe)
	return cached && reply.Kind == jsonrpc.Error
}

// Known returns a list as far as it is known, without asking the server, or nil.
func (u *Upstream) Known(kind mcp.List) jsonrpc.Value {
	u.mu.Lock()
	defer u.mu.Unlock()
	known := u.lists.known(kind).Body
	if kind != mcp.Tools {
		return known
	}
	// A gateway asks on each call to a name that it does not know, so a list is filtered only once.
	if !known.Equal(u.filtered.all) {
		u.filtered.all = known
		u.filtered.permitted = u.permitted(known)
	}
	return u.filtered.permitted
}

// Status returns the server's present state.
func (u *Upstream) Status() server.Status {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.health.status
}

// Missing tells a person why the server cannot take a call now, or is nil if it can.
func (u *Upstream) Missing() *server.Missing {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.health.usable() {
		return nil
	}
	return new(u.health.missing(u.health.cause()))
}

// Show gives the server its row in `preheat status`, which it otherwise gets with the handshake.
func (u *Upstream) Show() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.journal.Publish(u.health.status)
}

// Fatal delivers a [FatalError], after which the session is to end.
func (u *Upstream) Fatal() <-chan error { return u.fatal }

// Waiting reports whether a request has yet to reach the server.
func (u *Upstream) Waiting() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.waiting()
}

func (u *Upstream) waiting() bool {
	return len(u.gate.queue.items) > 0 || len(u.handshake.waiting) > 0 || u.lists.awaited()
}

// Throttle slows the caller down while the server is far behind with its input, as a write to its
// pipe would. It never stops it, since the client's leaving must still be heard.
func (u *Upstream) Throttle() {
	u.mu.Lock()
	link := u.link()
	u.mu.Unlock()
	for range 200 {
		if link == nil || link.Backlog() <= farBehind {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// flights returns the tool calls in flight, for the journal. It is called without the lock.
func (u *Upstream) flights() []journal.Flight {
	u.mu.Lock()
	defer u.mu.Unlock()
	waitsForAnswer := u.serverRequests.awaits(func(string) bool { return true })
	return u.calls.flights(waitsForAnswer || u.waitsForClient())
}
