package inspect

import (
	"context"
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A conn is the client's end of one link. It matches replies to requests, and answers the server's own requests.
type conn struct {
	link transport.Link
	done chan struct{} // closed when the link has ended
	err  error         // why it ended; read only after done is closed

	mu      sync.Mutex
	pending jsonrpc.Pending[replyHandler]
}

// A replyHandler is called once, with a request's reply or with the reason why none can come. It must not block.
type replyHandler func(reply jsonrpc.Message, err error)

func newConn(link transport.Link) *conn {
	c := &conn{link: link, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.err = link.Receive(receiver{c})
	}()
	return c
}

func (c *conn) sendToServer(m jsonrpc.Message) {
	c.link.Send(m)
	c.link.Flush()
}

// request sends a request, and returns its id. If the link ends first, handle is not called.
func (c *conn) request(method string, params jsonrpc.Value, handle replyHandler) jsonrpc.Value {
	c.mu.Lock()
	id := c.pending.Add(handle)
	c.mu.Unlock()
	c.sendToServer(jsonrpc.NewRequest(id, method, params))
	return id
}

// call sends a request and waits for its reply. If ctx ends first, the request is cancelled.
func (c *conn) call(ctx context.Context, method string, params jsonrpc.Value) (jsonrpc.Message, error) {
	var reply jsonrpc.Message
	var failure error
	settled := make(chan struct{})
	id := c.request(method, params, func(m jsonrpc.Message, err error) {
		reply = m
		failure = err
		close(settled)
	})
	select {
	case <-settled:
	case <-c.done:
		c.settle(id, jsonrpc.Message{}, c.err)
	case <-ctx.Done():
		wasWaiting := c.settle(id, jsonrpc.Message{}, context.Cause(ctx))
		if wasWaiting {
			c.sendToServer(mcp.Cancel(id, "no longer waited for"))
		}
	}
	<-settled
	return reply, failure
}

// settle hands a request its outcome, and reports whether it was still waiting for one.
func (c *conn) settle(id jsonrpc.Value, reply jsonrpc.Message, err error) bool {
	c.mu.Lock()
	handle, waiting := c.pending.Take(id)
	c.mu.Unlock()
	if waiting {
		handle(reply, err)
	}
	return waiting
}

// close ends the link, and returns once the server is gone.
func (c *conn) close() {
	c.link.Close()
	<-c.done
}

// A receiver takes what the server sends over a conn.
type receiver struct{ *conn }

func (r receiver) Send(m jsonrpc.Message) {
	switch {
	case m.IsReply():
		r.settle(m.ID, m.Clone(), nil)
	case m.Kind == jsonrpc.Request:
		r.sendToServer(answer(m))
	}
}

func (receiver) Flush() {}

func (r receiver) Failed(f jsonrpc.Failure) { r.settle(f.ID, jsonrpc.Message{}, f.Err) }

// answer replies to a server's request as a client with no roots and no other capability does.
func answer(request jsonrpc.Message) jsonrpc.Message {
	switch request.Method {
	case mcp.Ping:
		return jsonrpc.NewResult(request.ID, jsonrpc.EmptyObject)
	case mcp.ListRoots:
		return jsonrpc.NewResult(request.ID, jsonrpc.Object(jsonrpc.F("roots", jsonrpc.Array())))
	}
	return mcp.NoSuchMethod(request.ID)
}
