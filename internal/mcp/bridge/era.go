// Package bridge lets a client talk to a server of the other protocol era.
//
// Start with [ForLegacyClient] or [ForModernClient]. To its client a bridge is a server of the
// client's own era. It changes only what the other era would refuse or misread.
package bridge

import (
	"slices"
	"strconv"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Bridge translates for one life of a server. It has no goroutines, locks or I/O: the caller
// serialises the calls, and what they cause is sent before they return. It keeps no bytes of
// a message that it was given.
//
// The client's requests must have integer ids. A bridge uses strings for its own.
type Bridge interface {
	FromClient(jsonrpc.Message)
	FromServer(jsonrpc.Message)
}

// ends is what both bridges stand on.
type ends struct {
	toServer, toClient func(jsonrpc.Message)

	minted int
}

func (e *ends) newID() jsonrpc.Value {
	e.minted++
	return jsonrpc.String("era-" + strconv.Itoa(e.minted))
}

func (e *ends) refuse(id jsonrpc.Value, code int64, text string) {
	e.toClient(jsonrpc.NewError(id, code, text, nil))
}

// Members of a result that asks the client for input, and of the retry.
const (
	inputRequired  = "input_required"
	inputRequests  = "inputRequests"
	inputResponses = "inputResponses"
	requestState   = "requestState"
)

// mayAsk reports whether a modern server may answer this method by asking for input.
func mayAsk(method string) bool {
	return method == mcp.CallTool || method == mcp.GetPrompt || method == mcp.ReadResource
}

// withoutTasks hides tasks from either side's capabilities: each era has its own, and they do not map.
func withoutTasks(capabilities jsonrpc.Value) jsonrpc.Value {
	if !capabilities.IsObject() {
		return jsonrpc.EmptyObject
	}
	return capabilities.Set(nil, "tasks").Set(nil, "extensions", "io.modelcontextprotocol/tasks").Clone()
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

// severity ranks a log level from 1, for debug, upwards. It is 0 for anything else.
func severity(level jsonrpc.Value) int {
	return 1 + slices.IndexFunc(
		[]string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}, level.Is)
}
