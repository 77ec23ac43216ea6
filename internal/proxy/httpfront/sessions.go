package httpfront

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/server"
)

const (
	// absentLimit is how long a session outlives the last sign of a client that seems to have gone.
	// Few clients say goodbye, and each session holds a set of processes.
	absentLimit = 2 * time.Minute
	// evictionDelay is how long such a session is safe from making way for another, since its client may be about to go on.
	evictionDelay = 5 * time.Second
	// placeWait is how long a new session waits for an ended one's servers to exit, which takes four seconds at most.
	placeWait = 6 * time.Second
)

// sessions are the legacy clients, by Mcp-Session-Id.
type sessions struct {
	open     func(out jsonrpc.Sink) Session
	limit    int
	idle     time.Duration
	draining context.Context

	// places has a token for each session whose servers may be running, also after it has ended.
	places  chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	clients  map[string]*client
	promised int // sessions that have been admitted, and wait for a place
	closed   bool
	restarts map[string]int // by server, in the sessions that have ended
}

// A lease is what decides when a session ends. The lock of sessions guards it.
type lease struct {
	users    int // open HTTP requests
	lastUsed time.Time
	absent   bool // the client was last seen opening the session, or dropping its GET stream
	expiry   *time.Timer
}

func newSessions(draining context.Context, c Config, open func(out jsonrpc.Sink) Session) *sessions {
	return &sessions{
		open: open, limit: c.MaxSessions, idle: c.SessionIdle, draining: draining,
		places: make(chan struct{}, c.MaxSessions), clients: map[string]*client{}, restarts: map[string]int{},
	}
}

// begin makes a session for an initialize. It lasts only if that succeeds.
func (s *sessions) begin(w http.ResponseWriter, r *http.Request, initialize jsonrpc.Message) {
	c := s.admit(r.Context())
	if c == nil {
		w.Header().Set("Retry-After", "5")
		refuse(w, http.StatusServiceUnavailable, initialize.ID,
			fmt.Sprintf("the limit of %d sessions is reached; end one, or start preheat with a higher --max-sessions", s.limit))
		return
	}
	defer s.release(c, true)
	w.Header().Set(mcphttp.Session, c.id)
	c.post(w, r, initialize)
}

// admit returns a new session, or nil if there is no room. It waits while an ended session's
// servers are exiting, so that the limit holds for processes too.
func (s *sessions) admit(ctx context.Context) *client {
	promised := s.promise()
	if !promised {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, placeWait)
	defer cancel()
	placed := false
	select {
	case s.places <- struct{}{}:
		placed = true
	case <-ctx.Done():
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.promised--
	if !placed || s.closed {
		return nil
	}
	c := newClient(rand.Text(), s)
	c.users = 1
	c.expiry = time.AfterFunc(s.idle, func() { s.expire(c) })
	s.clients[c.id] = c
	s.running.Add(1)
	return c
}

// promise reports whether there is room for one more session, and keeps it. An absent client makes way.
func (s *sessions) promise() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.clients)+s.promised >= s.limit {
		evicted := s.longestAbsent()
		if evicted == nil {
			return false
		}
		s.remove(evicted)
	}
	s.promised++
	return true
}

func (s *sessions) longestAbsent() *client {
	var oldest *client
	for _, c := range s.clients {
		mayGo := c.users == 0 && c.absent && time.Since(c.lastUsed) >= evictionDelay
		if mayGo && (oldest == nil || c.lastUsed.Before(oldest.lastUsed)) {
			oldest = c
		}
	}
	return oldest
}

// serve runs handle with the session that the request names. The id is the message's, if it has one.
func (s *sessions) serve(w http.ResponseWriter, r *http.Request, id jsonrpc.Value, handle func(*client)) {
	c := s.acquire(r.Header.Get(mcphttp.Session))
	if c == nil {
		refuse(w, http.StatusNotFound, id, "this session has ended; send initialize to begin a new one")
		return
	}
	defer s.release(c, r.Method == http.MethodGet)
	handle(c)
}

func (s *sessions) acquire(id string) *client {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.clients[id]
	if c != nil {
		c.users++
	}
	return c
}

func (s *sessions) release(c *client, absent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.users--
	if c.users == 0 && s.clients[c.id] == c {
		c.lastUsed = time.Now()
		c.absent = absent
		c.expiry.Reset(s.idleLimit(c))
	}
}

func (s *sessions) idleLimit(c *client) time.Duration {
	if c.absent {
		return min(absentLimit, s.idle)
	}
	return s.idle
}

func (s *sessions) expire(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.users == 0 && time.Since(c.lastUsed) >= s.idleLimit(c) {
		s.remove(c)
	}
}

func (s *sessions) end(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(c)
}

// remove forgets a session at once, and stops its servers in the background.
func (s *sessions) remove(c *client) {
	if s.clients[c.id] != c {
		return
	}
	delete(s.clients, c.id)
	c.expiry.Stop()
	addRestarts(s.restarts, c.session.Statuses())
	go func() {
		defer s.running.Done()
		c.close()
		<-s.places
	}()
}

func (s *sessions) close() {
	s.mu.Lock()
	s.closed = true
	for _, c := range s.clients {
		s.remove(c)
	}
	s.mu.Unlock()
	s.running.Wait()
}

func (s *sessions) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.clients)
}

// census returns the servers of all sessions, and the restarts in those that have ended.
func (s *sessions) census() (servers []server.Status, restarts map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
		servers = append(servers, c.session.Statuses()...)
	}
	return servers, maps.Clone(s.restarts)
}
