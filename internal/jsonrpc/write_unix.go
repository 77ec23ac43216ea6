//go:build unix

package jsonrpc

import (
	"io"
	"syscall"
)

// nonblocking returns a write that takes what fits now. It is not safe for concurrent use.
func nonblocking(w io.Writer) func([]byte) int {
	conn, ok := w.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	var (
		pending []byte
		written int
	)
	// Errors are left for the ordinary write that follows to report.
	once := func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), pending)
		return true
	}
	return func(b []byte) int {
		pending = b
		written = 0
		_ = raw.Write(once)
		pending = nil
		return max(written, 0)
	}
}
