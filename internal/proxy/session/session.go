// Package session is one client's conversation with one server or many.
//
// Start with [Session.Send], which takes a client's message and hands it to a frontend. The
// frontend of a [Shim] gives every message to its one upstream as it is. That of a [Gateway] merges
// the lists of many upstreams and routes by name. What a server sends comes back through
// member.Send, the frontend and the outlet.
//
// A request gets exactly one answer, unless the client cancels it. Then it gets none.
package session

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
)

// Options shape a gateway.
type Options struct {
	// Bare keeps names as the servers give them, unless they collide.
	Bare bool
	// Need names the servers that the first list, and an Await without names, wait for. Nil means all.
	Need []string
	// Pooled means that many modern clients share the session. A legacy server holds state for
	// one client, so it is then refused unless it was started as shared.
	Pooled bool
	// Capabilities are what [Session.Start] declares to the servers. Nil declares roots alone.
	Capabilities jsonrpc.Value
	// Handshake, if it has an era, is what [Session.Start] opens the servers with, in place of preheat's own.
	Handshake handshake.Request
	// Watch is told of each new status. It must not block or call the session.
	Watch func(server.Status)
	// Warn is told once of each name that collides, and of each tool that is left out.
	Warn func(string)
}

// A frontend is what the client takes for its server: a shim or a gateway.
type frontend interface {
	// fromClient takes a request or a notification. It does not wait.
	fromClient(m jsonrpc.Message)
	// fromServer takes what a server has for the client. It runs under that upstream's lock.
	fromServer(from *member, m jsonrpc.Message)
	// statusChanged takes a server's new status. It runs under that upstream's lock.
	statusChanged(of *member, status server.Status)
	// start boots the servers with this handshake, unless a client has given its own.
	start(own handshake.Request)
	// holdsRequests reports whether a request has yet to reach its server.
	holdsRequests() bool
	// throttle slows down the goroutine that reads the client, if a server is far behind.
	throttle()
	// fatal delivers a failure that must end the session. It is nil if there can be none.
	fatal() <-chan error
	// close stops all waiting.
	close()
}

// A Session is the [jsonrpc.Sink] for a client's messages. It is safe for concurrent use.
type Session struct {
	options  Options
	frontend frontend
	members  members
	out      *outlet

	hasClient atomic.Bool // it is set by the client's first message
}

func newSession(options Options, out jsonrpc.Sink) *Session {
	return &Session{options: options, out: newOutlet(out)}
}

// add gives the session a server, which is not started yet.
func (s *Session) add(m *member, config upstream.Config, role upstream.Role) {
	m.session = s
	m.name = config.Server.Name
	m.spec = config.Server
	m.journal = config.Journal
	m.optional = role.Optional
	m.server = upstream.New(config, role, m)
	s.members = append(s.members, m)
}

// bootDelay is about how long it takes to list so many servers, while a client's other shims do the same.
func bootDelay(servers int) time.Duration {
	return 6*time.Millisecond + time.Duration(servers)*700*time.Microsecond
}

// Send takes a message from the client. Follow it with [Session.Flush].
func (s *Session) Send(m jsonrpc.Message) {
	if !s.hasClient.Load() {
		s.hasClient.Store(true)
	}
	switch {
	case m.Kind == jsonrpc.Batch:
		s.sendBatch(m)
	case m.IsReply():
		s.members.answer(m)
	case m.Kind == jsonrpc.Notification && m.Method == mcp.Cancelled:
		s.frontend.fromClient(m)
		s.out.cancelled(m.Body.Get("requestId"))
	default:
		s.frontend.fromClient(m)
	}
}

// sendBatch takes a batch apart, because only one protocol version has servers that accept them.
func (s *Session) sendBatch(array jsonrpc.Message) {
	messages, bad := jsonrpc.Split(array)
	s.out.expectBatch(messages, bad)
	for _, m := range messages {
		s.Send(m)
	}
}

// Flush pushes out what Send left. It waits for no peer.
func (s *Session) Flush() {
	for _, m := range s.members {
		m.server.Flush()
	}
	s.out.flushOwn()
}

// Start boots the servers, lazy ones aside, without waiting for a client.
func (s *Session) Start() { s.frontend.start(s.options.ownHandshake()) }

// ownHandshake is how preheat introduces itself when no client has come yet.
func (o Options) ownHandshake() handshake.Request {
	if o.Handshake.Era != 0 {
		return o.Handshake
	}
	if o.Pooled {
		return handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, mcp.OwnInfo())
	}
	capabilities := o.Capabilities
	if capabilities == nil {
		capabilities = jsonrpc.Value(`{"roots":{"listChanged":true}}`)
	}
	return handshake.NewRequest(mcp.LatestLegacy, capabilities, mcp.OwnInfo())
}

// Statuses returns each server's present state, in the order in which they were given.
func (s *Session) Statuses() []server.Status {
	statuses := make([]server.Status, len(s.members))
	for i, m := range s.members {
		statuses[i] = m.server.Status()
	}
	return statuses
}

// Close ends all servers, side by side, and returns once they are gone.
func (s *Session) Close() {
	s.frontend.close()
	var closing sync.WaitGroup
	for _, m := range s.members {
		closing.Go(m.server.Close)
	}
	closing.Wait()
}
