// Package bridge lets a client talk to a server of the other protocol era.
//
// Start with [ForLegacyClient] or [ForModernClient]. To its client a bridge is a server of the
// client's own era. It changes only what the other era would refuse or misread.
package bridge

import (
	"strconv"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// A Bridge translates for one instance of a server. It has no goroutines, locks or I/O: the caller
// serialises the calls, and what they cause is sent before they return. It keeps no bytes of
// a message that it was given.
//
// The client's requests must have integer ids. A bridge uses strings for its own.
type Bridge interface {
	FromClient(jsonrpc.Message)
	FromServer(jsonrpc.Message)
}

// peers are the two sides that either bridge sends to.
type peers struct {
	toServer, toClient func(jsonrpc.Message)

	lastID int
}

func (p *peers) newID() jsonrpc.Value {
	p.lastID++
	return jsonrpc.String("era-" + strconv.Itoa(p.lastID))
}

func (p *peers) refuse(id jsonrpc.Value, code int64, text string) {
	p.toClient(jsonrpc.NewError(id, code, text, nil))
}

// Members of a result that asks the client for input, and of the retry.
const (
	inputRequired  = "input_required"
	inputRequests  = "inputRequests"
	inputResponses = "inputResponses"
	requestState   = "requestState"
)

// withoutTasks hides tasks from either side's capabilities: each era has its own, and they do not map.
func withoutTasks(capabilities jsonrpc.Value) jsonrpc.Value {
	if !capabilities.IsObject() {
		return jsonrpc.EmptyObject
	}
	return capabilities.Set(nil, "tasks").Set(nil, "extensions", "io.modelcontextprotocol/tasks").Clone()
}

// handshakeFor returns the client's handshake as a server of this era is to get it.
func handshakeFor(era mcp.Era, m jsonrpc.Message) handshake.Request {
	asked := handshake.RequestOf(m)
	capabilities := withoutTasks(asked.Capabilities())
	info := asked.ClientInfo()
	if era == mcp.Modern {
		return handshake.NewRequest(mcp.LatestModern, capabilities, info)
	}
	// A modern client takes no requests, and need not say who it is.
	for _, method := range [...]string{mcp.ListRoots, mcp.Sample, mcp.Elicit} {
		capabilities = capabilities.Set(nil, mcp.Lookup(method).Capability)
	}
	if !info.IsObject() {
		info = mcp.OwnInfo()
	}
	return handshake.NewRequest(mcp.LatestLegacy, capabilities, info)
}

// withoutMeta removes keys from the _meta of params, and _meta itself if that empties it.
func withoutMeta(params jsonrpc.Value, keys ...string) jsonrpc.Value {
	meta := params.Get(mcp.Meta)
	for _, key := range keys {
		meta = meta.Set(nil, key)
	}
	if meta.Equal(jsonrpc.EmptyObject) {
		meta = nil
	}
	return params.Set(meta, mcp.Meta)
}
