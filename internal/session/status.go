package session

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/health"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/spec"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/upstream"
	"github.com/preheat-mcp/preheat/internal/wire"
)

const statusArguments = `{"wait":{"type":"array","items":{"type":"string"},"description":"Names of servers to wait for"},` +
	`"deadline_ms":{"type":"number","description":"How long to wait at most"}}`

// statusTool returns the gateway's own tool. Its description changes only when a server goes
// missing or comes back, so that an ordinary start leaves the client's prompt cache whole.
func (g *gateway) statusTool() wire.Value {
	description := "Tells which MCP servers behind this gateway are ready and why any is not, and can wait for some."
	if note := g.missingNote(); note != "" {
		description += " " + note
	}
	if collisions := g.tables[protocol.Tools].collisions; collisions != nil {
		description += " Name collisions: " + text.Clip(strings.Join(collisions, "; "), 1000) + "."
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.described, g.listed = g.missingLocked(), true
	return upstream.StatusDefinition(description, wire.Value(statusArguments))
}

func (g *gateway) missingNote() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	missing := g.missingLocked()
	if missing == "" {
		return ""
	}
	return fmt.Sprintf("Missing now: %s. Call %s for the cause, and tell the user rather than answer without them.",
		missing, upstream.StatusTool)
}

func (g *gateway) missingLocked() string {
	var missing []string
	for _, m := range g.members {
		if status := g.statuses[m]; isMissing(status) {
			state := string(status.State)
			if status.State == health.Ready {
				state = "no tool list"
			}
			missing = append(missing, fmt.Sprintf("%s (%s)", m.name, state))
		}
	}
	return strings.Join(missing, ", ")
}

// isMissing leaves out a server whose tools are listed and will soon work, as in a start or a restart.
func isMissing(s health.Status) bool {
	return s.StandIn && s.State != health.Stopped || s.State.Unwell() && s.State != health.Restarting
}

// statusChanged runs under the upstream's lock.
func (g *gateway) statusChanged(m *member, status health.Status) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.statuses[m]
	g.statuses[m] = status
	// A server's first tools are announced when they come, and a list that is being made names it anyway.
	if !g.listed || isMissing(before) == isMissing(status) || status.State == health.Stopped ||
		before.StandIn != status.StandIn || g.missingLocked() == g.described {
		return
	}
	g.listed = false
	for _, notice := range protocol.Announce(g.era, g.listeners, protocol.Tools) {
		g.out.Send(notice)
	}
	g.out.FlushSoon()
}

// status answers a call to the status tool.
func (g *gateway) status(m wire.Message) {
	id, arguments := m.ID.Clone(), m.Body.Get("arguments")
	var names []string
	for name := range arguments.Get("wait").Items() {
		names = append(names, name.Text())
	}
	for name := range strings.SplitSeq(arguments.Get("wait").Text(), ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	millis, timed := arguments.Get("deadline_ms").Float()
	if names == nil && !timed {
		missing := make([]*health.Missing, len(g.members))
		for i, member := range g.members {
			missing[i] = member.server.Missing()
		}
		g.out.tell(wire.NewResult(id, g.finish(statusResult(tally(g.members, missing, 0)))))
		return
	}
	// Clients give up on a call after about a minute, and an answer before that is worth more.
	ctx, stop := context.WithTimeout(g.ctx, spec.Defaults().Deadline)
	var deadline time.Duration
	if timed {
		stop()
		ctx, stop = context.WithCancel(g.ctx)
		deadline = max(time.Duration(min(millis, 1e12)*float64(time.Millisecond)), 1)
	}
	g.waits[id.Key()] = stop
	g.later(func() {
		result, err := g.Await(ctx, names, deadline)
		g.routing.Lock()
		defer g.routing.Unlock()
		switch delete(g.waits, id.Key()); {
		case ctx.Err() == context.Canceled:
		case err != nil:
			g.out.tell(wire.NewResult(id, g.finish(protocol.ToolError(err.Error()))))
		default:
			g.out.tell(wire.NewResult(id, g.finish(statusResult(result))))
		}
		stop()
	})
}

func statusResult(result health.Result) wire.Value {
	structured, _ := json.Marshal(result) // it has only strings and a finite number
	return protocol.TextResult(string(structured)).Set(structured, "structuredContent")
}
