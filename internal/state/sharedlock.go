package state

import (
	"fmt"
	"os"

	"github.com/gofrs/flock"
)

// TrySharedLock takes a lock on an existing file that any number of processes may hold together,
// and that keeps [TryLock] out.
func TrySharedLock(path string) (unlock func(), err error) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	held, err := lock.TryRLock()
	if err == nil && !held {
		err = ErrLocked
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = lock.Close() }, nil
}
