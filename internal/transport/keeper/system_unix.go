//go:build unix

package keeper

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// keepPrivate makes sure that only this user can reach into dir.
func keepPrivate(dir string) error {
	var info unix.Stat_t
	if err := unix.Stat(dir, &info); err != nil {
		return &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	if int(info.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	if info.Mode&0o077 != 0 {
		return os.Chmod(dir, 0o700)
	}
	return nil
}
