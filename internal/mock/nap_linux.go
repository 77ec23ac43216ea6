package mock

import (
	"syscall"
	"time"
)

// nap sleeps in the kernel, since the runtime waits in epoll, which counts in milliseconds.
func nap(d time.Duration) {
	span := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&span, nil) // after a signal the caller naps again
}
