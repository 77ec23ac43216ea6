package upstream

import (
	"cmp"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/guard"
	"github.com/preheat-mcp/preheat/internal/server"
)

// MemberListTimeout is how long a gateway's list waits for a ready server before it takes that server's last one.
const MemberListTimeout = 250 * time.Millisecond

// lists are the tools, prompts, resources and templates, as the server has them and as the client does.
// This file answers the client, and lists_live.go keeps the answers true.
type lists struct {
	*core
	health        *health
	calls         *calls
	guard         *guard.Guard
	subscriptions *subscriptions
	events        listEvents

	byKind [mcp.Lists]list
	// awaitingRoots means that no cached list can be chosen until the client has named its roots.
	awaitingRoots bool
	process       listedProcess
}

// listEvents are how the lists ask for the server, and report what it has listed.
type listEvents interface {
	listNeedsServer()
	serverAwaitsRoots() bool
	// toolsConfirmed is called once for each process, when calls need wait for its tools no longer.
	toolsConfirmed()
	// listFetched is called after each fetch. changed says whether there is something new to store.
	listFetched(kind mcp.List, changed bool)
}

// A list is one of the four.
type list struct {
	known     catalog.Answer // from disk, or from the server
	borrowed  bool           // it is from disk, and was learned in other circumstances
	confirmed bool           // the running process has given it
	initial   catalog.Answer // what that process said before any call could change it
	problem   string         // why the last fetch failed
	long      bool           // it is relayed page by page

	lastGiven catalog.Answer // what the client was last given
	outdated  bool           // the client has been told of a change since
	stoodIn   bool           // it was once given the stand-in tool

	fetch   *fetch
	waiters []*call // for the next fetch to begin, or for a server
}

func (l *list) waiting() int {
	if l.fetch == nil {
		return len(l.waiters)
	}
	return len(l.waiters) + len(l.fetch.waiters)
}

func (l *list) takeWaiters() []*call {
	var all []*call
	if l.fetch != nil {
		all = l.fetch.waiters
		l.fetch.waiters = nil
	}
	all = append(all, l.waiters...)
	l.waiters = nil
	return all
}

// handle answers a request for a list, now or later. The client gets all pages as one, so it never
// holds a cursor that a restart would spoil. It reports false if only the server can answer.
func (ls *lists) handle(c *call, m jsonrpc.Message, kind mcp.List) bool {
	l := &ls.byKind[kind]
	// Past the limit on waiters, the gate takes over, which has a limit and words the refusal.
	onlyServer := ls.terms.request.Skipped() || l.long || l.waiting() >= MaxHeld
	if onlyServer || !asksForWholeList(m) || !ls.terms.covers(m) {
		if kind == mcp.Tools {
			c.edit = ls.withholdTools
		}
		return false
	}
	l.waiters = append(l.waiters, c)
	switch ready := ls.health.state() == server.Ready; {
	case ready && l.fetch != nil && !ls.instance.sentToolCall:
		l.fetch.waiters = l.takeWaiters()
	case ready:
		ls.fetch(kind) // a legacy list may follow earlier calls, so the server is asked each time
	case ls.awaitingRoots:
		return true
	case ls.canServeAhead(kind):
		ls.serveWaiters(kind)
		if ls.process.confirming && !l.confirmed {
			ls.fetch(kind)
		}
		if !l.known.Known() && ls.terms.declares(kind) && ls.health.state() == server.Idle {
			ls.events.listNeedsServer() // or the empty list would never be corrected
		}
	case ls.process.confirming:
		ls.fetch(kind)
	default:
		ls.events.listNeedsServer()
	}
	ls.limitWait(kind)
	return true
}

func (ls *lists) withholdTools(reply jsonrpc.Message) jsonrpc.Message {
	reply.Body = ls.permitted(reply.Body)
	return reply
}

// asksForWholeList reports whether a request has no cursor, and no params unknown to us.
func asksForWholeList(m jsonrpc.Message) bool {
	for name, value := range m.Body.Members() {
		if !name.Is(mcp.Meta) && value.Present() {
			return false
		}
	}
	return true
}

// canServeAhead reports whether the client is to get a list before the server is ready.
func (ls *lists) canServeAhead(kind mcp.List) bool {
	if ls.known(kind).Known() || ls.terms.standingIn {
		return true
	}
	// A list that is not cached is served empty rather than hold up a client whose tools are,
	// but only if it can be corrected.
	correctable := !ls.terms.client.IgnoresListChanges || !ls.terms.declares(kind)
	return kind != mcp.Tools && correctable && ls.catalogued() && !ls.terms.live
}

// serveAhead answers those who wait for a list that need not wait for the server.
func (ls *lists) serveAhead() {
	for kind := range mcp.Lists {
		if !ls.byKind[kind].confirmed && ls.canServeAhead(kind) {
			ls.serveWaiters(kind)
		}
	}
}

// catalogued reports whether a client can be served without the server.
func (ls *lists) catalogued() bool {
	return ls.terms.result != nil && (ls.known(mcp.Tools).Known() || !ls.terms.declares(mcp.Tools) || ls.awaitingRoots)
}

// limitWait keeps a server that is up but does not answer from holding back a list that we can give.
func (ls *lists) limitWait(kind mcp.List) {
	l := &ls.byKind[kind]
	serve := func() { ls.serveWaiters(kind) }
	switch f := l.fetch; {
	case f == nil || f.waitLimit.running():
	case ls.role.Member && (l.known.Known() || ls.terms.standingIn || kind != mcp.Tools):
		f.waitLimit = ls.after(MemberListTimeout, serve)
	case !l.confirmed && l.known.Known():
		serve()
	case ls.options.CallTimeout > 0:
		f.waitLimit = ls.afterSilence(ls.options.CallTimeout, serve)
	}
}

// serveWaiters gives all who wait for a list the best that we have.
func (ls *lists) serveWaiters(kind mcp.List) {
	ls.serve(kind, ls.byKind[kind].takeWaiters(), false)
}

// serve answers requests for a list. fresh says whether the server has just given it.
func (ls *lists) serve(kind mcp.List, waiters []*call, fresh bool) {
	if len(waiters) == 0 {
		return
	}
	l := &ls.byKind[kind]
	answer := ls.presentable(kind)
	l.lastGiven = answer
	l.outdated = false
	if kind == mcp.Tools {
		ls.noteToolsServed()
		answer.Body = ls.permitted(answer.Body)
	}
	madeHere := !answer.Body.Equal(l.known.Body) && answer.Body.Get("resultType") == nil
	if !answer.IsError && (!fresh || madeHere) {
		answer.Body = ls.terms.request.Era.Unconfirmed(answer.Body)
	}
	for _, c := range waiters {
		ls.answer(c, answer.Reply(nil))
	}
}

// presentable returns the list as the client is to have it now.
func (ls *lists) presentable(kind mcp.List) catalog.Answer {
	l := &ls.byKind[kind]
	promised := ls.terms.offered.Get(kind.Capability()).Present()
	declared := ls.terms.declares(kind)
	switch {
	case l.known.IsError && promised && !declared:
		return catalog.Empty(kind)
	case l.known.Known():
		return l.known
	case ls.terms.result != nil && !promised && !declared:
		return catalog.Answer{Body: mcp.NoSuchMethod(nil).Body, IsError: true}
	case kind != mcp.Tools:
		return catalog.Empty(kind)
	}
	if !ls.health.status.StandIn {
		ls.health.status.StandIn = true
		ls.journal.Eventf("the client has listed the tools without this server's: %s", ls.health.situation())
		ls.health.publish()
	}
	if ls.role.Member {
		return catalog.Empty(kind)
	}
	l.stoodIn = true
	return standInTools(ls.health.situation())
}

func (ls *lists) noteToolsServed() {
	tools := &ls.byKind[mcp.Tools]
	status := &ls.health.status
	ls.guard.ToolsTold(tools.known.Body, tools.borrowed)
	if !status.Listed || status.StandIn && tools.known.Known() {
		status.Listed = true
		status.StandIn = status.StandIn && !tools.known.Known()
		ls.health.publish()
	}
}

// load takes the lists of a cached catalogue, where none is known yet.
func (ls *lists) load(cached catalog.Catalogue) {
	for kind := range mcp.Lists {
		if l := &ls.byKind[kind]; !l.known.Known() {
			l.known = cached.Lists[kind]
			l.borrowed = cached.Borrowed
		}
	}
}

// forget drops what is known of the lists, since the client has introduced itself anew.
func (ls *lists) forget() {
	ls.awaitingRoots = false
	for kind := range mcp.Lists {
		l := &ls.byKind[kind]
		if l.fetch != nil {
			l.fetch.waitLimit.stop()
		}
		*l = list{waiters: l.takeWaiters()}
	}
}

// cancel drops the waiters that match. A fetch that was only for them is cancelled too,
// or a server that never answers it would hold up all later ones.
func (ls *lists) cancel(matches func(*call) bool) {
	for kind := range mcp.Lists {
		l := &ls.byKind[kind]
		l.waiters = slices.DeleteFunc(l.waiters, matches)
		f := l.fetch
		if f == nil || !slices.ContainsFunc(f.waiters, matches) {
			continue
		}
		f.waiters = slices.DeleteFunc(f.waiters, matches)
		if len(f.waiters) > 0 || !ls.instance.ready {
			continue
		}
		l.fetch = nil
		f.waitLimit.stop()
		ls.calls.withdraw(f.page, "the client cancelled it")
		if len(l.waiters) > 0 {
			ls.fetch(kind)
		}
	}
}

func (ls *lists) known(kind mcp.List) catalog.Answer { return ls.byKind[kind].known }

func (ls *lists) gaveStatusTool() bool { return ls.byKind[mcp.Tools].stoodIn }

// awaited reports whether the client is waiting for any list.
func (ls *lists) awaited() bool {
	return slices.ContainsFunc(ls.byKind[:], func(l list) bool { return l.waiting() > 0 })
}

func (ls *lists) takeAllWaiters() []*call {
	var all []*call
	for kind := range mcp.Lists {
		all = append(all, ls.byKind[kind].takeWaiters()...)
	}
	return all
}

// outdated returns the lists that have changed since the client got them.
func (ls *lists) outdated() []mcp.List {
	var kinds []mcp.List
	for _, kind := range mcp.AnnouncedLists {
		if ls.byKind[kind].outdated {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// toolsProblem says why the server's tools are not known, or is empty if they are or it has none.
func (ls *lists) toolsProblem() string {
	tools := &ls.byKind[mcp.Tools]
	if tools.known.Known() || !ls.terms.declares(mcp.Tools) {
		return ""
	}
	return cmp.Or(tools.problem, "has not listed its tools yet")
}
