package probe

import (
	"context"
	"sync"

	"github.com/preheat-mcp/preheat/internal/link"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// A conn matches replies to requests over one life of a link. It is that link's receiver.
type conn struct {
	link link.Link
	done chan struct{} // closed when the link has ended
	err  error         // why it did; read only after done is closed

	mu     sync.Mutex
	lastID int64
	open   map[int64]*request
}

// A request is settled once, with a reply or an error.
type request struct {
	id      int64
	settled chan struct{}
	reply   wire.Message
	err     error
}

func (r *request) peek() (wire.Message, bool) {
	select {
	case <-r.settled:
		return r.reply, r.err == nil
	default:
		return wire.Message{}, false
	}
}

func newConn(l link.Link) *conn {
	c := &conn{link: l, done: make(chan struct{}), open: map[int64]*request{}}
	go func() {
		defer close(c.done)
		c.err = l.Receive(c)
	}()
	return c
}

func (c *conn) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *conn) push(m wire.Message) {
	c.link.Send(m)
	c.link.Flush()
}

func (c *conn) start(method string, params wire.Value) *request {
	c.mu.Lock()
	c.lastID++
	r := &request{id: c.lastID, settled: make(chan struct{})}
	c.open[r.id] = r
	c.mu.Unlock()
	c.push(wire.NewRequest(wire.Int(r.id), method, params))
	return r
}

func (c *conn) await(ctx context.Context, r *request) (wire.Message, error) {
	select {
	case <-r.settled:
	case <-c.done:
		c.settle(wire.Int(r.id), wire.Message{}, c.err)
	case <-ctx.Done():
		return wire.Message{}, context.Cause(ctx)
	}
	<-r.settled
	return r.reply, r.err
}

// exchange sends a request and waits for its reply. One that is given up is cancelled.
func (c *conn) exchange(ctx context.Context, method string, params wire.Value) (wire.Message, error) {
	r := c.start(method, params)
	reply, err := c.await(ctx, r)
	if id := wire.Int(r.id); err != nil && c.settle(id, wire.Message{}, err) && method != protocol.Initialize {
		c.push(protocol.Cancel(id, "no longer waited for"))
	}
	return reply, err
}

// settle reports whether the request was still open.
func (c *conn) settle(id wire.Value, reply wire.Message, err error) bool {
	number := id.Serial()
	c.mu.Lock()
	r := c.open[number]
	delete(c.open, number)
	c.mu.Unlock()
	if r != nil {
		r.reply, r.err = reply, err
		close(r.settled)
	}
	return r != nil
}

func (c *conn) Send(m wire.Message) {
	switch {
	case m.IsReply():
		c.settle(m.ID, m.Clone(), nil)
	case m.Kind != wire.Request:
	case m.Method == protocol.Ping:
		c.push(wire.NewResult(m.ID, wire.EmptyObject))
	case m.Method == protocol.ListRoots:
		c.push(wire.NewResult(m.ID, wire.Object(wire.F("roots", wire.Array()))))
	default:
		c.push(protocol.NoSuchMethod(m.ID))
	}
}

func (c *conn) Flush() {}

func (c *conn) Failed(f link.Failure) { c.settle(f.ID, wire.Message{}, f.Err) }
