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

// A router hands each request to the server that it is meant for.
// This file has tools, prompts and unknown methods; gateway_resources.go has resources.
type router struct {
	members       members
	bare          bool
	out           *outlet
	jobs          *jobs
	negotiator    *negotiator
	lister        *lister
	statusTool    *statusTool
	subscriptions *subscriptions
	absences      *absences

	unrouted unrouted
	fetching [mcp.Lists]bool // a list has been asked for on behalf of unrouted requests
}

// route takes a request that names a tool, a prompt or a resource. The table of methods says where.
func (r *router) route(m jsonrpc.Message) {
	kind, path := mcp.Lookup(m.Method).Subject(m.Body)
	before, shown, after := m.Body.Cut(path...)
	name := shown.Text()
	if m.Method == mcp.CallTool && name == upstream.StatusTool {
		r.statusTool.call(m)
		return
	}
	to := r.find(kind, name)
	switch {
	case to.member != nil:
		if shown != nil && !to.name.Equal(shown) {
			m.Body = slices.Concat(before, to.name, after)
		}
		r.send(m, to, name)
	case to.choices != nil:
		r.out.sendOwn(ambiguous(name, to.choices).WithID(m.ID))
	case !r.lister.lists[kind].complete:
		r.routeAfterLists(m, kind)
	case m.Method == mcp.ReadResource:
		r.readUnlisted(m)
	default:
		said := fmt.Sprintf("Unknown %s %q. %s", strings.TrimSuffix(kind.Capability(), "s"), name, r.absences.sentence())
		r.out.sendOwn(jsonrpc.NewError(m.ID, jsonrpc.CodeInvalidParams, said, nil))
	}
}

// send gives a server a request that names its item as the server does. The client calls the item shown.
func (r *router) send(m jsonrpc.Message, to route, shown string) {
	if !to.member.used.Load() {
		to.member.used.Store(true)
	}
	if r.negotiator.era() == mcp.Modern && len(r.members) > 1 {
		m = withoutTasks(m)
	}
	switch {
	case m.Method == mcp.Subscribe:
		r.subscriptions.add(shown, to)
	case m.Method == mcp.Unsubscribe:
		r.subscriptions.remove(shown, to)
	case m.Method == mcp.ReadResource && !to.name.Is(shown):
		r.readAliased(m, to, shown)
		return
	}
	to.member.server.Send(m)
}

func ambiguous(name string, choices []string) jsonrpc.Message {
	said := fmt.Sprintf("Several servers have %q. Use %s.", name, strings.Join(choices, " or "))
	return jsonrpc.NewError(nil, jsonrpc.CodeInvalidParams, said, nil)
}

// find returns the route to an item, which is empty if none is known.
func (r *router) find(kind mcp.List, name string) route {
	if kind.ByURI() {
		return r.findResource(name)
	}
	list := &r.lister.lists[kind]
	if to, found := list.routes[name]; found {
		return to
	}
	if r.bare && len(r.members) == 1 && !strings.HasSuffix(name, upstream.StatusTool) {
		return route{member: r.members[0], name: jsonrpc.String(name)}
	}
	r.lister.refresh(kind)
	if to, found := list.lookup(name); found {
		return to
	}
	if to, found := list.views.byOwnName[name]; found {
		return to
	}
	// The prefix says whose it would be, and that server can best say why it is not there.
	owner := r.members.byPrefix(name)
	if owner == nil || r.bare || endsInHash(name) && !list.complete {
		return route{}
	}
	return route{member: owner, name: jsonrpc.String(name[len(owner.prefix):])}
}

// routeAfterLists keeps a request until the lists that would route it are in.
func (r *router) routeAfterLists(m jsonrpc.Message, kind mcp.List) {
	kept := r.unrouted.add(m)
	if !kept {
		said := fmt.Sprintf("The limit of %d held calls, or %d MiB of them, is reached. The call was not sent.", upstream.MaxHeld, upstream.MaxHeldBytes>>20)
		r.out.sendOwn(jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, said, nil))
		return
	}
	if r.fetching[kind] {
		return
	}
	r.fetching[kind] = true
	deadline := server.Defaults().Deadline
	for _, member := range r.members {
		deadline = min(deadline, cmp.Or(member.spec.Deadline, deadline))
	}
	ctx, stop := context.WithTimeout(r.jobs.ctx, deadline)
	retry := func() {
		stop()
		for _, waiting := range r.unrouted.takeAll() {
			r.route(waiting)
		}
	}
	if kind.ByURI() {
		r.lister.fetch(ctx, mcp.Templates, func() { r.lister.fetch(ctx, mcp.Resources, retry) })
	} else {
		r.lister.fetch(ctx, kind, retry)
	}
}

// routeUnknown takes a request that names no item. It is passed on if only one server can be meant:
// the only one, the one whose extension defines the method, or the only one with any extension.
func (r *router) routeUnknown(m jsonrpc.Message) {
	candidates := r.members.meantBy(m.Method)
	if len(candidates) > 1 {
		candidates = candidates.withExtension(func(extension) bool { return true })
	}
	if len(candidates) != 1 {
		r.out.sendOwn(mcp.NoSuchMethod(m.ID))
		return
	}
	candidates.send(m)
}

// unrouted are the requests that wait for the first lists to find their server, in order.
type unrouted struct {
	requests jsonrpc.Pending[jsonrpc.Message]
	bytes    int
}

// add keeps a request, and reports false if there is no room for it.
func (u *unrouted) add(m jsonrpc.Message) bool {
	if u.requests.Len() >= upstream.MaxHeld || u.bytes+len(m.Body) > upstream.MaxHeldBytes {
		return false
	}
	u.requests.Put(m.ID, m.Clone())
	u.bytes += len(m.Body)
	return true
}

func (u *unrouted) remove(id jsonrpc.Value) {
	m, _ := u.requests.Take(id)
	u.bytes -= len(m.Body)
}

func (u *unrouted) takeAll() []jsonrpc.Message {
	u.bytes = 0
	return u.requests.TakeAll()
}
