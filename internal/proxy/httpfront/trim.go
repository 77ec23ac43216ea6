package httpfront

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// trimAfter is how long the process must have had nothing to do.
	trimAfter = 250 * time.Millisecond
	// worthTrimming is how much it must have allocated since the last time.
	worthTrimming = 1 << 20
)

// A trimmer gives garbage back to the system when a burst of requests has ended.
// Left alone, Go keeps up to twice the live heap for minutes. The zero trimmer is ready for use, and
// an idle one never wakes.
type trimmer struct {
	busy  atomic.Bool // there has been a request since the timer was last set
	armed atomic.Bool

	mu        sync.Mutex
	allocated uint64 // as of the last trim
}

// noteRequest is called for each request, so it takes no lock.
func (t *trimmer) noteRequest() {
	if !t.busy.Load() {
		t.busy.Store(true)
	}
	if t.armed.Load() {
		return
	}
	wasArmed := t.armed.Swap(true)
	if !wasArmed {
		t.lookLater()
	}
}

func (t *trimmer) lookLater() {
	t.busy.Store(false)
	time.AfterFunc(trimAfter, t.look)
}

func (t *trimmer) look() {
	if t.busy.Load() {
		t.lookLater()
		return
	}
	t.armed.Store(false)
	t.mu.Lock()
	defer t.mu.Unlock()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	if memory.TotalAlloc-t.allocated >= worthTrimming {
		t.allocated = memory.TotalAlloc
		runtime.GC() // It takes two collections to empty a sync.Pool, and each shrinks a stack by half at most.
		debug.FreeOSMemory()
	}
}
