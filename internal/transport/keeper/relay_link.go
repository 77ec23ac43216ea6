package keeper

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// shared joins the process that all sessions of the entry use.
func (d dialer) shared(ctx context.Context, opening handshake.Request) (transport.Link, error) {
	c, err := d.requestOrStart(ctx, request{Op: opJoin, Recipe: newLaunchSpec(d.server, opening)})
	if err == nil {
		var grant note
		if grant, err = c.await(ctx, dropWait); grant.PID != 0 {
			d.journal.Eventf("joined the shared process, pid %d", grant.PID)
			return sharedLink{d.relay(c, grant.PID, hungAfter)}, nil
		}
		c.close()
	}
	if err != nil {
		d.doWithout(ctx, err)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return d.fresh(ctx, opening)
}

// A relay is a session's link to a process that stays in the keeper's hands.
type relay struct {
	*conn
	journal  *journal.Journal
	pid      int
	timeout  time.Duration // with the keeper, when the link is closed
	lastSign atomic.Pointer[time.Time]

	claimed  atomic.Bool // someone has taken on reading the connection
	closed   atomic.Bool
	received chan struct{}
	once     sync.Once
}

func (d dialer) relay(c *conn, pid int, timeout time.Duration) *relay {
	return &relay{conn: c, journal: d.journal, pid: pid, timeout: timeout, received: make(chan struct{})}
}

var (
	errStopped    = errors.New("was stopped")
	errKeeperLost = errors.New("was lost with the connection to the keeper that held it")
)

func (r *relay) Receive(receiver transport.Receiver) error {
	if !r.claimed.CompareAndSwap(false, true) {
		return errStopped
	}
	defer close(r.received)
	why := errKeeperLost
	r.listen(receiver, func(n note) {
		if n.Kind == noteEnded {
			why = n.End.err()
			r.journal.SetTail(n.End.Output)
		}
		r.lastSign.Store(new(time.Now()))
	})
	if r.closed.Load() {
		return errStopped
	}
	return why
}

func (r *relay) PID() int     { return r.pid }
func (r *relay) Backlog() int { return r.out.Backlog() }

func (r *relay) Vitals() transport.Vitals {
	vitals := transport.Vitals{PID: r.pid, CPU: proc.CPU(r.pid)}
	if sign := r.lastSign.Load(); sign != nil {
		vitals.LastOutput = *sign
	}
	return vitals
}

// CloseInput does nothing, since the server's input is the keeper's.
func (*relay) CloseInput() {}

// Close returns once the keeper has done what follows from it.
func (r *relay) Close() {
	r.once.Do(func() {
		r.closed.Store(true)
		r.finish(r.timeout)
		if r.claimed.CompareAndSwap(false, true) {
			r.listen(nowhere(), func(note) {})
		} else {
			select {
			case <-r.received:
			case <-time.After(r.timeout): // the receiver is held up by its client
			}
		}
		r.close()
	})
}

// A sharedLink is a relay to a process that other sessions use too.
type sharedLink struct{ *relay }

// Condemn has the process ended for all sessions, when this one leaves.
func (l sharedLink) Condemn() { l.say(note{Kind: noteHung}) }
