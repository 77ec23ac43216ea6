package upstream

import (
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/catalog"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// maxRefetches bounds how often a list that changes while it is being read is read again.
const maxRefetches = 3

// A fetch is one reading of all pages of a list from the live server.
type fetch struct {
	pages     protocol.Pages
	waiters   []*call
	patience  *time.Timer
	attempt   int
	overtaken bool // the list has changed since it began
}

// confirmLists asks a new life for its tools. Calls wait for that only where the client may
// have been given others.
func (u *Upstream) confirmLists() {
	u.confirm(protocol.Tools)
	if tools := &u.lists[protocol.Tools]; tools.fetch == nil || !tools.known.Known() {
		u.becomeReady()
	}
}

// confirmOtherLists comes after the held calls, since many servers do one thing at a time.
func (u *Upstream) confirmOtherLists() {
	for kind := protocol.Prompts; kind < protocol.Lists && u.life != nil && u.opening.Era != 0; kind++ {
		u.confirm(kind)
	}
	if !u.fetching() {
		u.learn()
	}
}

func (u *Upstream) confirm(kind protocol.List) {
	if l := &u.lists[kind]; !l.confirmed && (u.declares(kind) || l.known.Known() || l.served.Known() || len(l.waiters) > 0) {
		u.fetchList(kind)
	}
}

func (u *Upstream) fetching() bool {
	return slices.ContainsFunc(u.lists[:], func(l list) bool { return l.fetch != nil })
}

// fetchList begins a fetch for those who wait, unless one is under way; they then get the next.
func (u *Upstream) fetchList(kind protocol.List) {
	if l := &u.lists[kind]; l.fetch == nil {
		l.fetch = &fetch{pages: protocol.Pages{List: kind}, waiters: l.takeWaiters()}
		u.fetchPage(kind, l.fetch, nil)
	}
}

func (u *Upstream) fetchPage(kind protocol.List, f *fetch, cursor wire.Value) {
	u.ask(kind.Method(), u.opening.BareParams().Set(cursor, "cursor"), func(reply wire.Message) {
		if u.lists[kind].fetch != f {
			return
		}
		if reply.Kind == wire.Error {
			u.fetched(kind, catalog.Answer{Body: reply.Body.Clone(), IsError: true})
			return
		}
		switch next, err := f.pages.Add(reply.Body); {
		case err != nil:
			u.fetched(kind, catalog.Answer{Body: wire.NewError(nil, wire.CodeInternal, err.Error(), nil).Body, IsError: true})
		case next != nil:
			u.fetchPage(kind, f, next)
		case f.overtaken && f.attempt < maxRefetches:
			f.pages, f.overtaken = protocol.Pages{List: kind}, false
			f.attempt++
			u.fetchPage(kind, f, nil)
		default:
			u.fetched(kind, catalog.Answer{Body: f.pages.Result()})
		}
	})
}

func (u *Upstream) fetched(kind protocol.List, answer catalog.Answer) {
	l := &u.lists[kind]
	f := l.fetch
	l.fetch = nil
	stop(f.patience)
	// Not having a list is an answer. Any other error may pass, and replaces nothing.
	reply := answer.Reply(nil)
	failed := answer.IsError && (reply.Code() != wire.CodeMethodNotFound || f.pages.Result() != nil)
	if failed {
		l.problem = u.Secrets.Redact(refusedError(kind.Method(), reply).Error())
		u.Journal.Eventf("%s", l.problem)
	} else {
		u.accept(kind, answer)
	}
	if kind == protocol.Tools && u.life.phase == confirming {
		u.becomeReady()
	}
	if failed {
		for _, c := range f.waiters {
			u.answer(c, reply)
		}
	} else {
		u.serve(kind, f.waiters, true)
		u.compare(kind)
	}
	if len(l.waiters) > 0 {
		u.fetchList(kind)
		u.limitWait(kind)
	}
	// The tools are stored without waiting for another list, which may never come.
	if kind == protocol.Tools && !u.learner.stored || !u.fetching() {
		u.learn()
	}
	if !u.fetching() && u.lists[protocol.Tools].known.Known() {
		stop(u.standInTimer)
	}
}

// accept takes what the live server lists.
func (u *Upstream) accept(kind protocol.List, answer catalog.Answer) {
	l := &u.lists[kind]
	unchanged := answer.Body.Equal(l.known.Body)
	if kind == protocol.Tools && !unchanged {
		var repaired []string
		if answer.Body, repaired = catalog.RepairTools(answer.Body); repaired != nil && !l.confirmed {
			u.Journal.Eventf("gave an inputSchema to tools that had none: %s", strings.Join(repaired, ", "))
		}
		// Once the server has been called, a change is its own doing, as it would be without us.
		if unchanged = answer.Body.Equal(l.known.Body); !unchanged && !u.life.called {
			u.stale = catalog.ChangedTools(l.served, answer)
		}
	}
	if kind == protocol.Tools && (!unchanged || !l.confirmed) {
		u.status.Tools = len(answer.Items(kind))
	}
	u.learner.dirty = u.learner.dirty || !unchanged || !l.confirmed
	l.known, l.confirmed, l.problem = answer, true, ""
}

// compare tells the client if the list that it has is not the server's.
func (u *Upstream) compare(kind protocol.List) {
	if l := &u.lists[kind]; l.served.Known() && !l.outdated && !l.served.Same(l.known, kind) {
		u.Journal.Eventf("the live %s differs from the one that was served", kind.Method())
		u.markOutdated(kind)
		u.announce(kind)
	}
}

// sharingNotice returns the lists that one notification speaks for.
func sharingNotice(kind protocol.List) []protocol.List {
	if kind >= protocol.Resources {
		return []protocol.List{protocol.Resources, protocol.Templates}
	}
	return []protocol.List{kind}
}

func (u *Upstream) markOutdated(kind protocol.List) {
	for _, k := range sharingNotice(kind) {
		u.lists[k].outdated = true
	}
}

// listChanged takes the server's notice. Many servers send a burst of them as they come up,
// about lists that end up as they were cached, so until the first call only a real change is passed on.
func (u *Upstream) listChanged(kind protocol.List, notice wire.Message) {
	if u.life.phase < confirming {
		return
	}
	if u.life.called || u.opening.Era == 0 {
		u.markOutdated(kind)
		u.deliver(notice)
	}
	for _, k := range sharingNotice(kind) {
		if u.opening.Era != 0 && (k == kind || u.lists[k].confirmed) {
			u.refetch(k)
		}
	}
}

func (u *Upstream) refetch(kind protocol.List) {
	if f := u.lists[kind].fetch; f != nil {
		f.overtaken = true
	} else {
		u.fetchList(kind)
	}
}

// abandonFetches gives those who waited on a server that is gone its last word, if there is one.
func (u *Upstream) abandonFetches() {
	for kind := range protocol.Lists {
		l := &u.lists[kind]
		if l.fetch != nil {
			stop(l.fetch.patience)
		}
		l.waiters = l.takeWaiters()
		if l.fetch, l.confirmed = nil, false; l.known.Known() {
			u.serveWaiters(kind)
		}
	}
}
