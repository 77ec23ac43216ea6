package upstream

import (
	"context"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/catalog"
	"github.com/preheat-mcp/preheat/internal/health"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/version"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// StatusTool is the tool through which preheat tells a model what is missing.
const StatusTool = "preheat_status"

func (u *Upstream) standInLate() {
	if u.status.State != health.Ready && !u.catalogued() && (len(u.greets) > 0 || u.listsAwaited()) {
		u.incident("had not listed its tools after " + text.Duration(u.options.StandIn) + ", so the session began without them")
	}
	u.standIn()
}

// standIn stops the client's wait for a server of which nothing is cached.
func (u *Upstream) standIn() {
	u.standingIn = true
	u.answerGreets()
	for kind := range protocol.Lists {
		if !u.lists[kind].known.Known() || u.life == nil || u.status.State != health.Ready {
			u.serveWaiters(kind)
		}
	}
}

// standInWelcome declares every list, so that the client will take whichever the server turns out to have.
func (u *Upstream) standInWelcome() wire.Value {
	capabilities := wire.EmptyObject
	for kind := range protocol.Templates {
		capabilities = capabilities.Set(wire.EmptyObject, kind.Capability())
	}
	info := version.Info().Set(wire.String(u.Server.Name), "name")
	return protocol.Welcome(u.opening, capabilities, info)
}

func (u *Upstream) standInTools() catalog.Answer {
	description := fmt.Sprintf("%s. Its tools are missing: tell the user rather than answer without them. "+
		"Call this tool for its present state.", u.situation())
	return catalog.Answer{Body: protocol.Tools.Result(StatusDefinition(description, wire.EmptyObject))}
}

// StatusDefinition returns [StatusTool] as a list has it.
func StatusDefinition(description string, properties wire.Value) wire.Value {
	return wire.Object(
		wire.F("name", wire.String(StatusTool)),
		wire.F("description", wire.String(description)),
		wire.F("inputSchema", wire.Object(wire.F("type", wire.String("object")), wire.F("properties", properties))),
		wire.F("annotations", wire.Object(wire.F("readOnlyHint", wire.True))))
}

// statusCall takes a call to the stand-in tool. Like any call, it has a failed server tried
// again, and the outcome is worth a short wait: the user may just have mended the cause.
func (u *Upstream) statusCall(c *call) {
	if state := u.status.State; state != health.Failed && state != health.NeedsLogin {
		u.answerStatus(c)
		return
	}
	go func() {
		u.Await(context.Background(), health.MinCeiling)
		u.do(func() { u.answerStatus(c) })
	}()
}

func (u *Upstream) answerStatus(c *call) {
	result := protocol.TextResult(fmt.Sprintf("MCP server %q is ready. If its tools are not offered to you, "+
		"this client does not reload tool lists: ask the user to start a new session.", u.Server.Name))
	if !u.usable() {
		result = withMissing(protocol.TextResult(u.situation()+". Its tools are missing: tell the user; "+
			"do not guess their results."), u.missing(u.cause()))
	}
	u.answer(c, wire.NewResult(nil, u.opening.Era.Finish(result)))
}
