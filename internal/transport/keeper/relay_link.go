package keeper

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

const (
	// pingEvery is how long a session with open requests lets the keeper be silent before it asks.
	pingEvery = 2 * time.Second
	// frozenAfter is how long the keeper may stay silent in all.
	frozenAfter = 10 * time.Second
)

var (
	errStopped      = errors.New("was stopped")
	errKeeperLost   = errors.New("was lost with the connection to the keeper that held it")
	errKeeperFrozen = errors.New("the keeper that held it did not answer")
)

// A relayLink is a session's link to a process that stays in the keeper's hands.
type relayLink struct {
	conn         *conn
	client       Client
	journal      *journal.Journal
	pid          int
	closeTimeout time.Duration // how long the keeper may take to act on the link's end
	lastOutput   atomic.Pointer[time.Time]

	claimed   atomic.Bool // Someone has taken on reading the connection.
	received  chan struct{}
	closeOnce sync.Once

	mu      sync.Mutex
	cause   error                     // why this side has ended the link
	open    jsonrpc.Pending[struct{}] // the requests that are due a reply soon
	watch   *awake.Timer              // runs while there are any
	silence time.Duration             // for how long, at most, nothing has come from the keeper
}

func (d *dialer) newRelayLink(c *conn, pid int, closeTimeout time.Duration) *relayLink {
	return &relayLink{conn: c, client: d.client, journal: d.journal, pid: pid, closeTimeout: closeTimeout, received: make(chan struct{})}
}

func (l *relayLink) Send(m jsonrpc.Message) {
	l.mu.Lock()
	switch {
	case m.Kind == jsonrpc.Request && m.Method != mcp.Listen:
		l.open.Put(m.ID, struct{}{})
		if l.watch == nil && l.cause == nil {
			l.silence = 0
			l.watch = awake.AfterFuncUnless(pingEvery, l.isHeldUp, l.checkKeeper)
		}
	case m.Method == mcp.Cancelled:
		l.open.Take(m.Body.Get("requestId"))
	}
	l.mu.Unlock()
	l.conn.Send(m)
}

// isHeldUp reports whether the session's client is not reading, so that the keeper cannot be heard.
func (l *relayLink) isHeldUp() bool { return !l.conn.reading.Load() }

// checkKeeper tells a slow server from a frozen keeper, which would leave calls open for ever.
func (l *relayLink) checkKeeper() {
	l.mu.Lock()
	l.silence += pingEvery
	frozen := l.silence >= frozenAfter
	if l.open.Len() == 0 || l.cause != nil {
		l.watch = nil
		l.mu.Unlock()
		return
	}
	l.watch.Reset(pingEvery)
	l.mu.Unlock()
	if !frozen {
		l.conn.say(note{Kind: notePing})
		return
	}
	l.client.markSilent()
	l.GiveUp(fmt.Errorf("%w: %w for %s", transport.ErrHung, errKeeperFrozen, text.Duration(frozenAfter)))
}

// heard notes a sign of the keeper, and with it the reply to id, if that is not nil.
func (l *relayLink) heard(id jsonrpc.Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silence = 0
	if id != nil {
		l.open.Take(id)
	}
}

// setCause records why the link ends, unless that is known already, and returns what is recorded.
func (l *relayLink) setCause(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil {
		l.cause = err
	}
	l.watch.Stop()
	return l.cause
}

func (l *relayLink) Receive(r transport.Receiver) error {
	if l.claimed.Swap(true) {
		return errStopped
	}
	defer close(l.received)
	cause := errKeeperLost
	l.conn.listen(relayReceiver{r, l}, func(n note) {
		l.heard(nil)
		switch n.Kind {
		case noteEnded:
			cause = n.End.err()
			l.journal.SetTail(n.End.Output)
		case noteAlive:
			l.lastOutput.Store(new(time.Now()))
		default:
		}
	})
	return l.setCause(cause)
}

type relayReceiver struct {
	jsonrpc.Sink
	link *relayLink
}

func (r relayReceiver) Send(m jsonrpc.Message) {
	if m.IsReply() {
		r.link.heard(m.ID)
	} else {
		r.link.heard(nil)
	}
	r.Sink.Send(m)
}

func (l *relayLink) Flush()       { l.conn.Flush() }
func (l *relayLink) PID() int     { return l.pid }
func (l *relayLink) Backlog() int { return l.conn.out.Backlog() }

func (l *relayLink) Vitals() transport.Vitals {
	vitals := transport.Vitals{PID: l.pid, CPU: proc.CPU(l.pid)}
	if last := l.lastOutput.Load(); last != nil {
		vitals.LastOutput = *last
	}
	return vitals
}

// GiveUp ends the link at once, without waiting for the keeper.
func (l *relayLink) GiveUp(err error) {
	_ = l.setCause(err)
	l.conn.close()
}

// CloseInput does nothing, since the server's input is the keeper's.
func (*relayLink) CloseInput() {}

// Close returns once the keeper has done what follows from it.
func (l *relayLink) Close() {
	l.closeOnce.Do(func() {
		_ = l.setCause(errStopped)
		l.conn.finish(l.closeTimeout)
		if l.claimed.Swap(true) {
			select {
			case <-l.received:
			case <-time.After(l.closeTimeout): // The receiver is held up by its client.
			}
		} else {
			l.conn.listenForNotes(func(note) {})
		}
		l.conn.close()
	})
}

// A sharedLink is a relayLink to a process that other sessions use too.
type sharedLink struct{ *relayLink }

// Condemn has the process ended for all sessions when this one leaves, unless it answers the keeper.
func (l sharedLink) Condemn() { l.conn.say(note{Kind: noteHung}) }

// Detach has the keeper learn the catalogue, if that is unknown. The boot goes on in any case.
func (l sharedLink) Detach(catalogueKnown bool) {
	if catalogueKnown {
		l.conn.say(note{Kind: noteLeaving})
	} else {
		l.conn.say(note{Kind: noteFinishing})
	}
}
