package jsonrpc

// A Failure is the end of one request, without a reply.
type Failure struct {
	ID  Value
	Err error
	// Unsent is the request itself, owning its bytes, if it provably did not run.
	Unsent *Message
}
