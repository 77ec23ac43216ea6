package httpfront

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/mcp/mux"
	"github.com/preheat-mcp/preheat/internal/server"
)

// recheckAfter is how long modern requests are refused on the strength of an earlier refusal.
// After that one starts the pool again, since a legacy server may have been upgraded.
const recheckAfter = 10 * time.Minute

// A pool holds the one session that all modern requests share, and on which /readyz reports.
//
// With a legacy server among them that session can serve no client, and its processes would only
// double those of the legacy sessions. So it rests from the first legacy client on, until it is needed.
type pool struct {
	open     func(out jsonrpc.Sink) Session
	draining context.Context
	closing  sync.WaitGroup

	mu       sync.Mutex
	latest   *pooledSession
	restedAt time.Time // zero while latest is running
	closed   bool
	restarts map[string]int // by server, in the sessions before latest
}

// A pooledSession is a session behind a mux, to which each request is a client.
type pooledSession struct {
	Session
	mux     *mux.Mux
	headers headerChecker

	// The pool's lock guards these.
	users     int
	redundant bool // it is to rest once it has no users
}

// newPool returns a pool whose session is already booting.
func newPool(draining context.Context, open func(out jsonrpc.Sink) Session) *pool {
	p := &pool{open: open, draining: draining, restarts: map[string]int{}}
	p.latest = p.start()
	return p
}

func (p *pool) start() *pooledSession {
	s := &pooledSession{}
	s.mux = mux.New(s)
	s.Session = p.open(s.mux)
	s.Start()
	s.headers.firstList = make(chan struct{})
	go func() {
		defer close(s.headers.firstList)
		s.headers.learn(s.ask(p.draining, mcp.Tools.Method()).Body)
	}()
	return s
}

// acquire returns the running session, which the caller must release. If the pool has rested for
// at least wakeAfter, it is started for that. Otherwise a pool at rest gives nil.
func (p *pool) acquire(wakeAfter time.Duration) *pooledSession {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.restedAt.IsZero() {
		if p.closed || time.Since(p.restedAt) < wakeAfter {
			return nil
		}
		addRestarts(p.restarts, p.latest.Statuses())
		p.latest = p.start()
		p.restedAt = time.Time{}
	}
	p.latest.users++
	return p.latest
}

func (p *pool) release(s *pooledSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users--
	if s.users == 0 && s.redundant && !p.closed {
		p.restedAt = time.Now()
		p.closing.Go(s.Close)
	}
}

// restIfUnusable has the session rest if it refuses modern clients. It waits until that is known.
func (p *pool) restIfUnusable() {
	const never = time.Duration(1<<63 - 1)
	s := p.acquire(never)
	if s == nil {
		return
	}
	defer p.release(s)
	if s.refusesModern(p.draining) {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.redundant = true
	}
}

// peek returns the latest session, which has been closed if the pool rests.
func (p *pool) peek() (s Session, resting bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest, !p.restedAt.IsZero()
}

// census returns the servers of the latest session, and the restarts in the sessions before it.
func (p *pool) census() (servers []server.Status, restarts map[string]int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest.Statuses(), maps.Clone(p.restarts)
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	if p.restedAt.IsZero() {
		p.closing.Go(p.latest.Close)
	}
	p.mu.Unlock()
	p.closing.Wait()
}

// refusesModern reports whether a legacy server keeps the session from serving modern clients.
func (s *pooledSession) refusesModern(ctx context.Context) bool {
	return s.ask(ctx, mcp.Discover).Code() == jsonrpc.CodeMethodNotFound
}

// ask sends a request of the front's own. The reply is empty if ctx ends first.
func (s *pooledSession) ask(ctx context.Context, method string) jsonrpc.Message {
	replies := make(chan jsonrpc.Message, 1)
	self := s.mux.Join(jsonrpc.SinkFunc(func(m jsonrpc.Message) {
		if m.IsReply() {
			replies <- m.Clone()
		}
	}))
	defer self.Leave()
	own := handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, mcp.OwnInfo())
	self.Send(jsonrpc.NewRequest(jsonrpc.Int(1), method, own.Params))
	self.Flush()
	select {
	case reply := <-replies:
		return reply
	case <-ctx.Done():
		return jsonrpc.Message{}
	}
}
