package jsonrpc

import (
	"sync"
	"sync/atomic"
)

// A block is the buffer that a large line was read into. A [Writer] borrows the line's body
// rather than copy it, and the last user hands the block on to the next large line.
type block struct {
	data  []byte
	users atomic.Int32
}

// blocks holds the idle ones. The garbage collector empties it, so a large message costs no memory for long.
var blocks sync.Pool

// newBlock returns a block with more room than size. It takes large steps, since pages that
// are never read into cost nothing.
func newBlock(size int) *block {
	b, _ := blocks.Get().(*block)
	if b == nil || len(b.data) <= size {
		b = &block{data: make([]byte, min(8*max(size, smallBuffer), MaxMessage+1))}
	}
	b.users.Store(1)
	return b
}

func (b *block) release() {
	if b == nil {
		return
	}
	users := b.users.Add(-1)
	if users == 0 {
		blocks.Put(b)
	}
}
