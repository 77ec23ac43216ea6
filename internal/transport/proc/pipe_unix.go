//go:build unix

package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

func newPipe(weWrite bool) (ours, theirs *os.File, err error) {
	r, w, err := os.Pipe()
	if weWrite {
		return w, r, err
	}
	return r, w, err
}

// buffered returns how many bytes wait in a pipe.
func buffered(r *os.File) (n int) {
	_ = control(r, func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), fionread) })
	return n
}

// hasReader reports whether any process holds the other end of a pipe.
func hasReader(w *os.File) (held bool, err error) {
	err = control(w, func(fd uintptr) {
		polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
		_ = uninterrupted(func() error {
			_, err := unix.Poll(polled, 0)
			return err
		})
		held = polled[0].Revents&(unix.POLLERR|unix.POLLHUP) == 0
	})
	return held, err
}
