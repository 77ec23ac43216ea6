package session

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

const statusArguments = `{"wait":{"type":"array","items":{"type":"string"},"description":"Names of servers to wait for"},` +
	`"deadline_ms":{"type":"number","description":"How long to wait at most"}}`

// statusTool returns the gateway's own tool. Its description changes only when a server goes
// missing or comes back, so that an ordinary start leaves the client's prompt cache whole.
func (g *gateway) statusTool() jsonrpc.Value {
	description := "Tells which MCP servers behind this gateway are ready and why any is not, and can wait for some."
	if note := g.missingNote(); note != "" {
		description += " " + note
	}
	if collisions := g.tables[mcp.Tools].collisions; collisions != nil {
		description += " Name collisions: " + text.Clip(strings.Join(collisions, "; "), 1000) + "."
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.described, g.listed = g.missingLocked(), true
	return upstream.StatusDefinition(description, jsonrpc.Value(statusArguments))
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
			if status.State == server.Ready {
				state = "no tool list"
			}
			missing = append(missing, fmt.Sprintf("%s (%s)", m.name, state))
		}
	}
	return strings.Join(missing, ", ")
}

// isMissing leaves out a server whose tools are listed and will soon work, as in a start or a restart.
func isMissing(s server.Status) bool {
	return s.StandIn && s.State != server.Stopped || s.State.Unwell() && s.State != server.Restarting
}

// statusChanged runs under the upstream's lock.
func (g *gateway) statusChanged(m *member, status server.Status) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.statuses[m]
	g.statuses[m] = status
	// A server's first tools are announced when they come, and a list that is being made names it anyway.
	if !g.listed || isMissing(before) == isMissing(status) || status.State == server.Stopped ||
		before.StandIn != status.StandIn || g.missingLocked() == g.described {
		return
	}
	g.listed = false
	for _, notice := range mcp.Announce(g.era, g.listeners, mcp.Tools) {
		g.out.Send(notice)
	}
	g.out.FlushSoon()
}

// status answers a call to the status tool.
func (g *gateway) status(m jsonrpc.Message) {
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
		missing := make([]*server.Missing, len(g.members))
		for i, member := range g.members {
			missing[i] = member.server.Missing()
		}
		g.out.tell(jsonrpc.NewResult(id, g.finish(statusResult(tally(g.members, missing, 0)))))
		return
	}
	// Clients give up on a call after about a minute, and an answer before that is worth more.
	ctx, stop := context.WithTimeout(g.ctx, server.Defaults().Deadline)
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
			g.out.tell(jsonrpc.NewResult(id, g.finish(mcp.ToolError(err.Error()))))
		default:
			g.out.tell(jsonrpc.NewResult(id, g.finish(statusResult(result))))
		}
		stop()
	})
}

func statusResult(result server.Result) jsonrpc.Value {
	structured, _ := json.Marshal(result) // it has only strings and a finite number
	return mcp.TextResult(string(structured)).Set(structured, "structuredContent")
}
