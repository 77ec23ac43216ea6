//go:build linux || darwin

package hook

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// peek returns the start of what can be read from a socket or a pipe, and leaves it there for the next reader.
// It returns nothing if no input comes within limit, or if the system cannot look into this kind of file.
func peek(file *os.File, limit time.Duration) []byte {
	fd := int(file.Fd())
	waiting := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	ready, err := unix.Poll(waiting, int(limit.Milliseconds()))
	for errors.Is(err, unix.EINTR) {
		ready, err = unix.Poll(waiting, int(limit.Milliseconds()))
	}
	if ready <= 0 {
		return nil
	}
	buffer := make([]byte, 16<<10)
	count, _, err := unix.Recvfrom(fd, buffer, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if errors.Is(err, unix.ENOTSOCK) {
		count = peekPipe(fd, buffer)
	}
	return buffer[:max(count, 0)]
}
