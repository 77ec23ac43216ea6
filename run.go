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

// A run is one session with its servers, and the connection to it. Real pipes give a client
// the buffering that it would have with a server's stdio.
type run struct {
	session *session.Session
	end     func()
	dialled bool

	out               *jsonrpc.Writer
	requests, replies pipe
}

type pipe struct{ r, w *os.File }

func (p pipe) close() { _, _ = p.r.Close(), p.w.Close() }

func (g *Gateway) newRun(watch func(Status)) (_ *run, err error) {
	r := &run{}
	if r.requests.r, r.requests.w, err = os.Pipe(); err == nil {
		r.replies.r, r.replies.w, err = os.Pipe()
	}
	if err != nil {
		r.requests.close()
		return nil, fmt.Errorf("preheat: %w", err)
	}
	options := g.options
	options.Watch, r.out = watch, jsonrpc.NewWriter(r.replies.w)
	r.session = g.host.Gateway(g.servers, options, r.out)
	r.end = sync.OnceFunc(func() {
		r.requests.close()
		r.replies.close()
		r.session.Close()
		g.mu.Lock()
		defer g.mu.Unlock()
		if delete(g.runs, r); g.main == r {
			g.main = nil
		}
	})
	g.runs[r] = true
	return r, nil
}

func (r *run) serve() {
	_ = r.session.Serve(context.Background(), r.requests.r, r.out) // only a shim's can fail
}

func (r *run) Read(p []byte) (int, error) {
	n, err := r.replies.r.Read(p)
	if errors.Is(err, os.ErrClosed) {
		err = io.EOF // as from a server that has ended
	}
	return n, err
}

func (r *run) Write(p []byte) (int, error) { return r.requests.w.Write(p) }

func (r *run) Close() error {
	r.end()
	return nil
}
