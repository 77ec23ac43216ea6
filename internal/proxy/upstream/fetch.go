package upstream

import (
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
)

const (
	// maxRefetches bounds how often one life's lists are read again of preheat's own accord.
	// Some servers announce a change each time that they are listed.
	maxRefetches = 16
	// retryAfter is the pause before a list that failed, or that waits on roots, is read again.
	retryAfter = time.Second
)

// A fetch is one reading of all pages of a list from the live server.
type fetch struct {
	pages     mcp.Pages
	pageID    int64 // of the request under way; 0 while the fetch waits for the client's roots
	waiters   []*call
	patience  *time.Timer
	initial   bool // it began before the first call
	overtaken bool // the list has changed since it began
}

// confirmLists asks a new life for the lists that the client has or awaits, and for all if none is
// cached yet. Calls wait for the tools only where the client may have been given others.
func (u *Upstream) confirmLists() {
	tools := &u.lists[mcp.Tools]
	learning := u.Checking || !tools.known.Known() && !u.learner.stored && u.failures == 0
	for kind := range mcp.Lists {
		l := &u.lists[kind]
		if l.served.Known() || len(l.waiters) > 0 || u.declares(kind) && (learning || kind == mcp.Tools) {
			u.fetchList(kind)
		}
	}
	if tools.fetch == nil || !tools.known.Known() {
		u.becomeReady()
	}
	if !u.fetching() {
		u.learn()
	}
}

func (u *Upstream) fetching() bool {
	return slices.ContainsFunc(u.lists[:], func(l list) bool { return l.fetch != nil })
}

// fetchList begins a fetch for those who wait, unless one is under way; they then get the next.
func (u *Upstream) fetchList(kind mcp.List) {
	if l := &u.lists[kind]; l.fetch == nil {
		l.fetch = &fetch{pages: mcp.Pages{List: kind}, waiters: l.takeWaiters(), initial: !u.life.called}
		u.fetchPage(kind, l.fetch, nil)
	}
}

func (u *Upstream) fetchPage(kind mcp.List, f *fetch, cursor jsonrpc.Value) {
	f.pageID = u.ask(kind.Method(), u.opening.BareParams().Set(cursor, "cursor"), func(reply jsonrpc.Message) {
		if u.lists[kind].fetch == f {
			u.paged(kind, f, cursor, reply)
		}
	})
}

func (u *Upstream) paged(kind mcp.List, f *fetch, cursor jsonrpc.Value, reply jsonrpc.Message) {
	var (
		next jsonrpc.Value
		err  error
	)
	if reply.Kind == jsonrpc.Result {
		next, err = f.pages.Add(reply.Body)
	}
	switch {
	case reply.Kind == jsonrpc.Error && !cursor.Is(""): // some servers end a list with that cursor
		u.fetched(kind, catalog.Answer{Body: reply.Body.Clone(), IsError: true})
	case err != nil:
		u.fetched(kind, catalog.Answer{Body: jsonrpc.NewError(nil, jsonrpc.CodeInternal, err.Error(), nil).Body, IsError: true})
	case next != nil:
		u.fetchPage(kind, f, next)
	case f.overtaken && u.mayRefetch():
		u.startOver(kind, f)
	case kind == mcp.Tools && u.life.phase == confirming && u.awaitsRoots() && !u.life.waitedForRoots &&
		!u.lists[kind].known.Same(catalog.Answer{Body: f.pages.Result()}, kind):
		// The tools may follow the roots, and then this list would refute a cached one that is right.
		f.pageID, u.life.waitedForRoots = 0, true
		u.afterIn(u.life, retryAfter, func() {
			if u.lists[kind].fetch == f && f.pageID == 0 {
				u.startOver(kind, f)
			}
		})
	default:
		u.fetched(kind, catalog.Answer{Body: f.pages.Result()})
	}
}

func (u *Upstream) startOver(kind mcp.List, f *fetch) {
	f.pages, f.overtaken, f.initial = mcp.Pages{List: kind}, false, !u.life.called
	u.fetchPage(kind, f, nil)
}

func (u *Upstream) mayRefetch() bool {
	u.life.refetches++
	return u.life.refetches <= maxRefetches
}

func (u *Upstream) fetched(kind mcp.List, answer catalog.Answer) {
	l := &u.lists[kind]
	f := l.fetch
	l.fetch = nil
	stop(f.patience)
	// Not having a list is an answer. Any other error may pass, and replaces nothing.
	reply := answer.Reply(nil)
	failed := answer.IsError && (reply.Code() != jsonrpc.CodeMethodNotFound || f.pages.Result() != nil)
	if failed {
		l.problem = u.quote(refusedError(kind.Method(), reply))
		u.Journal.Eventf("%s", l.problem)
	} else if u.accept(kind, answer); f.initial {
		u.learner.dirty = u.learner.dirty || !l.known.Body.Equal(l.initial.Body)
		l.initial = l.known
	}
	if kind == mcp.Tools && u.life.phase == confirming {
		u.becomeReady()
	}
	if failed {
		u.listFailed(kind, f.waiters, reply)
	} else {
		u.serve(kind, f.waiters, true)
		u.compare(kind)
	}
	if len(l.waiters) > 0 {
		u.fetchList(kind)
		u.limitWait(kind)
	}
	// The tools are stored without waiting for another list, which may never come.
	if kind == mcp.Tools && !u.learner.stored || !u.fetching() {
		u.learn()
	}
	if !u.fetching() && u.lists[mcp.Tools].known.Known() {
		stop(u.standInTimer)
	}
}

// listFailed passes the server's error on. A gateway's client gets the list without this server's part instead.
func (u *Upstream) listFailed(kind mcp.List, waiters []*call, reply jsonrpc.Message) {
	l := &u.lists[kind]
	if u.role.Member {
		u.serve(kind, waiters, false)
	} else {
		for _, c := range waiters {
			u.answer(c, reply)
		}
	}
	if !u.usable() && kind == mcp.Tools {
		u.status.Cause = l.problem
		u.incident(l.problem)
		u.publish()
	}
	if l.served.Known() && !l.confirmed { // the client has ours, and will not ask again by itself
		u.afterIn(u.life, retryAfter, func() { u.refetch(kind) })
	}
}

// accept takes what the live server lists.
func (u *Upstream) accept(kind mcp.List, answer catalog.Answer) {
	l := &u.lists[kind]
	unchanged := answer.Body.Equal(l.known.Body)
	if kind == mcp.Tools && !unchanged {
		var repaired []string
		if answer.Body, repaired = catalog.RepairTools(answer.Body); repaired != nil && !l.confirmed {
			u.Journal.Eventf("gave an inputSchema to tools that had none: %s", strings.Join(repaired, ", "))
		}
		// Once the server has been called, a change is its own doing, as it would be without us.
		if unchanged = answer.Body.Equal(l.known.Body); !unchanged && !u.life.called {
			u.stale = catalog.ChangedTools(l.served, answer)
		}
	}
	if kind == mcp.Tools && (!unchanged || !l.confirmed) {
		u.status.Tools = len(answer.Items(kind))
	}
	l.known, l.confirmed, l.problem = answer, true, ""
	u.wake()
}

// compare tells the client if the list that it has is not the server's.
func (u *Upstream) compare(kind mcp.List) {
	if l := &u.lists[kind]; l.served.Known() && !l.outdated && !l.served.Same(l.known, kind) {
		u.Journal.Eventf("the live %s differs from the one that was served", kind.Method())
		u.markOutdated(kind)
		u.announce(kind)
	}
}

// sharingNotice returns the lists that one notification speaks for.
func sharingNotice(kind mcp.List) []mcp.List {
	if kind >= mcp.Resources {
		return []mcp.List{mcp.Resources, mcp.Templates}
	}
	return []mcp.List{kind}
}

func (u *Upstream) markOutdated(kind mcp.List) {
	for _, k := range sharingNotice(kind) {
		u.lists[k].outdated = true
	}
}

// listChanged takes the server's notice. Many servers send a burst of them as they come up,
// about lists that end up as they were cached, so until the first call only a real change is passed on.
func (u *Upstream) listChanged(kind mcp.List, notice jsonrpc.Message) {
	if u.life.phase < confirming {
		return
	}
	if u.life.called || u.opening.Era == 0 || u.life.refetches >= maxRefetches {
		u.markOutdated(kind)
		u.deliver(notice)
		return
	}
	for _, k := range sharingNotice(kind) {
		if l := &u.lists[k]; l.confirmed || l.fetch != nil || l.served.Known() {
			u.refetch(k)
		}
	}
}

func (u *Upstream) refetch(kind mcp.List) {
	switch f := u.lists[kind].fetch; {
	case f != nil && f.pageID == 0:
		u.startOver(kind, f)
	case f != nil:
		f.overtaken = true
	case u.mayRefetch():
		u.fetchList(kind)
	}
}

// abandonFetches gives those who waited on a server that is gone its last word, if there is one.
func (u *Upstream) abandonFetches() {
	for kind := range mcp.Lists {
		l := &u.lists[kind]
		if l.fetch != nil {
			stop(l.fetch.patience)
		}
		l.waiters = l.takeWaiters()
		if l.fetch, l.confirmed, l.initial = nil, false, (catalog.Answer{}); l.known.Known() {
			u.serveWaiters(kind)
		}
	}
}
