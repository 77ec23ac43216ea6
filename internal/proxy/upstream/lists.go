package upstream

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
)

// MemberListTimeout is how long a gateway's list waits for a ready server before it takes that server's last one.
const MemberListTimeout = 250 * time.Millisecond

// A list is one of the four, as the server gave it and as the client has it.
// This file serves lists; fetch.go keeps them true.
type list struct {
	known     catalog.Answer // from disk, or from the server
	confirmed bool           // this life of the server has said so
	initial   catalog.Answer // what this life said before any call could change it
	problem   string         // why the last fetch failed

	served   catalog.Answer // what the client was last given
	outdated bool           // it has been told of a change since
	stoodIn  bool           // it was once given the stand-in tool

	fetch   *fetch
	waiters []*call // for the next fetch to begin, or for a server
}

// cancelList drops the waiters that match. A fetch that was only for them is cancelled too,
// or a server that never answers it would hold up all later ones.
func (u *Upstream) cancelList(kind mcp.List, matches func(*call) bool) {
	l := &u.lists[kind]
	l.waiters = slices.DeleteFunc(l.waiters, matches)
	if l.fetch == nil || !slices.ContainsFunc(l.fetch.waiters, matches) {
		return
	}
	f := l.fetch
	if f.waiters = slices.DeleteFunc(f.waiters, matches); len(f.waiters) > 0 || u.life.phase != serving {
		return
	}
	if l.fetch = nil; u.settle(f.pageID) != nil {
		u.life.write(mcp.Cancel(jsonrpc.Int(f.pageID), "the client cancelled it"))
	}
	if len(l.waiters) > 0 {
		u.fetchList(kind)
	}
}

func (l *list) takeWaiters() []*call {
	var all []*call
	if l.fetch != nil {
		all, l.fetch.waiters = l.fetch.waiters, nil
	}
	all, l.waiters = append(all, l.waiters...), nil
	return all
}

func (u *Upstream) listsAwaited() bool {
	return slices.ContainsFunc(u.lists[:], func(l list) bool {
		return len(l.waiters) > 0 || l.fetch != nil && len(l.fetch.waiters) > 0
	})
}

func (u *Upstream) forgetLists() {
	for kind := range u.lists {
		u.lists[kind] = list{waiters: u.lists[kind].takeWaiters()}
	}
}

func (u *Upstream) recallLists(cached catalog.Catalogue) {
	for kind := range mcp.Lists {
		if l := &u.lists[kind]; !l.known.Known() {
			l.known = cached.Lists[kind]
		}
	}
}

// list takes a request for a list. The client gets all pages as one, so it never holds a cursor
// that a restart would spoil.
func (u *Upstream) list(c *call, m jsonrpc.Message, kind mcp.List) {
	if u.opening.Era == 0 || !isWhole(m) || !u.speaks(m) {
		u.pass(u.filtered(c, kind), m)
		return
	}
	l := &u.lists[kind]
	l.waiters = append(l.waiters, c)
	switch ready := u.status.State == server.Ready; {
	case ready && l.fetch != nil && !u.life.called:
		l.fetch.waiters = l.takeWaiters()
	case ready:
		u.fetchList(kind) // a legacy list may follow earlier calls, so the server is asked each time
	case u.learner.lookup == catalog.AnyRoots:
		return
	case l.known.Known() || u.standingIn || kind != mcp.Tools && u.catalogued() && !u.welcomeLive:
		if u.serveWaiters(kind); !l.confirmed && u.life != nil && u.life.phase == confirming {
			u.fetchList(kind) // the others have been asked for already
		}
	case u.life != nil && u.life.phase == confirming:
		u.fetchList(kind)
	default:
		u.demand()
	}
	u.limitWait(kind)
}

// limitWait keeps a server that is up but does not answer from holding back a list that we can give.
func (u *Upstream) limitWait(kind mcp.List) {
	l := &u.lists[kind]
	switch f := l.fetch; {
	case f == nil || f.patience != nil:
	case u.role.Member && (l.known.Known() || u.standingIn || kind != mcp.Tools):
		f.patience = u.after(MemberListTimeout, func() { u.stopWaiting(kind, f) })
	case !l.confirmed && l.known.Known():
		u.serveWaiters(kind)
	case u.options.CallTimeout > 0:
		f.patience = u.after(u.options.CallTimeout, func() { u.stopWaiting(kind, f) })
	}
}

func (u *Upstream) stopWaiting(kind mcp.List, f *fetch) {
	if f.patience = nil; u.lists[kind].fetch == f {
		u.serveWaiters(kind)
	}
}

// isWhole reports whether a request asks for a list from its start, with no params unknown to us.
func isWhole(m jsonrpc.Message) bool {
	for name, value := range m.Body.Members() {
		if !name.Is(mcp.Meta) && value.Present() {
			return false
		}
	}
	return true
}

// speaks reports whether a request is in a version that we may answer for the server.
func (u *Upstream) speaks(m jsonrpc.Message) bool {
	if u.opening.Era != mcp.Modern {
		return true
	}
	meta := m.Body.Get(mcp.Meta)
	version := meta.Get(mcp.MetaVersion).Text()
	return meta.Get(mcp.MetaCapabilities) != nil && (version == u.opening.Version() || handshake.Supports(u.welcome, version))
}

// filtered returns c such that its answer leaves out the tools that are withheld.
func (u *Upstream) filtered(c *call, kind mcp.List) *call {
	if kind != mcp.Tools || !u.options.Filters() {
		return c
	}
	return &call{id: c.id, method: c.method, then: func(reply jsonrpc.Message) {
		reply.Body = u.permitted(reply.Body)
		u.answer(c, reply)
	}}
}

func (u *Upstream) permitted(result jsonrpc.Value) jsonrpc.Value {
	if !u.options.Filters() {
		return result
	}
	tools := result.Get(mcp.Tools.Field())
	if !tools.IsArray() {
		return result
	}
	kept := slices.DeleteFunc(slices.Collect(tools.Items()), func(tool jsonrpc.Value) bool { return !u.permits(tool.Get("name").Text()) })
	return result.Set(jsonrpc.Array(kept...), mcp.Tools.Field())
}

// serveWaiters gives all who wait for a list the best that we have.
func (u *Upstream) serveWaiters(kind mcp.List) {
	u.serve(kind, u.lists[kind].takeWaiters(), false)
}

func (u *Upstream) serve(kind mcp.List, waiters []*call, fresh bool) {
	if len(waiters) == 0 {
		return
	}
	l := &u.lists[kind]
	answer := u.presentable(kind)
	l.served, l.outdated = answer, false
	if kind == mcp.Tools {
		if u.stale = nil; l.known.Known() && u.status.StandIn {
			u.status.StandIn = false
			u.publish()
		}
		if !answer.IsError {
			answer.Body = u.permitted(answer.Body)
		}
		u.markListed()
	}
	if !answer.IsError && (!fresh || !answer.Body.Equal(l.known.Body) && answer.Body.Get("resultType") == nil) {
		answer.Body = u.opening.Era.Unconfirmed(answer.Body)
	}
	for _, c := range waiters {
		u.answer(c, answer.Reply(nil))
	}
}

// presentable returns the list as the client is to have it now.
func (u *Upstream) presentable(kind mcp.List) catalog.Answer {
	l := &u.lists[kind]
	promised := u.offered.Get(kind.Capability()).Present()
	switch {
	case l.known.IsError && promised && !u.declares(kind):
		return catalog.Empty(kind)
	case l.known.Known():
		return l.known
	case u.welcome != nil && !promised && !u.declares(kind):
		return catalog.Answer{Body: mcp.NoSuchMethod(nil).Body, IsError: true}
	case kind != mcp.Tools:
		return catalog.Empty(kind)
	}
	if !u.status.StandIn {
		u.status.StandIn = true
		u.Journal.Eventf("the client has listed the tools without this server's: %s", u.situation())
		u.publish()
	}
	if l.stoodIn = !u.role.Member; l.stoodIn {
		return u.standInTools()
	}
	return catalog.Empty(kind)
}

func (u *Upstream) markListed() {
	if !u.status.Listed {
		u.status.Listed = true
		u.publish()
	}
}

// Known returns a list as far as it is known, without asking the server, or nil.
func (u *Upstream) Known(kind mcp.List) jsonrpc.Value {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.permitted(u.lists[kind].known.Body)
}
