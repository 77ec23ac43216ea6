package session

import (
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/backoff"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// announcePauses are the pauses between notices about one list, while changes keep coming.
var announcePauses = backoff.Policy{First: 100 * time.Millisecond, Longest: 4 * time.Second}

// An announcer tells the client that a merged list has changed. A client fetches the whole list on
// each notice, so one notice for each of many servers that come up would cost the square of their
// number. The first change is announced at once, and those that follow it closely are announced together.
// It is safe for concurrent use.
type announcer struct {
	out           *outlet
	subscriptions *subscriptions

	mu      sync.Mutex
	era     mcp.Era
	paces   [mcp.Lists]pace
	stopped bool
}

// A pace is the state of the notices about one list.
type pace struct {
	sent     int         // notices since the last long silence
	pauseEnd time.Time   // before which no other is sent
	due      *time.Timer // for a change that waits for that
}

func (a *announcer) setEra(era mcp.Era) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.era = era
}

// announce tells the client of a change, now or at the end of the present pause.
func (a *announcer) announce(list mcp.List) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := &a.paces[list]
	left := time.Until(p.pauseEnd)
	switch {
	case a.stopped || p.due != nil:
	case left > 0:
		p.due = time.AfterFunc(left, func() { a.pauseEnded(list) })
	default:
		a.send(list)
	}
}

func (a *announcer) pauseEnded(list mcp.List) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.paces[list].due = nil
	if !a.stopped {
		a.send(list)
	}
}

func (a *announcer) send(list mcp.List) {
	p := &a.paces[list]
	if time.Since(p.pauseEnd) > announcePauses.Longest {
		p.sent = 0
	}
	p.sent++
	p.pauseEnd = time.Now().Add(announcePauses.Pause(p.sent))
	for _, notice := range mcp.Announce(a.era, a.subscriptions.listeners(), list) {
		a.out.Send(notice)
	}
	a.out.FlushSoon()
}

func (a *announcer) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = true
	for _, p := range a.paces {
		if p.due != nil {
			p.due.Stop()
		}
	}
}
