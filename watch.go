package preheat

import (
	"context"
	"iter"
	"slices"
	"sync"
)

// Watch yields the status of each server that has started, and then each change of state,
// until ctx ends or the gateway is closed. A slow reader holds nothing up.
func (g *Gateway) Watch(ctx context.Context) iter.Seq[Status] {
	return func(yield func(Status) bool) {
		for next := g.changes.present(); next != nil; next = next.next {
			select {
			case <-next.known:
			case <-ctx.Done():
				return
			}
			if next.next == nil || !yield(next.status) {
				return
			}
		}
	}
}

// A feed is a list that grows at its tail. Each watcher holds its own place, so what all
// have seen is garbage.
type feed struct {
	mu     sync.Mutex
	latest []Status
	tail   *change
	closed bool
}

// A change is filled in before known is closed. The last one stays empty.
type change struct {
	known  chan struct{}
	status Status
	next   *change
}

func (f *feed) end() *change {
	if f.tail == nil {
		f.tail = &change{known: make(chan struct{})}
	}
	return f.tail
}

// present returns a list of the latest statuses that goes on with all later changes.
func (f *feed) present() *change {
	f.mu.Lock()
	defer f.mu.Unlock()
	head, known := f.end(), make(chan struct{})
	close(known)
	for _, status := range slices.Backward(f.latest) {
		head = &change{known, status, head}
	}
	return head
}

func (f *feed) add(status Status) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.latest, func(s Status) bool { return s.Server == status.Server })
	if i < 0 {
		i, f.latest = len(f.latest), append(f.latest, Status{})
	}
	before := f.latest[i].State
	if f.latest[i] = status; before == status.State || f.closed {
		return
	}
	last := f.end()
	f.tail = nil
	last.status, last.next = status, f.end()
	close(last.known)
}

func (f *feed) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed {
		f.closed = true
		close(f.end().known)
	}
}
