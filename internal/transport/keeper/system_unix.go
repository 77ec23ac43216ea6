//go:build unix

package keeper

import (
	"fmt"
	"os"
	"strconv"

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

// closeInherited closes what a client leaked to the shim, such as a pipe whose end it waits for.
// All that Go opens is marked close-on-exec, and nothing that survived an exec can be.
func closeInherited() {
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
