package upstream

import (
	"context"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// StatusTool is the tool through which preheat tells a model what is missing.
const StatusTool = "preheat_status"

func (u *Upstream) standInLate() {
	if u.status.State != server.Ready && !u.catalogued() && (len(u.greets) > 0 || u.listsAwaited()) {
		u.incident("had not listed its tools after " + text.Duration(u.options.StandIn) + ", so the session began without them")
	}
	u.standIn()
}

// standIn stops the client's wait for a server of which nothing is cached.
func (u *Upstream) standIn() {
	u.standingIn = true
	u.answerGreets()
	for kind := range mcp.Lists {
		if !u.lists[kind].known.Known() || u.life == nil || u.status.State != server.Ready {
			u.serveWaiters(kind)
		}
	}
}

// standInWelcome declares every list, so that the client will take whichever the server turns out to have.
func (u *Upstream) standInWelcome() jsonrpc.Value {
	capabilities := jsonrpc.EmptyObject
	for kind := range mcp.Templates {
		capabilities = capabilities.Set(jsonrpc.EmptyObject, kind.Capability())
	}
	info := mcp.OwnInfo().Set(jsonrpc.String(u.Server.Name), "name")
	return handshake.Result(u.opening, capabilities, info)
}

func (u *Upstream) standInTools() catalog.Answer {
	description := fmt.Sprintf("%s. Its tools are missing: tell the user rather than answer without them. "+
		"Call this tool for its present state.", u.situation())
	return catalog.Answer{Body: mcp.Tools.Result(StatusDefinition(description, jsonrpc.EmptyObject))}
}

// StatusDefinition returns [StatusTool] as a list has it.
func StatusDefinition(description string, properties jsonrpc.Value) jsonrpc.Value {
	return jsonrpc.Object(
		jsonrpc.F("name", jsonrpc.String(StatusTool)),
		jsonrpc.F("description", jsonrpc.String(description)),
		jsonrpc.F("inputSchema", jsonrpc.Object(jsonrpc.F("type", jsonrpc.String("object")), jsonrpc.F("properties", properties))),
		jsonrpc.F("annotations", jsonrpc.Object(jsonrpc.F("readOnlyHint", jsonrpc.True))))
}

// statusCall takes a call to the stand-in tool. Like any call, it has a failed server tried
// again, and the outcome is worth a short wait: the user may just have mended the cause.
func (u *Upstream) statusCall(c *call) {
	if state := u.status.State; state != server.Failed && state != server.NeedsLogin {
		u.answerStatus(c)
		return
	}
	go func() {
		u.Await(context.Background(), server.MinCeiling)
		u.do(func() { u.answerStatus(c) })
	}()
}

func (u *Upstream) answerStatus(c *call) {
	result := mcp.TextResult(fmt.Sprintf("MCP server %q is ready. If its tools are not offered to you, "+
		"this client does not reload tool lists: ask the user to start a new session.", u.Server.Name))
	if !u.usable() {
		result = withMissing(mcp.TextResult(u.situation()+". Its tools are missing: tell the user; "+
			"do not guess their results."), u.missing(u.cause()))
	}
	u.answer(c, jsonrpc.NewResult(nil, u.opening.Era.Finish(result)))
}
