// Package turn lets the server that has been called boot first.
//
// A client starts all its servers at once, and they share the processors, so the one that the
// model waits for gets only its share. Lowering the others' priority will not do, since an ordinary
// user cannot raise it again. So they put off their boots for a moment instead.
//
// The called server holds a lock in the state folder, which works alike between a client's separate
// shims and inside a gateway, and which the system releases if its holder dies.
package turn

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// callWait is how long a boot waits for a call to come, to its own server or to another.
	callWait = 30 * time.Millisecond
	// maxWait is how long a boot waits in all.
	maxWait = 300 * time.Millisecond
	// poll is the time between looks at the lock.
	poll = 10 * time.Millisecond

	lockName = "boot.lock"
)

// A Turn is one server's place in the order of boots. It is safe for concurrent use.
// A nil Turn never waits, and makes no other server wait.
type Turn struct {
	lock  string
	claim atomic.Pointer[claim]
}

// A claim lasts while a called server boots.
type claim struct{ end context.CancelFunc }

// New returns a turn among all the servers that use a state folder.
func New(home state.Dir) *Turn { return &Turn{lock: home.Path(lockName)} }

// Wait puts off a boot that nobody has asked for, which was due at the given time, until no other
// server that has been called is booting. It returns at once when needed is closed.
func (t *Turn) Wait(due time.Time, needed <-chan struct{}) {
	if t == nil {
		return
	}
	timer := time.NewTimer(callWait - time.Since(due))
	defer timer.Stop()
	for {
		select {
		case <-needed:
			return
		case <-timer.C:
		}
		left := maxWait - time.Since(due)
		if left <= 0 || !state.IsLocked(t.lock) {
			return
		}
		timer.Reset(min(poll, left))
	}
}

// Claim has other boots wait, because a call waits for this server. It does not block.
// The claim ends with [Turn.Release], or when nobody would wait for it any longer.
func (t *Turn) Claim() {
	if t == nil || t.claim.Load() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxWait)
	if !t.claim.CompareAndSwap(nil, &claim{cancel}) {
		cancel()
		return
	}
	go func() {
		// If another called server has the lock, this one takes it over when that is done.
		unlock, err := state.Lock(ctx, t.lock)
		if err == nil {
			context.AfterFunc(ctx, unlock)
		}
	}()
}

// Release ends the claim, if there is one. It is cheap enough to follow every call.
func (t *Turn) Release() {
	if t == nil || t.claim.Load() == nil {
		return
	}
	if ended := t.claim.Swap(nil); ended != nil {
		ended.end()
	}
}
