package keeper

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// How long a shared process may leave the keeper unanswered. The more there is to lose with its
// state, the longer it gets. Time in which a session's call is in flight does not count.
const (
	silenceUnused    = 3 * time.Second  // No session uses it.
	silenceJoining   = 10 * time.Second // Some use it, and another waits to join.
	silenceInUse     = 30 * time.Second // Some use it.
	silenceCondemned = time.Second      // A session's --call-timeout has run out twice. Calls in flight do not save it.

	// checkStep is how often a silent process is looked at.
	checkStep = 100 * time.Millisecond
)

// A watchedServer is the part of a mux that a watchdog needs.
type watchedServer interface {
	Opened() bool
	Busy() bool
	Request(method string, params jsonrpc.Value)
}

// A watchdog ends a shared process that answers nobody. It looks only when there is a reason:
// a session joins, or one gives a call up. Any reply, to anyone, ends a check.
type watchdog struct {
	mux    watchedServer
	params jsonrpc.Value // of the keeper's own requests
	giveUp func(error)
	ended  <-chan struct{} // closed once the process has ended

	mu       sync.Mutex
	sessions int
	joining  int
	current  *check // nil unless one is running
}

// A check is one spell of waiting for a sign of life.
type check struct {
	answered  chan struct{} // closed by that sign
	timer     *awake.Timer
	silence   time.Duration
	listed    bool // The server has been sent tools/list too.
	condemned bool
}

func (w *watchdog) countSession(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sessions += change
}

// heard takes a sign of life.
func (w *watchdog) heard() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current != nil {
		w.current.timer.Stop()
		close(w.current.answered)
		w.current = nil
	}
}

// check makes sure that a check is running. It returns a channel that is closed once the server has
// answered, at once for a server that is still booting.
func (w *watchdog) check() <-chan struct{} {
	if !w.mux.Opened() {
		booting := make(chan struct{})
		close(booting)
		return booting
	}
	w.mu.Lock()
	c := w.current
	isNew := c == nil
	if isNew {
		c = &check{answered: make(chan struct{})}
		c.timer = awake.AfterFunc(checkStep, func() { w.step(c) })
		w.current = c
	}
	w.mu.Unlock()
	if isNew {
		w.mux.Request(mcp.Ping, w.params)
	}
	return c.answered
}

// step follows each checkStep of silence.
func (w *watchdog) step(c *check) {
	busy := w.mux.Busy()
	w.mu.Lock()
	if w.current != c || isClosed(w.ended) {
		w.mu.Unlock()
		return
	}
	// Many servers never answer ping, but all answer a list somehow.
	sendList := !c.listed
	c.listed = true
	if !busy || c.condemned {
		c.silence += checkStep
	}
	limit := w.limit(c)
	hung := c.silence >= limit && (!busy || c.condemned)
	if !hung {
		c.timer.Reset(checkStep)
	}
	w.mu.Unlock()

	if sendList {
		w.mux.Request(mcp.Tools.Method(), w.params)
	}
	if hung {
		w.giveUp(fmt.Errorf("%w: it was still running, but answered nothing for %s", transport.ErrHung, text.Duration(limit)))
	}
}

// limit expects w.mu.
func (w *watchdog) limit(c *check) time.Duration {
	switch {
	case c.condemned:
		return silenceCondemned
	case w.sessions == 0:
		return silenceUnused
	case w.joining > 0:
		return silenceJoining
	}
	return silenceInUse
}

// admit waits until a new session may have the process, and reports false if that has ended first
// or ctx has. The session's calls would count as in flight, and so keep a hung process alive.
// It is not held back behind another session's call, which may take any length of time.
func (w *watchdog) admit(ctx context.Context) bool {
	w.countJoining(1)
	defer w.countJoining(-1)
	for !w.mux.Busy() {
		select {
		case <-w.check():
			return true
		case <-w.ended:
			return false
		case <-ctx.Done():
			return false
		case <-time.After(time.Second):
		}
	}
	return true
}

func (w *watchdog) countJoining(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.joining += change
}

// confirm takes a session's word that the process has hung, and returns once that has answered or
// ended. The session may only have been paused, so the process gets a last moment.
func (w *watchdog) confirm() {
	answered := w.check()
	w.mu.Lock()
	if w.current != nil {
		w.current.condemned = true
	}
	w.mu.Unlock()
	select {
	case <-answered:
	case <-w.ended:
	}
}
