package keeper

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// spare takes the kept process or starts a fresh one. Either way the keeper hears of its end.
func (d dialer) spare(ctx context.Context, opening handshake.Request) (transport.Link, error) {
	r := request{Op: opTake, Recipe: newLaunchSpec(d.server, opening)}
	c, err := d.ask(ctx, r)
	var taken transport.Link
	if err == nil {
		if taken, err = d.take(ctx, c); err != nil {
			c.close()
			c = nil
		}
	}
	if taken != nil {
		return attend(taken, opening, func() *conn { return c }), nil
	}
	absent := errors.Is(err, errNoKeeper)
	if err != nil && !absent {
		d.doWithout(ctx, err)
	}
	var fresh transport.Link
	if err = ctx.Err(); err == nil {
		fresh, err = d.fresh(ctx, opening)
	}
	if err != nil {
		if c != nil {
			c.say(note{Kind: noteOpening})
			c.leave()
		}
		return nil, err
	}
	// The server is already booting, so starting a keeper delays nothing.
	return attend(fresh, opening, func() *conn {
		if r.Op = opAttend; absent {
			var err error
			if c, err = d.requestOrStart(context.WithoutCancel(ctx), r); err != nil {
				d.doWithout(ctx, err)
			}
		}
		if c != nil {
			c.say(note{Kind: noteRunning, PID: pidOf(fresh)})
			d.journal.Eventf("found no spare that fits; the keeper will boot one after this session")
		}
		return c
	}), nil
}

// take returns the process that the keeper grants, if it has one.
func (d dialer) take(ctx context.Context, c *conn) (server transport.Link, err error) {
	defer c.reader.discard()
	grant, err := c.await(ctx, dropWait)
	switch {
	case err != nil || grant.Handover == nil:
		return nil, err
	case grant.Handover.Relayed:
		server = d.relay(c, grant.PID, dropWait)
	default:
		if server, err = c.adopt(d.server, grant.PID, d.journal); err != nil {
			return nil, err
		}
	}
	d.journal.Eventf("took the spare process, pid %d", grant.PID)
	return resume(server, *grant.Handover), nil
}

// leave ends a session's attendance, and returns once the keeper has started the next spare.
func (c *conn) leave() {
	c.finish(hungAfter)
	c.listen(nowhere(), func(note) {})
	c.close()
}

// An attended link is a session's own process, which the keeper follows with a spare. It tells
// the keeper how to open that spare: as this process was opened, and not at all if it failed to be.
type attended struct {
	transport.Link
	connected chan struct{} // closed once conn is set
	close     func()
	opened    atomic.Bool
	closing   atomic.Bool

	mu      sync.Mutex
	conn    *conn // nil without a keeper
	opening handshake.Request
	viable  bool
	asked   []int64 // the ids of its openings
}

func attend(server transport.Link, opening handshake.Request, connect func() *conn) *attended {
	a := &attended{Link: server, opening: opening, viable: true, connected: make(chan struct{})}
	go func() {
		defer close(a.connected)
		c := connect()
		a.mu.Lock()
		defer a.mu.Unlock()
		a.conn = c
		a.report(a.viable)
	}()
	a.close = sync.OnceFunc(func() {
		a.closing.Store(true)
		server.Close()
		if <-a.connected; a.conn != nil {
			a.conn.leave()
		}
	})
	return a
}

// report tells the keeper whether a spare is worth booting, and with which opening.
func (a *attended) report(viable bool) {
	n := note{Kind: noteOpening}
	if a.viable = viable; viable {
		n.Opening = a.opening
	}
	if a.conn != nil {
		a.conn.say(n)
	}
}

func (a *attended) Send(m jsonrpc.Message) {
	if !a.opened.Load() && (m.Method == mcp.Initialize || m.Method == mcp.Discover) {
		a.mu.Lock()
		// The next session skips a probe that was refused, but not an initialize that was.
		if a.asked = append(a.asked, m.ID.Serial()); m.Method == mcp.Initialize {
			a.opening = handshake.RequestOf(m)
			a.report(true)
		}
		a.mu.Unlock()
	}
	a.Link.Send(m)
}

func (a *attended) Receive(r transport.Receiver) error {
	err := a.Link.Receive(attendedReceiver{r, a})
	if !a.opened.Load() && !a.closing.Load() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.report(false)
	}
	return err
}

func (a *attended) Close()   { a.close() }
func (a *attended) PID() int { return pidOf(a.Link) }

func pidOf(server transport.Link) int {
	if process, ok := server.(transport.Process); ok {
		return process.PID()
	}
	return 0
}

// hear looks at a reply that may answer an opening.
func (a *attended) hear(reply jsonrpc.Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !slices.Contains(a.asked, reply.ID.Serial()):
	case reply.Kind == jsonrpc.Result:
		a.opened.Store(true)
		a.report(true)
	default:
		a.report(false)
	}
}

type attendedReceiver struct {
	transport.Receiver
	link *attended
}

func (r attendedReceiver) Send(m jsonrpc.Message) {
	if !r.link.opened.Load() && m.IsReply() {
		r.link.hear(m)
	}
	r.Receiver.Send(m)
}
