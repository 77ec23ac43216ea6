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

// grace is how long a session outlives the last sign of a client that seems to have gone.
// Few clients say goodbye, and each session holds a set of processes.
const grace = 2 * time.Minute

// sessions are the legacy clients, by Mcp-Session-Id.
type sessions struct {
	config   Config
	draining context.Context
	live     sync.WaitGroup

	mu       sync.Mutex
	clients  map[string]*client
	closed   bool
	restarts map[string]int // by server, in the sessions that have ended
}

// A lease is what decides when a session ends. It is guarded by the lock of sessions.
type lease struct {
	users  int // open HTTP requests
	since  time.Time
	absent bool // the client was last seen opening the session, or dropping its GET stream
	expiry *time.Timer
}

func newSessions(draining context.Context, c Config) *sessions {
	return &sessions{config: c, draining: draining, clients: map[string]*client{}, restarts: map[string]int{}}
}

// begin makes a session for an initialize. It lasts only if that succeeds.
func (s *sessions) begin(w http.ResponseWriter, r *http.Request, initialize jsonrpc.Message) {
	c := s.admit()
	if c == nil {
		w.Header().Set("Retry-After", "5")
		refuse(w, http.StatusServiceUnavailable, initialize.ID,
			fmt.Sprintf("the limit of %d sessions is reached; end one, or start preheat with a higher --max-sessions", s.config.MaxSessions))
		return
	}
	defer s.release(c, true)
	w.Header().Set(mcphttp.Session, c.id)
	c.post(w, r, initialize)
}

// admit returns a new session, or nil if there is no room. An absent client makes way.
func (s *sessions) admit() *client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.clients) >= s.config.MaxSessions {
		var oldest *client
		for _, c := range s.clients {
			if c.users == 0 && c.absent && time.Since(c.since) >= settling && (oldest == nil || c.since.Before(oldest.since)) {
				oldest = c
			}
		}
		if oldest == nil {
			return nil
		}
		s.remove(oldest)
	}
	if s.closed {
		return nil
	}
	c := newClient(rand.Text(), s)
	c.users, c.expiry = 1, time.AfterFunc(s.config.SessionIdle, func() { s.expire(c) })
	s.clients[c.id] = c
	s.live.Add(1)
	return c
}

// settling is how long even an absent client is safe from making way: it may be about to go on.
const settling = 5 * time.Second

// serve runs handle with the session that the request names.
func (s *sessions) serve(w http.ResponseWriter, r *http.Request, id jsonrpc.Value, handle func(*client, http.ResponseWriter, *http.Request)) {
	s.mu.Lock()
	c := s.clients[r.Header.Get(mcphttp.Session)]
	if c != nil {
		c.users++
	}
	s.mu.Unlock()
	if c == nil {
		refuse(w, http.StatusNotFound, id, "this session has ended; send initialize to begin a new one")
		return
	}
	defer s.release(c, r.Method == http.MethodGet)
	handle(c, w, r)
}

func (s *sessions) release(c *client, absent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.users--; c.users == 0 && s.clients[c.id] == c {
		c.since, c.absent = time.Now(), absent
		c.expiry.Reset(s.allowance(c))
	}
}

func (s *sessions) allowance(c *client) time.Duration {
	if c.absent {
		return min(grace, s.config.SessionIdle)
	}
	return s.config.SessionIdle
}

func (s *sessions) expire(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.users == 0 && time.Since(c.since) >= s.allowance(c) {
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
	for _, status := range c.session.Statuses() {
		s.restarts[status.Server] += status.Restarts
	}
	go func() {
		defer s.live.Done()
		c.close()
	}()
}

func (s *sessions) close() {
	s.mu.Lock()
	s.closed = true
	for _, c := range s.clients {
		s.remove(c)
	}
	s.mu.Unlock()
	s.live.Wait()
}

// census returns how many sessions there are, their servers, and the restarts in those that have ended.
func (s *sessions) census() (count int, servers []server.Status, restarts map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
		servers = append(servers, c.session.Statuses()...)
	}
	return len(s.clients), servers, maps.Clone(s.restarts)
}
