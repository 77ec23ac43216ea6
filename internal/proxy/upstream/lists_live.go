package upstream

import (
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
)

const (
	// maxRefetches bounds how often one process's lists are read again of preheat's own accord.
	// Some servers announce a change each time that they are listed.
	maxRefetches = 16
	// listRetry is the pause before a list that failed, or that waits on roots, is read again.
	listRetry = time.Second
)

// listedProcess is what the lists know of the running process.
type listedProcess struct {
	connected      bool // it has finished its handshake
	confirming     bool // its tools are being compared with those that the client may have
	refetches      int
	waitedForRoots bool
	askedAgain     bool // its first list of tools was an error
	retries        [mcp.Lists]*timer
}

// connect asks a new process for its tools, and for the lists that the client has or awaits.
// With all, it asks for every list that the server declares, to learn the catalogue.
func (ls *lists) connect(all bool) {
	ls.process = listedProcess{connected: true, confirming: true}
	for kind := range mcp.Lists {
		l := &ls.byKind[kind]
		clientWants := l.lastGiven.Known() || len(l.waiters) > 0
		weWant := (all || kind == mcp.Tools) && ls.terms.declares(kind) && !l.long
		if clientWants || weWant {
			ls.fetch(kind)
		}
	}
	// Calls wait for the tools only where the client may have been given others.
	if tools := &ls.byKind[mcp.Tools]; tools.fetch == nil || !tools.known.Known() && !ls.awaitingRoots {
		ls.confirmTools()
	}
}

func (ls *lists) confirmTools() {
	if ls.process.confirming {
		ls.process.confirming = false
		ls.events.toolsConfirmed()
	}
}

// disconnect is called when the process is gone. Those who wait for a list get the last one known, if any.
func (ls *lists) disconnect() {
	for _, retry := range ls.process.retries {
		retry.stop()
	}
	ls.process = listedProcess{}
	for kind := range mcp.Lists {
		l := &ls.byKind[kind]
		l.waiters = l.takeWaiters()
		if l.fetch != nil {
			l.fetch.waitLimit.stop()
		}
		l.fetch = nil
		l.confirmed = false
		l.initial = catalog.Answer{}
		if l.known.Known() {
			ls.serveWaiters(kind)
		}
	}
}

func (ls *lists) fetching() bool {
	return slices.ContainsFunc(ls.byKind[:], func(l list) bool { return l.fetch != nil })
}

// fetch reads a list for those who wait, unless a fetch is under way. They then get the next one.
func (ls *lists) fetch(kind mcp.List) {
	l := &ls.byKind[kind]
	if l.fetch == nil {
		l.fetch = &fetch{calls: ls.calls, kind: kind, done: ls.fetched, waiters: l.takeWaiters()}
		l.fetch.begin()
	}
}

// refetch reads a list again because it may have changed.
func (ls *lists) refetch(kind mcp.List) {
	switch f := ls.byKind[kind].fetch; {
	case f != nil && f.page == nil:
		f.begin()
	case f != nil:
		f.overtaken = true
	case ls.spendRefetch():
		ls.fetch(kind)
	}
}

func (ls *lists) spendRefetch() bool {
	ls.process.refetches++
	return ls.process.refetches <= maxRefetches
}

func (ls *lists) refetchLater(kind mcp.List) {
	ls.process.retries[kind].stop()
	ls.process.retries[kind] = ls.after(listRetry, func() { ls.refetch(kind) })
}

func (ls *lists) fetched(f *fetch, outcome fetchOutcome) {
	kind := f.kind
	l := &ls.byKind[kind]
	whole := !outcome.IsError && !outcome.long
	switch {
	case l.fetch != f:
		return
	case outcome.failed && kind == mcp.Tools && ls.process.confirming && l.known.Known() && !ls.process.askedAgain:
		// Held calls would go out unchecked, and a first failure often only means "not yet".
		ls.process.askedAgain = true
		ls.refetchLater(kind)
		return
	case whole && f.overtaken && ls.spendRefetch():
		f.begin()
		return
	case whole && kind == mcp.Tools && ls.mayFollowRoots(outcome.Answer):
		ls.process.waitedForRoots = true
		ls.refetchLater(kind)
		return
	}
	l.fetch = nil
	f.waitLimit.stop()
	ls.process.retries[kind].stop()
	initial := l.initial
	switch {
	case outcome.failed:
		ls.fetchFailed(f, outcome.Reply(nil))
	case outcome.long:
		ls.foundLong(f, outcome.Answer)
	default:
		ls.accept(f, outcome.Answer)
	}
	if len(l.waiters) > 0 {
		ls.fetch(kind)
		ls.limitWait(kind)
	}
	ls.events.listFetched(kind, !l.initial.Body.Equal(initial.Body))
}

// mayFollowRoots reports whether tools that differ from the cached ones may only be waiting for the
// client's roots. Taking them now would replace a cached list that is right.
func (ls *lists) mayFollowRoots(live catalog.Answer) bool {
	return ls.process.confirming && !ls.process.waitedForRoots && ls.events.serverAwaitsRoots() &&
		!ls.known(mcp.Tools).Same(live, mcp.Tools)
}

// accept takes what the live server lists, and tells the client if it has something else.
func (ls *lists) accept(f *fetch, answer catalog.Answer) {
	l := &ls.byKind[f.kind]
	if f.kind == mcp.Tools {
		answer = ls.acceptTools(answer)
	}
	l.known = answer
	l.borrowed = false
	l.confirmed = true
	l.long = false
	l.problem = ""
	if f.beforeCall {
		l.initial = answer
	}
	ls.health.wake()
	if f.kind == mcp.Tools {
		ls.confirmTools()
	}
	ls.serve(f.kind, f.waiters, true)
	if l.lastGiven.Known() && !l.lastGiven.Same(l.known, f.kind) {
		ls.announce(f.kind)
	}
}

func (ls *lists) acceptTools(answer catalog.Answer) catalog.Answer {
	tools := &ls.byKind[mcp.Tools]
	if !answer.Body.Equal(tools.known.Body) {
		body, repaired := catalog.RepairTools(answer.Body)
		answer.Body = body
		if repaired != nil && !tools.confirmed {
			ls.journal.Eventf("gave an inputSchema to tools that had none: %s", strings.Join(repaired, ", "))
		}
	}
	if tools.confirmed && answer.Body.Equal(tools.known.Body) {
		return tools.known
	}
	ls.guard.ToolsLive(answer.Body, ls.instance.sentToolCall && tools.confirmed)
	ls.health.status.Tools = len(answer.Items(mcp.Tools))
	if !answer.IsError {
		ls.journal.RecordTools(catalog.Answer{Body: ls.permitted(answer.Body)}.Items(mcp.Tools))
	}
	return answer
}

// foundLong gives the waiters the first page of a list that is too long to hold. They ask for the rest themselves.
func (ls *lists) foundLong(f *fetch, firstPage catalog.Answer) {
	l := &ls.byKind[f.kind]
	waiters := slices.Concat(f.waiters, l.takeWaiters())
	if len(waiters) == 0 && l.lastGiven.Known() {
		ls.announce(f.kind)
	}
	*l = list{long: true, outdated: l.outdated && len(waiters) == 0}
	for _, c := range waiters {
		ls.answer(c, firstPage.Reply(nil))
	}
}

// fetchFailed passes the server's error on. A gateway's client gets the list without this server's part instead.
func (ls *lists) fetchFailed(f *fetch, reply jsonrpc.Message) {
	l := &ls.byKind[f.kind]
	l.problem = ls.quote(handshake.Refusal(f.kind.Method(), reply))
	ls.journal.Eventf("%s", l.problem)
	if f.kind == mcp.Tools {
		ls.confirmTools()
	}
	if ls.role.Member {
		ls.serve(f.kind, f.waiters, false)
	} else {
		for _, c := range f.waiters {
			ls.answer(c, reply)
		}
	}
	if f.kind == mcp.Tools && !ls.health.usable() {
		ls.health.status.Cause = l.problem
		ls.health.incident(l.problem)
		ls.health.publish()
	}
	switch {
	case !l.lastGiven.Known() || l.confirmed:
	case f.kind != mcp.Tools && !l.known.Known() && !ls.role.Member:
		// The client has an empty list of our making. When it asks again, it gets the server's error.
		l.lastGiven = catalog.Answer{}
		if len(f.waiters) == 0 {
			ls.announce(f.kind)
		}
	default:
		ls.refetchLater(f.kind) // the client has ours, and will not ask again by itself
	}
}

// announce tells the client, once, that the list which it has is not the server's.
func (ls *lists) announce(kind mcp.List) {
	if !ls.byKind[kind].outdated {
		ls.journal.Eventf("the live %s differs from the one that was served", kind.Method())
		ls.markOutdated(kind)
		ls.subscriptions.announce(kind)
	}
}

func (ls *lists) markOutdated(kind mcp.List) {
	for _, member := range kind.Group() {
		ls.byKind[member].outdated = true
	}
}

// changed takes the server's notice that a list has changed. Many servers send a burst of them as
// they come up, about lists that end up as they were cached, so until the first call only a real
// change is passed on.
func (ls *lists) changed(kind mcp.List, notice jsonrpc.Message) {
	switch {
	case !ls.terms.request.Skipped() && !ls.process.connected:
	case ls.terms.request.Skipped() || ls.instance.sentToolCall || ls.byKind[kind].long || ls.process.refetches >= maxRefetches:
		ls.markOutdated(kind)
		ls.subscriptions.deliver(notice)
	default:
		for _, member := range kind.Group() {
			if l := &ls.byKind[member]; l.confirmed || l.fetch != nil || l.lastGiven.Known() {
				ls.refetch(member)
			}
		}
	}
}

// rootsGiven reads the lists again, since they may follow the roots unannounced.
func (ls *lists) rootsGiven() {
	for kind := range mcp.Lists {
		if l := &ls.byKind[kind]; !ls.instance.sentToolCall && (l.confirmed || l.fetch != nil) {
			ls.refetch(kind)
		}
	}
}
