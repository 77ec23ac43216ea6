package state_test

import (
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

func TestLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.lock")
	synctest.Test(t, func(t *testing.T) {
		if state.IsLocked(path) {
			t.Error("a lock that was never taken is held")
		}
		unlock, err := state.TryLock(path)
		if err != nil || !state.IsLocked(path) {
			t.Fatalf("TryLock = %v, and IsLocked = %v", err, state.IsLocked(path))
		}
		if _, err := state.TryLock(path); !errors.Is(err, state.ErrLocked) {
			t.Errorf("a second TryLock = %v, want ErrLocked", err)
		}
		began := time.Now()
		state.LockIfPossible(path, time.Second)()
		if waited := time.Since(began); waited != time.Second || !state.IsLocked(path) {
			t.Errorf("LockIfPossible waited %v, want 1s and the holder left alone", waited)
		}
		time.AfterFunc(time.Second, unlock)
		unlockAgain, err := state.Lock(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		unlockAgain()
	})
}
