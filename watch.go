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
		for c := g.changes.present(); ; c = c.next {
			select {
			case <-c.known:
			case <-ctx.Done():
				return
			}
			isLast := c.next == nil
			if isLast || !yield(c.status) {
				return
			}
		}
	}
}

// A feed is a list that grows at its tail. Each watcher holds its own place in it, so the
// garbage collector frees the changes that all have seen.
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

// nextChange returns the change that has yet to happen.
func (f *feed) nextChange() *change {
	if f.tail == nil {
		f.tail = &change{known: make(chan struct{})}
	}
	return f.tail
}

// present returns a list of the latest statuses that goes on with all later changes.
func (f *feed) present() *change {
	f.mu.Lock()
	defer f.mu.Unlock()
	head := f.nextChange()
	known := make(chan struct{})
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
		i = len(f.latest)
		f.latest = append(f.latest, Status{})
	}
	before := f.latest[i].State
	f.latest[i] = status
	if before == status.State || f.closed {
		return
	}
	last := f.nextChange()
	f.tail = nil
	last.status = status
	last.next = f.nextChange()
	close(last.known)
}

func (f *feed) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed {
		f.closed = true
		close(f.nextChange().known)
	}
}
