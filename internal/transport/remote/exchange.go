package remote

import (
	"context"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// An exchange is one message on its way to the server.
type exchange struct {
	jsonrpc.Message
	row     *mcp.Method
	version string // that a modern request names
	modern  bool
	ctx     context.Context
	cancel  context.CancelFunc

	// The link's mutex guards these two.
	queued   bool // it has yet to be posted
	accepted bool // the server has promised its reply on the standing stream

	mayHaveRun atomic.Bool
	written    latch // the next message may follow
	received   latch // the server has shown that it has the message
	settled    latch // nobody waits for a reply any more
}

func newExchange(ctx context.Context, m jsonrpc.Message) *exchange {
	x := &exchange{Message: m, row: mcp.Lookup(m.Method), version: versionOf(m), written: newLatch(), received: newLatch(), settled: newLatch()}
	x.modern = x.version != ""
	x.ctx, x.cancel = context.WithCancel(ctx)
	return x
}

// A latch opens once, for good, and anyone may open it.
type latch struct {
	ctx  context.Context
	done <-chan struct{}
	open context.CancelFunc
}

func newLatch() latch {
	ctx, cancel := context.WithCancel(context.Background())
	return latch{ctx, ctx.Done(), cancel}
}

func (l latch) isOpen() bool { return l.ctx.Err() != nil }

// after runs f once the latch is open, unless stop is called first.
func (l latch) after(f func()) (stop func() bool) { return context.AfterFunc(l.ctx, f) }
