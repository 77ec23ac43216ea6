// Package upstream makes one MCP server look as if it were always there.
//
// An [Upstream] takes a client's messages with [Upstream.Send]. It answers the handshake and the
// lists from the catalogue, boots the server meanwhile, holds other requests until it is ready,
// and restarts it when it dies. Every request that is not cancelled gets exactly one answer,
// and none is written to a server twice.
//
// A call goes from [Upstream.Send] in this file, through gate.go, to calls.go, which also takes its reply.
//
// Upstream itself only dispatches. Each of its parts owns its state, and the [coordinator] says what one
// part's news means for the others. All parts are behind the one mutex in [core], which is never
// held while waiting for the client, the server or the disk. Unexported methods expect it to be
// held unless they say otherwise.
package upstream

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/guard"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// An Upstream is one server as one session sees it. It is safe for concurrent use.
type Upstream struct {
	*core
	config Config

	health         *health
	guard          *guard.Guard
	refusals       *refusals
	calls          *calls
	serverRequests *serverRequests
	subscriptions  *subscriptions
	lists          *lists
	cache          *cache
	supervisor     *supervisor
	gate           *gate
	handshake      *clientHandshake
	negotiator     *negotiator
	events         *coordinator

	// prepare reads from disk what the first request needs. It is called without the lock.
	prepare   func()
	unflushed atomic.Bool  // Send was called, and Flush has yet to be
	burst     guard.Moment // when the first of those messages came
	attended  bool         // a client has sent a request other than a probe
	fatal     chan error

	filtered struct{ all, permitted jsonrpc.Value } // the tools that Known last filtered
}

// New returns an upstream that has started nothing yet.
func New(config Config, role Role, client Client) *Upstream {
	u := &Upstream{config: config, core: newCore(config, role, client), fatal: make(chan error, 1)}
	u.events = &coordinator{Upstream: u}
	u.guard = guard.New(u.name)
	u.health = newHealth(u.core)
	u.refusals = &refusals{core: u.core, health: u.health}
	u.calls = &calls{core: u.core, refusals: u.refusals, meter: config.Meter, events: u.events}
	u.calls.byToken.Exact = true
	u.serverRequests = &serverRequests{core: u.core, events: u.events}
	u.subscriptions = &subscriptions{core: u.core, calls: u.calls}
	u.subscriptions.listeners.Exact = true
	u.lists = &lists{core: u.core, health: u.health, calls: u.calls, guard: u.guard, subscriptions: u.subscriptions, events: u.events}
	u.health.toolsProblem = u.lists.toolsProblem
	u.cache = &cache{core: u.core, store: config.Store, lists: u.lists, health: u.health}
	u.supervisor = &supervisor{core: u.core, health: u.health, dial: u.dial, events: u.events}
	u.gate = newGate(u.core, u.supervisor, u.calls, u.lists, u.guard, u.refusals, config.Meter)
	u.negotiator = newNegotiator(u.core, u.calls, u.supervisor, u.events)
	u.handshake = &clientHandshake{
		core: u.core, clients: config.Clients, health: u.health, guard: u.guard, lists: u.lists,
		cache: u.cache, supervisor: u.supervisor, negotiator: u.negotiator, askForRoots: u.events.chooseCatalogueByRoots,
	}
	u.prepare = sync.OnceFunc(u.readDisk)
	u.journal.WatchCalls(u.flights)
	u.journal.OnRestart(u.Restart)
	return u
}

func (u *Upstream) readDisk() {
	u.config.Store.Load()
	u.auto.Load()
	failed := u.journal.LastStartFailed()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.handshake.lastStartFailed = failed
}

// dial starts or reaches the server. It is called without the lock.
func (u *Upstream) dial(ctx context.Context, request handshake.Request) (transport.Link, error) {
	u.journal.ResetTail()
	u.config.Store.Reidentify()
	link, err := u.config.Dial(ctx, request)
	history := slices.Sorted(slices.Values(u.journal.Starts()))
	u.mu.Lock()
	defer u.mu.Unlock()
	u.health.history = history
	return link, err
}

// Send takes a request or a notification from the client. Follow it with [Upstream.Flush].
// Requests that are sent before one Flush count as issued together.
func (u *Upstream) Send(m jsonrpc.Message) {
	u.prepare()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.beginBurst()
	if m.Kind == jsonrpc.Request {
		u.request(u.newCall(m), m)
	} else {
		u.notification(m)
	}
}

// Ask is [Upstream.Send] for a request whose answer the caller wants for itself.
// The answer owns its bytes, and the channel has room for it. A request without an id cannot be cancelled.
func (u *Upstream) Ask(m jsonrpc.Message) <-chan jsonrpc.Message {
	u.prepare()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.beginBurst()
	answer := make(chan jsonrpc.Message, 1)
	c := u.newCall(m)
	c.then = func(reply jsonrpc.Message) { answer <- reply.Clone() }
	u.request(c, m)
	return answer
}

// Answer takes the client's reply to a request, and reports whether this server made it.
// Follow it with [Upstream.Flush].
func (u *Upstream) Answer(m jsonrpc.Message) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.serverRequests.answer(m) {
		return false
	}
	u.beginBurst()
	return true
}

// Flush pushes out what Send left for the server and the client. It waits for neither.
func (u *Upstream) Flush() {
	if u.unflushed.Swap(false) {
		u.do(func() {})
	}
}

func (u *Upstream) beginBurst() {
	if !u.unflushed.Load() {
		u.unflushed.Store(true)
		u.burst = u.guard.Now()
	}
}

func (u *Upstream) newCall(m jsonrpc.Message) *call {
	return &call{id: m.ID.Clone(), method: m.Method, issued: u.burst}
}

// request hands a client's request to the part that answers it.
func (u *Upstream) request(c *call, m jsonrpc.Message) {
	method := mcp.Lookup(m.Method)
	if !u.attended && m.Method != mcp.Discover && !u.checking {
		u.attended = true
		u.journal.BeginSession()
	}
	if method.Kind == mcp.KindPing && handshake.RequestOf(m).Era != mcp.Modern {
		u.answer(c, jsonrpc.NewResult(nil, jsonrpc.EmptyObject))
		return
	}
	if method.Kind == mcp.KindHandshake {
		handled := u.handshake.handle(c, m)
		if handled {
			return
		}
	}
	u.handshake.complete(m)
	switch {
	case m.Method == mcp.CallTool:
		u.callTool(c, m)
	case method.Kind == mcp.KindList:
		u.list(c, m, method.List)
	case method.Kind == mcp.KindSetting && method.In(u.terms.request.Era):
		u.setting(c, m)
	default:
		u.gate.pass(c, m)
	}
}

func (u *Upstream) list(c *call, m jsonrpc.Message, kind mcp.List) {
	handled := u.lists.handle(c, m, kind)
	if !handled {
		u.gate.pass(c, m)
	}
}

func (u *Upstream) callTool(c *call, m jsonrpc.Message) {
	c.describeToolCall(m.Body)
	switch {
	case c.tool == StatusTool && u.lists.gaveStatusTool():
		u.statusCall(c)
	case !u.permitsCall(m):
		u.refusals.withheld(c)
	default:
		u.gate.pass(c, m)
	}
}

// setting takes a request for something that lasts, which the subscriptions repeat after a restart.
func (u *Upstream) setting(c *call, m jsonrpc.Message) {
	switch {
	case m.Method == mcp.Listen && u.terms.covers(m):
		if u.subscriptions.listen(c, m, u.lists.outdated()) {
			u.supervisor.ensureStarted()
		}
	case m.Method == mcp.SetLevel && u.health.state() != server.Ready && u.terms.offered != nil:
		// Some clients wait for this answer before they list anything.
		u.subscriptions.setLevelAhead(c, m)
	default:
		u.subscriptions.rememberIfGranted(c, m)
		u.gate.pass(c, m)
	}
}

func (u *Upstream) notification(m jsonrpc.Message) {
	switch {
	case m.Method == mcp.Initialized:
		u.handshake.clientMovedOn()
	case m.Method == mcp.Cancelled:
		u.cancel(m)
	case m.Method == mcp.Progress:
		u.serverRequests.progress(m)
	case m.Method != mcp.CallTool || u.permitsCall(m):
		u.gate.passNotification(m)
	}
}

// cancel drops a request that is still waiting, or passes the cancellation on. It ignores an id that is not ours.
func (u *Upstream) cancel(m jsonrpc.Message) {
	if u.calls.cancel(m) {
		return
	}
	key := m.Body.Get("requestId").Key()
	matches := func(c *call) bool { return c != nil && c.id != nil && c.key() == key }
	u.gate.queue.cancel(matches)
	u.handshake.cancel(matches)
	u.lists.cancel(matches)
	u.subscriptions.cancel(m.Body.Get("requestId"))
}

// fromServer hands a server's message, in the client's era, to the part that takes it.
func (u *Upstream) fromServer(m jsonrpc.Message) {
	switch {
	case u.instance == nil:
		// A bridge may go on after something that it said has ended the instance.
	case m.IsReply():
		u.calls.reply(m)
	case m.Kind == jsonrpc.Request:
		u.serverRequests.relay(m)
	case m.Method == mcp.Progress:
		u.calls.progress(m)
	case m.Method == mcp.Cancelled:
		if !u.serverRequests.cancel(m) {
			u.subscriptions.cancelledByServer(m)
		}
	case mcp.Lookup(m.Method).Kind == mcp.KindListChanged:
		u.lists.changed(mcp.Lookup(m.Method).List, m)
	default:
		u.subscriptions.deliver(m)
	}
}

// Close ends the server and returns once it is gone. What the server still answers is relayed.
func (u *Upstream) Close() {
	var started bool
	u.do(func() {
		started = u.supervisor.starts > 0
		if u.health.state() == server.Stopped {
			return
		}
		hasNoTools := u.terms.result != nil && !u.terms.declares(mcp.Tools)
		u.supervisor.close(hasNoTools || u.lists.known(mcp.Tools).Known())
		u.handshake.close()
		u.auto.Gone()
		u.events.stopWaiting()
	})
	u.background.Wait()
	u.auto.Wait()
	if started {
		u.journal.Eventf("stopped with its session")
	}
	u.journal.Close()
}
