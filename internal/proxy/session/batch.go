package session

import (
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// batches gathers the replies to each array of requests into one array.
type batches struct {
	sink      jsonrpc.Sink
	gathering atomic.Bool // it lets the replies of a client that sends no batches skip the lock

	mu      sync.Mutex
	awaited jsonrpc.Pending[*batch]
}

// A batch is the replies to one array of requests.
type batch struct {
	replies []jsonrpc.Value
	missing int
}

// open begins a batch. One that holds no request is answered at once, if at all.
func (bs *batches) open(messages []jsonrpc.Message, bad []jsonrpc.BadLine) {
	b := &batch{}
	for _, line := range bad {
		b.replies = append(b.replies, reject(line).Bytes())
	}
	bs.mu.Lock()
	defer bs.mu.Unlock()
	for _, m := range messages {
		// An id that is open already can be awaited only once. Its second reply goes out alone.
		_, inUse := bs.awaited.Get(m.ID)
		if m.Kind == jsonrpc.Request && !inUse {
			bs.awaited.Put(m.ID, b)
			b.missing++
		}
	}
	bs.sendIfComplete(b)
}

// gather keeps a reply that belongs to a batch, and reports whether it did.
func (bs *batches) gather(reply jsonrpc.Message) bool { return bs.settle(reply.ID, &reply) }

// forgo stops waiting for a reply, and reports whether a batch did wait for it.
func (bs *batches) forgo(id jsonrpc.Value) bool { return bs.settle(id, nil) }

func (bs *batches) settle(id jsonrpc.Value, reply *jsonrpc.Message) bool {
	if !bs.gathering.Load() {
		return false
	}
	bs.mu.Lock()
	defer bs.mu.Unlock()
	b, found := bs.awaited.Take(id)
	if !found {
		return false
	}
	if reply != nil {
		b.replies = append(b.replies, reply.Bytes())
	}
	b.missing--
	bs.sendIfComplete(b)
	return true
}

func (bs *batches) sendIfComplete(b *batch) {
	bs.gathering.Store(bs.awaited.Len() > 0)
	if b.missing == 0 && len(b.replies) > 0 {
		bs.sink.Send(jsonrpc.Message{Kind: jsonrpc.Batch, Body: jsonrpc.Array(b.replies...)})
	}
}
