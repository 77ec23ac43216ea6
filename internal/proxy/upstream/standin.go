package upstream

import (
	"context"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
)

// StatusTool is the tool through which preheat tells a model what is missing.
const StatusTool = "preheat_status"

// StatusDefinition returns [StatusTool] as a list has it.
func StatusDefinition(description string, properties jsonrpc.Value) jsonrpc.Value {
	return jsonrpc.Object(
		jsonrpc.F("name", jsonrpc.String(StatusTool)),
		jsonrpc.F("description", jsonrpc.String(description)),
		jsonrpc.F("inputSchema", jsonrpc.Object(jsonrpc.F("type", jsonrpc.String("object")), jsonrpc.F("properties", properties))),
		jsonrpc.F("annotations", jsonrpc.Object(jsonrpc.F("readOnlyHint", jsonrpc.True))))
}

// standInResult declares every list, so that the client will take whichever the server turns out to have.
func standInResult(request handshake.Request, name string) jsonrpc.Value {
	capabilities := jsonrpc.EmptyObject
	for _, kind := range mcp.AnnouncedLists {
		capabilities = capabilities.Set(jsonrpc.EmptyObject, kind.Capability())
	}
	return handshake.Result(request, capabilities, mcp.OwnInfo().Set(jsonrpc.String(name), "name"))
}

func standInTools(situation string) catalog.Answer {
	description := situation + ". Its tools are missing: tell the user rather than answer without them. Call this tool for its present state."
	return catalog.Answer{Body: mcp.Tools.Result(StatusDefinition(description, jsonrpc.EmptyObject))}
}

// statusCall takes a call to the stand-in tool. Like any call, it has a failed server tried
// again, and the outcome is worth a short wait: the user may just have mended the cause.
func (u *Upstream) statusCall(c *call) {
	if !u.health.needsUser() && u.health.state() != server.Restarting {
		u.answer(c, statusReply(u.health))
		return
	}
	go func() {
		u.Await(context.Background(), server.MinCeiling)
		u.do(func() { u.answer(c, statusReply(u.health)) })
	}()
}

func statusReply(h *health) jsonrpc.Message {
	result := mcp.TextResult(fmt.Sprintf("MCP server %q is ready. If its tools are not offered to you, "+
		"this client does not reload tool lists: ask the user to start a new session.", h.name))
	if !h.usable() {
		result = mcp.TextResult(h.situation() + ". Its tools are missing: tell the user; do not guess their results.")
		result = withMissing(result, h.missing(h.cause()))
	}
	return jsonrpc.NewResult(nil, h.terms.request.Era.Finish(result))
}
