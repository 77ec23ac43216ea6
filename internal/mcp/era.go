package mcp

import "github.com/preheat-mcp/preheat/internal/jsonrpc"

// An Era is a family of protocol versions.
type Era uint8

// The eras. The zero Era belongs to a client that skipped the handshake.
const (
	Legacy Era = iota + 1 // opens with initialize
	Modern                // every request stands alone
)

// Finish marks a result that preheat made as complete, as the modern era demands.
func (e Era) Finish(result jsonrpc.Value) jsonrpc.Value {
	if e != Modern {
		return result
	}
	return result.Set(jsonrpc.String("complete"), "resultType")
}

// Unconfirmed marks a cacheable result as stale at once, in the era that has such hints.
func (e Era) Unconfirmed(result jsonrpc.Value) jsonrpc.Value {
	if e != Modern {
		return result
	}
	result = e.Finish(result).Set(jsonrpc.Int(0), "ttlMs")
	if result.Get("cacheScope") == nil {
		result = AsPrivate(result)
	}
	return result
}

// IsPrivate reports whether a result is marked as holding only for the credentials that asked for it.
func IsPrivate(result jsonrpc.Value) bool { return result.Get("cacheScope").Is("private") }

// AsPrivate returns a result with that mark.
func AsPrivate(result jsonrpc.Value) jsonrpc.Value {
	return result.Set(jsonrpc.String("private"), "cacheScope")
}
