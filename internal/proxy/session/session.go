// Package session is one client's conversation with one server or many.
//
// [Shim] hands every request to its one upstream as it is. [Gateway] merges the lists of many and
// routes by name. All else, from batches to the gate over a set of servers, they share.
package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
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
	// Capabilities are what [Session.Start] declares to the servers, in place of roots alone.
	Capabilities jsonrpc.Value
	// Watch is told of each new status. It must not block or call the session.
	Watch func(server.Status)
	// Warn is told of each collision, once.
	Warn func(string)
}

// A Session is the [jsonrpc.Sink] for a client's messages. It is safe for concurrent use.
type Session struct {
	options Options
	out     *outlet
	members []*member
	gateway *gateway // nil in a shim

	attended atomic.Bool // a client has spoken
	ctx      context.Context
	end      context.CancelFunc
}

// Shim returns a session in which the client sees one server, unchanged.
func Shim(server upstream.Config, out jsonrpc.Sink) *Session {
	s := newSession(Options{}, out)
	s.add(&member{}, server, upstream.Role{BootDelay: bootDelay(1)})
	return s
}

// bootDelay is about how long it takes to list so many servers, while a client's other shims do the same.
func bootDelay(servers int) time.Duration {
	return 6*time.Millisecond + time.Duration(servers)*700*time.Microsecond
}

func newSession(options Options, out jsonrpc.Sink) *Session {
	s := &Session{options: options, out: &outlet{sink: out}}
	s.ctx, s.end = context.WithCancel(context.Background())
	return s
}

func (s *Session) add(m *member, server upstream.Config, role upstream.Role) {
	m.session, m.name, m.optional = s, server.Server.Name, role.Optional
	m.server = upstream.New(server, role, m)
	s.members = append(s.members, m)
}

// Send takes a message from the client.
func (s *Session) Send(m jsonrpc.Message) {
	if !s.attended.Load() {
		s.attended.Store(true)
	}
	switch {
	case m.Kind == jsonrpc.Batch:
		s.batch(m)
	case m.IsReply():
		for _, member := range s.members {
			if member.server.Answer(m) {
				break
			}
		}
	case s.gateway != nil:
		s.gateway.fromClient(m)
	default:
		s.members[0].server.Send(m)
	}
	if m.Kind == jsonrpc.Notification && m.Method == mcp.Cancelled {
		s.out.forget(m.Body.Get("requestId"))
	}
}

// Flush pushes out what Send left. It waits for no peer.
func (s *Session) Flush() {
	for _, m := range s.members {
		m.server.Flush()
	}
	if s.out.told.Swap(false) {
		s.out.FlushSoon()
	}
}

// ownOpening is how preheat introduces itself when no client has come yet.
func (s *Session) ownOpening() handshake.Request {
	if s.options.Pooled {
		return handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, mcp.OwnInfo())
	}
	capabilities := s.options.Capabilities
	if capabilities == nil {
		capabilities = jsonrpc.Value(`{"roots":{"listChanged":true}}`)
	}
	return handshake.NewRequest(mcp.LatestLegacy, capabilities, mcp.OwnInfo())
}

// Start boots the servers, lazy ones aside, without waiting for a client.
func (s *Session) Start() {
	if s.gateway != nil {
		s.gateway.open(s.ownOpening())
	} else {
		s.members[0].server.Open(s.ownOpening())
	}
}

// Await waits, side by side, until each named server has answered or will not in time.
// Without names it takes the needed ones, and without a deadline each has its own.
func (s *Session) Await(ctx context.Context, names []string, deadline time.Duration) (server.Result, error) {
	members, err := s.named(names)
	if err != nil {
		return server.Result{}, err
	}
	began := time.Now()
	s.Start()
	missing := make([]*server.Missing, len(members))
	var waiters sync.WaitGroup
	for i, m := range members {
		waiters.Go(func() { missing[i] = m.server.Await(ctx, deadline) })
	}
	waiters.Wait()
	for i, m := range members {
		if missing[i] == nil {
			missing[i] = m.server.Missing() // it may have died while the others came
		}
	}
	return tally(members, missing, time.Since(began)), nil
}

func tally(members []*member, missing []*server.Missing, waited time.Duration) server.Result {
	result := server.Result{Ready: []string{}, Missing: []server.Missing{}, WaitedMS: text.Millis(waited)}
	for i, m := range members {
		if missing[i] == nil {
			result.Ready = append(result.Ready, m.name)
		} else {
			result.Missing = append(result.Missing, *missing[i])
		}
	}
	return result
}

func (s *Session) named(names []string) ([]*member, error) {
	var known []string
	for _, m := range s.members {
		known = append(known, m.name)
	}
	if err := CheckNames(names, known); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool {
		return len(names) == 0 && m.optional || len(names) > 0 && !slices.Contains(names, m.name)
	}), nil
}

// CheckNames returns an error that lists the known servers if one of names is not among them.
func CheckNames(names, known []string) error {
	for _, name := range names {
		switch {
		case len(known) == 0:
			return fmt.Errorf("unknown server %q; none is configured", name)
		case !slices.Contains(known, name):
			return fmt.Errorf("unknown server %q; the known ones are %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// Statuses returns each server's present state, in the order they were given.
func (s *Session) Statuses() []server.Status {
	statuses := make([]server.Status, len(s.members))
	for i, m := range s.members {
		statuses[i] = m.server.Status()
	}
	return statuses
}

// Close ends all servers, side by side, and returns once they are gone.
func (s *Session) Close() {
	s.end()
	var closing sync.WaitGroup
	for _, m := range s.members {
		closing.Go(m.server.Close)
	}
	closing.Wait()
}
