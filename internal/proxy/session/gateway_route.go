package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
)

// Where params name the item that a request is about.
var (
	atName, atURI       = []string{"name"}, []string{"uri"}
	atRefName, atRefURI = []string{"ref", "name"}, []string{"ref", "uri"}
)

// subjectOf returns the list that a request names an item of, and where.
func subjectOf(m jsonrpc.Message) (mcp.List, []string) {
	switch {
	case m.Method == mcp.CallTool:
		return mcp.Tools, atName
	case m.Method == mcp.GetPrompt:
		return mcp.Prompts, atName
	case m.Method != mcp.Complete:
		return mcp.Resources, atURI
	case m.Body.Get("ref", "type").Is("ref/prompt"):
		return mcp.Prompts, atRefName
	}
	return mcp.Resources, atRefURI
}

// route hands a request to the server that has the tool, prompt or resource that it names.
func (g *gateway) route(m jsonrpc.Message) {
	kind, path := subjectOf(m)
	before, shown, after := m.Body.Cut(path...)
	name := shown.Text()
	if kind == mcp.Tools && name == upstream.StatusTool {
		g.status(m)
		return
	}
	find := g.findName
	if kind == mcp.Resources {
		find = g.findURI
	}
	switch r := find(kind, name); {
	case r.member != nil:
		if shown != nil && !r.name.Equal(shown) {
			m.Body = slices.Concat(before, r.name, after)
			g.noteAlias(m, r)
		}
		r.member.server.Send(g.withoutTasks(m))
	case r.choices != nil:
		g.out.tell(jsonrpc.NewError(m.ID, jsonrpc.CodeInvalidParams,
			fmt.Sprintf("Several servers have %q. Use %s.", name, strings.Join(r.choices, " or ")), nil))
	case !g.tables[kind].complete:
		g.routeAfterLists(m, kind)
	case m.Method == mcp.ReadResource:
		g.readUnlisted(m)
	default:
		g.out.tell(jsonrpc.NewError(m.ID, jsonrpc.CodeInvalidParams, fmt.Sprintf("Unknown %s %q. %s",
			strings.TrimSuffix(kind.Capability(), "s"), name, g.missingNote()), nil))
	}
}

func (g *gateway) findName(kind mcp.List, name string) route {
	t := &g.tables[kind]
	if r, known := t.routes[name]; known {
		return r
	}
	if g.options.Bare && len(g.members) == 1 && !strings.HasSuffix(name, upstream.StatusTool) {
		return route{member: g.members[0], name: jsonrpc.String(name)}
	}
	g.refresh(kind)
	if r, known := t.routes[name]; known || g.options.Bare || looksHashed(name) && !t.complete {
		return r
	}
	// The prefix says whose it would be, and that server can best say why it is not there.
	var owner *member
	for _, m := range g.members {
		if strings.HasPrefix(name, m.prefix) && (owner == nil || len(m.prefix) > len(owner.prefix)) {
			owner = m
		}
	}
	if owner == nil {
		return route{}
	}
	return route{member: owner, name: jsonrpc.String(name[len(owner.prefix):])}
}

// routeAfterLists keeps a request, in order, until the lists that would route it are in.
func (g *gateway) routeAfterLists(m jsonrpc.Message, kind mcp.List) {
	size := len(m.Body)
	for _, waiting := range g.unrouted {
		size += len(waiting.Body)
	}
	if len(g.unrouted) >= upstream.MaxHeld || size > upstream.MaxHeldBytes {
		g.out.tell(jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, fmt.Sprintf("The limit of %d held calls, or %d MiB of them, is reached. "+
			"The call was not sent.", upstream.MaxHeld, upstream.MaxHeldBytes>>20), nil))
		return
	}
	g.unrouted = append(g.unrouted, m.Clone())
	t := &g.tables[kind]
	if t.awaited {
		return
	}
	t.awaited = true
	deadline := server.Defaults().Deadline
	for _, member := range g.members {
		deadline = min(deadline, cmp.Or(member.server.Server.Deadline, deadline))
	}
	ctx, stop := context.WithTimeout(g.ctx, deadline)
	retry := func([]entry) {
		stop()
		waiting := g.unrouted
		g.unrouted = nil
		for _, m := range waiting {
			g.route(m)
		}
	}
	if kind == mcp.Resources {
		g.fetch(ctx, mcp.Templates, func([]entry) { g.fetch(ctx, kind, retry) })
	} else {
		g.fetch(ctx, kind, retry)
	}
}

// withoutTasks keeps a server from answering with a task, whose id alone could not be routed among several.
func (g *gateway) withoutTasks(m jsonrpc.Message) jsonrpc.Message {
	if g.opening.Era == mcp.Modern && len(g.members) > 1 {
		path := []string{mcp.Meta, mcp.MetaCapabilities, "extensions", "io.modelcontextprotocol/tasks"}
		if m.Body.Get(path...) != nil {
			m.Body = m.Body.Set(nil, path...)
		}
	}
	return m
}

// routeUnknown takes a method that names nothing. Only a lone server can be meant.
func (g *gateway) routeUnknown(m jsonrpc.Message) {
	if len(g.members) == 1 {
		g.members[0].server.Send(m)
	} else {
		g.out.tell(mcp.NoSuchMethod(m.ID))
	}
}
