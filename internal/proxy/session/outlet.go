package session

import (
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// maxSpooled is how much output is kept for a slow reader after its input has ended.
const maxSpooled = 256 << 20

// An outlet is the way to the client. It decides which goroutine waits for the client to read.
type outlet struct {
	sink    jsonrpc.Sink
	batches batches

	ownUnflushed atomic.Bool                    // the session has sent a message of its own that is not flushed
	flushesDue   atomic.Int32                   // whoever raises it to 1 starts the goroutine that flushes
	spool        atomic.Pointer[jsonrpc.Writer] // the sink, once the client's input has ended
}

func newOutlet(sink jsonrpc.Sink) *outlet {
	o := &outlet{sink: sink}
	o.batches.sink = sink
	o.batches.awaited.Exact = true
	return o
}

// Send queues a message whose sender will flush.
func (o *outlet) Send(m jsonrpc.Message) {
	if m.IsReply() {
		gathered := o.batches.gather(m)
		if gathered {
			return
		}
	}
	o.sink.Send(m)
}

// sendOwn queues a message that the session made itself, for its next Flush to push out.
func (o *outlet) sendOwn(m jsonrpc.Message) {
	o.Send(m)
	o.ownUnflushed.Store(true)
}

// expectBatch has the replies to these messages, and to the items that were no messages, go out as one array.
func (o *outlet) expectBatch(messages []jsonrpc.Message, bad []jsonrpc.BadLine) {
	o.batches.open(messages, bad)
	o.ownUnflushed.Store(true)
}

// cancelled stops a batch's wait for a request that will get no reply.
func (o *outlet) cancelled(id jsonrpc.Value) {
	awaited := o.batches.forgo(id)
	if awaited {
		o.ownUnflushed.Store(true)
	}
}

// Flush waits for the client to read, which slows a fast server down as a pipe would. Once the
// client's input has ended it does not, because the servers then have only seconds to finish.
func (o *outlet) Flush() {
	if spool := o.spool.Load(); spool != nil && spool.Backlog() < maxSpooled {
		o.FlushSoon()
		return
	}
	o.sink.Flush()
}

// FlushSoon flushes on another goroutine. The goroutine that reads the client must never wait for
// it: a client that finishes a write before it reads would wait for preheat while preheat waits for it.
func (o *outlet) FlushSoon() {
	due := o.flushesDue.Add(1)
	if due > 1 {
		return
	}
	go func() {
		for due > 0 {
			o.sink.Flush()
			due = o.flushesDue.Add(-due)
		}
	}()
}

// flushOwn pushes out what sendOwn left, without waiting.
func (o *outlet) flushOwn() {
	unflushed := o.ownUnflushed.Swap(false)
	if unflushed {
		o.FlushSoon()
	}
}
