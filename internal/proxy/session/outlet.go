package session

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// An outlet is the way to the client. It gathers the replies to a batch into one array.
type outlet struct {
	sink jsonrpc.Sink
	told atomic.Bool // the session itself has sent something that is not flushed

	flushes   atomic.Int32 // how many are asked for; the one that makes it 1 starts a goroutine
	borrowed  atomic.Bool  // the goroutine that reads the client is about to flush
	gathering atomic.Bool
	mu        sync.Mutex
	batches   []*batch
}

// A batch is the replies to one array of requests.
type batch struct {
	awaited []string // ids, as keys
	replies []jsonrpc.Value
}

func (o *outlet) Send(m jsonrpc.Message) {
	if !o.gathering.Load() || !m.IsReply() || !o.settle(m.ID, m.Bytes) {
		o.sink.Send(m)
	}
}

// tell sends something that the session says itself, for its next Flush to push out.
func (o *outlet) tell(m jsonrpc.Message) {
	o.Send(m)
	o.told.Store(true)
}

func (o *outlet) Flush() { o.sink.Flush() }

// FlushSoon flushes on another goroutine. A client that finishes a write before it reads
// would otherwise wait for us while we wait for it.
func (o *outlet) FlushSoon() {
	if o.borrowed.Load() || o.flushes.Add(1) > 1 {
		return
	}
	go func() {
		for asked := int32(1); asked > 0; asked = o.flushes.Add(-asked) {
			o.sink.Flush()
		}
	}()
}

// forget stops a batch's wait for a request that was cancelled.
func (o *outlet) forget(id jsonrpc.Value) {
	if o.gathering.Load() && o.settle(id, nil) {
		o.told.Store(true)
	}
}

// settle reports whether id belongs to a batch, and sends the batch if that completes it.
func (o *outlet) settle(id jsonrpc.Value, reply func() []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := id.Key()
	for i, b := range o.batches {
		j := slices.Index(b.awaited, key)
		if j < 0 {
			continue
		}
		if b.awaited = slices.Delete(b.awaited, j, j+1); reply != nil {
			b.replies = append(b.replies, reply())
		}
		if len(b.awaited) == 0 {
			o.batches = slices.Delete(o.batches, i, i+1)
			o.gathering.Store(len(o.batches) > 0)
			b.sendTo(o.sink)
		}
		return true
	}
	return false
}

func (b *batch) sendTo(sink jsonrpc.Sink) {
	if len(b.replies) > 0 {
		sink.Send(jsonrpc.Message{Kind: jsonrpc.Batch, Body: jsonrpc.Array(b.replies...)})
	}
}

func (o *outlet) gather(b *batch) {
	if len(b.awaited) == 0 {
		b.sendTo(o.sink)
		o.told.Store(true)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.batches = append(o.batches, b)
	o.gathering.Store(true)
}

// batch splits an array of messages, since only one protocol version has servers that take them.
func (s *Session) batch(array jsonrpc.Message) {
	var (
		b     batch
		parts []jsonrpc.Message
	)
	for item := range array.Body.Items() {
		m, err := jsonrpc.Parse(item)
		if err != nil || m.Kind == jsonrpc.Batch {
			b.replies = append(b.replies, Reject(jsonrpc.BadLine{Line: item, Err: jsonrpc.ErrEnvelope}).Bytes())
			continue
		}
		if parts = append(parts, m); m.Kind == jsonrpc.Request {
			b.awaited = append(b.awaited, m.ID.Key())
		}
	}
	s.out.gather(&b)
	for _, m := range parts {
		s.Send(m)
	}
}
