package inspect

import (
	"context"
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A conn matches replies to requests over one life of a link. It is that link's receiver.
type conn struct {
	link transport.Link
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
	reply   jsonrpc.Message
	err     error
}

func (r *request) peek() (jsonrpc.Message, bool) {
	select {
	case <-r.settled:
		return r.reply, r.err == nil
	default:
		return jsonrpc.Message{}, false
	}
}

func newConn(l transport.Link) *conn {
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

func (c *conn) push(m jsonrpc.Message) {
	c.link.Send(m)
	c.link.Flush()
}

func (c *conn) start(method string, params jsonrpc.Value) *request {
	c.mu.Lock()
	c.lastID++
	r := &request{id: c.lastID, settled: make(chan struct{})}
	c.open[r.id] = r
	c.mu.Unlock()
	c.push(jsonrpc.NewRequest(jsonrpc.Int(r.id), method, params))
	return r
}

func (c *conn) await(ctx context.Context, r *request) (jsonrpc.Message, error) {
	select {
	case <-r.settled:
	case <-c.done:
		c.settle(jsonrpc.Int(r.id), jsonrpc.Message{}, c.err)
	case <-ctx.Done():
		return jsonrpc.Message{}, context.Cause(ctx)
	}
	<-r.settled
	return r.reply, r.err
}

// exchange sends a request and waits for its reply. One that is given up is cancelled.
func (c *conn) exchange(ctx context.Context, method string, params jsonrpc.Value) (jsonrpc.Message, error) {
	r := c.start(method, params)
	reply, err := c.await(ctx, r)
	if id := jsonrpc.Int(r.id); err != nil && c.settle(id, jsonrpc.Message{}, err) && method != mcp.Initialize {
		c.push(mcp.Cancel(id, "no longer waited for"))
	}
	return reply, err
}

// settle reports whether the request was still open.
func (c *conn) settle(id jsonrpc.Value, reply jsonrpc.Message, err error) bool {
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

func (c *conn) Send(m jsonrpc.Message) {
	switch {
	case m.IsReply():
		c.settle(m.ID, m.Clone(), nil)
	case m.Kind != jsonrpc.Request:
	case m.Method == mcp.Ping:
		c.push(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	case m.Method == mcp.ListRoots:
		c.push(jsonrpc.NewResult(m.ID, jsonrpc.Object(jsonrpc.F("roots", jsonrpc.Array()))))
	default:
		c.push(mcp.NoSuchMethod(m.ID))
	}
}

func (c *conn) Flush() {}

func (c *conn) Failed(f jsonrpc.Failure) { c.settle(f.ID, jsonrpc.Message{}, f.Err) }
