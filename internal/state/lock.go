package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// ErrLocked means that another process holds a lock.
var ErrLocked = errors.New("another process holds it")

// lockPoll is the pause between tries for a lock. A blocking call could not be given up.
const lockPoll = 2 * time.Millisecond

// TryLock takes the lock at path, or fails with [ErrLocked]. The system releases a lock whose holder dies.
func TryLock(path string) (unlock func(), err error) {
	lock := flock.New(path)
	held, err := lock.TryLock()
	if err == nil && !held {
		err = ErrLocked
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = lock.Close() }, nil // closing can only fail for a lock that is gone already
}

// Lock waits for the lock at path, and fails with [ErrLocked] if ctx ends first.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	for {
		unlock, err = TryLock(path)
		if !errors.Is(err, ErrLocked) {
			return unlock, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(lockPoll):
		}
	}
}

// LockIfPossible waits at most limit for the lock at path, and then lets the caller go on without it.
// It is for changes that are whole even so, and that a suspended holder must not stall.
func LockIfPossible(path string, limit time.Duration) (unlock func()) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	unlock, err := Lock(ctx, path)
	if err != nil {
		return func() {}
	}
	return unlock
}

// IsLocked reports whether a living process holds the lock at path. It creates nothing.
func IsLocked(path string) bool {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && err == nil
}
