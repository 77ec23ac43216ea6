package jsonrpc

import "io"

// nonblocking returns nil: anonymous pipes on Windows can only be written by waiting.
func nonblocking(io.Writer) func([]byte) int { return nil }
