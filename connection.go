package preheat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
)

// A connection is one session with its servers, and the client's way to it. Real pipes give the
// client the buffering that it would have with a server's stdio.
type connection struct {
	session *session.Session
	end     func() // it closes the pipes and the session, once
	dialled bool

	out               *jsonrpc.Writer
	requests, replies pipe
}

type pipe struct{ r, w *os.File }

func newPipe() (pipe, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return pipe{}, fmt.Errorf("preheat: %w", err)
	}
	return pipe{r, w}, nil
}

// close drops what has not been read, so its errors say nothing of use.
func (p pipe) close() {
	_ = p.r.Close()
	_ = p.w.Close()
}

// newConnection expects the gateway's lock to be held.
func (g *Gateway) newConnection(watch func(Status)) (*connection, error) {
	requests, err := newPipe()
	if err != nil {
		return nil, err
	}
	replies, err := newPipe()
	if err != nil {
		requests.close()
		return nil, err
	}
	c := &connection{requests: requests, replies: replies, out: jsonrpc.NewWriter(replies.w)}
	options := g.options
	options.Watch = watch
	c.session = g.host.Gateway(g.servers, options, c.out)
	c.end = sync.OnceFunc(func() {
		requests.close()
		replies.close()
		c.session.Close()
		g.forget(c)
	})
	g.connections[c] = true
	return c, nil
}

func (g *Gateway) forget(c *connection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.connections, c)
	if g.main == c {
		g.main = nil
	}
}

func (c *connection) serve() {
	_ = c.session.Serve(context.Background(), c.requests.r, c.out) // Only a shim's can fail.
}

// Read ends with [io.EOF] once the connection is closed, as the output of a server that has ended does.
func (c *connection) Read(p []byte) (int, error) {
	n, err := c.replies.r.Read(p)
	if errors.Is(err, os.ErrClosed) {
		err = io.EOF
	}
	return n, err
}

func (c *connection) Write(p []byte) (int, error) { return c.requests.w.Write(p) }

func (c *connection) Close() error {
	c.end()
	return nil
}
