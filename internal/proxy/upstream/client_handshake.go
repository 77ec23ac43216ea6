package upstream

import (
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/guard"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	// fallBackTime is how soon a client that falls back sends initialize after its probe was refused.
	fallBackTime = 200 * time.Millisecond
	// mendedServerWait is how long a client that lists only once waits for a server that failed
	// last time. If the cause was mended, the client would otherwise miss the server for a session.
	mendedServerWait = 500 * time.Millisecond
)

// A clientHandshake is the client's side of the handshake: it answers from the catalogue, from the
// live server or with a stand-in, and so decides when the server is first started.
type clientHandshake struct {
	*core
	clients    mcp.Clients
	health     *health
	guard      *guard.Guard
	lists      *lists
	cache      *cache
	supervisor *supervisor
	negotiator *negotiator
	// askForRoots is called when a catalogue can only be chosen by the client's roots.
	askForRoots func()

	lastStartFailed bool              // in an earlier session
	opened          bool              // the client's handshake is known, so the server can be booted
	probe           handshake.Request // the client's server/discover, if it sent one
	movedOn         bool              // the client has finished its handshake
	waiting         []*call

	standInTimer *timer
	recheckTimer *timer
}

// handle answers initialize or server/discover, now or later. It reports false if only the server can.
func (h *clientHandshake) handle(c *call, m jsonrpc.Message) bool {
	request := handshake.RequestOf(m)
	current := h.terms.request
	switch {
	case request.Era == mcp.Legacy:
		if current.Era != mcp.Legacy || current.Version() != request.Version() || !current.Capabilities().Equal(request.Capabilities()) {
			h.open(request)
		}
	case current.Era == mcp.Legacy:
		return false
	case !h.opened:
		// Some clients probe a process and then kill it, so an answer from disk boots nothing.
		if reply, cached := h.cachedProbeReply(request); cached {
			h.reply(c, reply)
			return true
		}
		h.open(request)
	}
	knownModern := h.terms.result != nil && h.refusal() == nil
	if request.Era == mcp.Modern && knownModern && !handshake.Supports(h.terms.result, request.Version()) {
		return false // it asks for a version that the server has not named
	}
	if len(h.waiting) >= MaxHeld {
		return false // the gate has a limit, and words the refusal
	}
	h.waiting = append(h.waiting, c)
	h.answerWaiting()
	return true
}

// cachedProbeReply returns the answer to a probe that the catalogue gives.
func (h *clientHandshake) cachedProbeReply(probe handshake.Request) (reply jsonrpc.Message, cached bool) {
	h.probe = probe
	h.terms.client = h.clients.Named(probe.Client())
	h.negotiator.machine.Remember(probe, nil)
	if h.mustWaitForServer() {
		return reply, false
	}
	found := h.cache.find(probe, h.terms.client, catalog.AnyRoots)
	switch {
	case found.Refusal != nil && !h.options.Modern:
		h.remember(found.Refusal)
		h.recheckUnlessClientFallsBack()
		return jsonrpc.Message{Kind: jsonrpc.Error, Body: found.Refusal}, true
	case !found.Lists[mcp.Tools].Known() && h.terms.client.FallsBack && h.knowsLegacyTools():
		// Falling back gets this client its tools sooner than the server could answer.
		return mcp.NoSuchMethod(nil), true
	case found.Handshake != nil:
		return jsonrpc.NewResult(nil, mcp.Modern.Unconfirmed(h.present(found.Handshake))), true
	}
	return reply, false
}

func (h *clientHandshake) knowsLegacyTools() bool {
	found := h.cache.find(h.probe.In(mcp.Legacy), h.terms.client, catalog.AnyRoots)
	return found.Handshake != nil && found.Lists[mcp.Tools].Known()
}

// recheckUnlessClientFallsBack puts a probe to the live server after all, if the client does not go
// on to initialize. Such a client would otherwise be refused from disk for ever.
func (h *clientHandshake) recheckUnlessClientFallsBack() {
	if h.terms.client.FallsBack || h.role.Pooled || h.recheckTimer != nil {
		return
	}
	h.recheckTimer = h.after(fallBackTime, func() {
		if !h.opened {
			h.open(h.probe)
		}
	})
}

func (h *clientHandshake) refusal() jsonrpc.Value { return h.negotiator.machine.Refusal() }

func (h *clientHandshake) remember(refusal jsonrpc.Value) {
	h.negotiator.machine.Remember(h.probe, refusal)
	h.refusalChanged()
}

func (h *clientHandshake) refusalChanged() {
	h.terms.refusesModern = h.refusal() != nil && !h.options.Modern
}

// mustWaitForServer reports whether the client must wait for the live server, whatever is on disk. A client
// that reports failed servers by itself would otherwise show a dead one as connected.
func (h *clientHandshake) mustWaitForServer() bool {
	return h.options.Required || h.checking || h.lastStartFailed && h.clientReportsFailures()
}

func (h *clientHandshake) clientReportsFailures() bool {
	return h.terms.client.ReportsFailedStarts && !h.role.Member
}

// clientSeesFailedStart reports whether a failed start is to fail the client's handshake, rather than get a stand-in.
func (h *clientHandshake) clientSeesFailedStart() bool {
	if h.terms.live {
		return false
	}
	if h.options.Required {
		return true
	}
	// The stand-in says how to sign in, which the client's own report of a failure would not.
	return h.clientReportsFailures() && !h.health.status.Listed && !h.lists.catalogued() && h.health.state() != server.NeedsLogin
}

// open takes the handshake that the server is to be booted with, in place of any earlier one.
func (h *clientHandshake) open(request handshake.Request) {
	h.opened = true
	h.movedOn = false
	h.terms.request = request
	h.terms.result = nil
	h.terms.live = false
	h.terms.offered = nil
	if name := request.Client(); name != "" {
		h.terms.client = h.clients.Named(name)
	}
	h.health.status.Client = request.Client()
	h.lists.forget()
	h.cache.forget()
	if request.Era == mcp.Modern {
		h.probe = request
	}
	if !request.Skipped() && !h.mustWaitForServer() {
		found := h.cache.load()
		h.terms.result = found.Handshake
		if request.Era == mcp.Modern {
			h.remember(found.Refusal)
		}
	}
	h.limitWait()
	h.boot(h.negotiator.machine.Open(request, h.terms.result != nil))
}

// boot starts the server for a new handshake. reopening is what a running process needs instead.
func (h *clientHandshake) boot(reopening []handshake.Action) {
	switch {
	case h.instance != nil:
		h.negotiator.run(reopening)
	case h.options.Start == server.Lazy && h.lists.catalogued(), h.auto.Defers(h.cache.found):
		h.health.publish()
	case h.health.state() == server.Idle && h.lists.catalogued():
		h.supervisor.start(h.role.BootDelay)
	default:
		h.supervisor.ensureStarted()
	}
}

// complete is called for each request other than a handshake. In the modern era any request implies one.
func (h *clientHandshake) complete(m jsonrpc.Message) {
	if !h.opened {
		h.open(handshake.RequestOf(m))
	}
	h.clientMovedOn()
}

// clientMovedOn notes that the client has finished its handshake, after which it can be asked things.
func (h *clientHandshake) clientMovedOn() {
	if h.movedOn || !h.opened {
		return
	}
	h.movedOn = true
	if h.lists.awaitingRoots {
		h.askForRoots()
	}
	h.negotiator.run(h.negotiator.machine.ClientReady())
}

// accept takes the live server's result.
func (h *clientHandshake) accept(result jsonrpc.Value) {
	result, repairs := catalog.RepairHandshake(result.Clone(), h.terms.request, h.name)
	if repairs != nil {
		h.journal.Eventf("repaired the server's handshake: %s", strings.Join(repairs, ", "))
	}
	h.terms.result = result
	h.terms.live = true
	h.guard.InstructionsLive(result.Get("instructions").Text())
	h.answerWaiting()
}

// answerWaiting answers the waiting handshakes that can be.
func (h *clientHandshake) answerWaiting() {
	h.answerWaitingWith(h.replyTo)
}

// relay gives the server's own reply to all who wait on one method.
func (h *clientHandshake) relay(method string, reply jsonrpc.Message) {
	h.answerWaitingWith(func(asked string) (jsonrpc.Message, bool) { return reply, asked == method })
}

func (h *clientHandshake) answerWaitingWith(replyTo func(method string) (jsonrpc.Message, bool)) {
	for _, c := range h.takeWaiting() {
		if reply, ok := replyTo(c.method); ok {
			h.reply(c, reply)
		} else {
			h.waiting = append(h.waiting, c)
		}
	}
}

func (h *clientHandshake) takeWaiting() []*call {
	waiting := h.waiting
	h.waiting = nil
	return waiting
}

// reset has the client's next request taken as a new handshake.
func (h *clientHandshake) reset() { h.opened = false }

func (h *clientHandshake) reply(c *call, reply jsonrpc.Message) {
	// A gateway may give its client less than this, and says so with [Upstream.InstructionsGiven].
	if reply.Kind == jsonrpc.Result && !h.role.Member {
		h.guard.InstructionsTold(reply.Body.Get("instructions").Text())
	}
	h.answer(c, reply)
}

func (h *clientHandshake) replyTo(method string) (reply jsonrpc.Message, ok bool) {
	probing := method == mcp.Discover
	modern := h.terms.request.Era == mcp.Modern
	passesAsModern := modern && h.options.Modern
	switch {
	case probing && h.refusal() != nil && !passesAsModern:
		return jsonrpc.Message{Kind: jsonrpc.Error, Body: h.refusal()}, true
	case h.terms.result != nil && probing == modern:
		return h.offer(h.terms.result), true
	case probing && !modern && h.terms.live:
		return mcp.NoSuchMethod(nil), true // the client has fallen back, and no process will answer this now
	case !h.terms.standingIn:
		return reply, false
	case probing && !passesAsModern:
		// Nothing shows that the server is modern, and a refusal promises nothing.
		return jsonrpc.NewError(nil, jsonrpc.CodeMethodNotFound, h.health.situation(), nil), true
	}
	return h.offer(standInResult(h.terms.request, h.name)), true
}

func (h *clientHandshake) offer(result jsonrpc.Value) jsonrpc.Message {
	result = h.present(result)
	h.terms.offered = result.Get("capabilities")
	if !h.terms.offered.Get("tools").Present() && !h.health.status.Listed {
		h.health.status.Listed = true // there is no list to wait for
		h.health.publish()
	}
	if !h.terms.live {
		result = h.terms.request.Era.Unconfirmed(result)
	}
	return jsonrpc.NewResult(nil, result)
}

// present fits a server's result for the client. A client that kept the tools for its later
// sessions would keep a stand-in or a stale list too, and would not start preheat to learn better.
func (h *clientHandshake) present(result jsonrpc.Value) jsonrpc.Value {
	result = promiseListChanges(result)
	if cache := h.terms.client.ListCache; cache != "" && !h.role.Member {
		result = result.Set(jsonrpc.Value("false"), "capabilities", "experimental", cache, "cacheable")
	}
	return result
}

// promiseListChanges declares list_changed for each list, since a cached one may prove stale.
func promiseListChanges(result jsonrpc.Value) jsonrpc.Value {
	for _, kind := range mcp.AnnouncedLists {
		declared := result.Get("capabilities", kind.Capability())
		if declared.Present() && !declared.Get("listChanged").IsTrue() {
			result = result.Set(jsonrpc.True, "capabilities", kind.Capability(), "listChanged")
		}
	}
	return result
}

// limitWait decides how long the client waits for a server of which nothing is cached.
func (h *clientHandshake) limitWait() {
	knownToFail := h.role.Member && h.lastStartFailed
	switch {
	case h.mustWaitForServer() || h.standInTimer != nil:
	case knownToFail && h.terms.client.IgnoresListChanges && !h.role.Optional:
		h.standInTimer = h.after(min(mendedServerWait, h.options.StandIn), h.standIn)
	case knownToFail || h.role.Optional:
		h.terms.standingIn = true
	default:
		h.standInTimer = h.afterPlain(h.options.StandIn, h.standInLate)
	}
}

func (h *clientHandshake) standInLate() {
	if h.health.state() != server.Ready && !h.lists.catalogued() && (len(h.waiting) > 0 || h.lists.awaited()) {
		h.health.incident("had not listed its tools after " + text.Duration(h.options.StandIn) + ", so the session began without them")
	}
	h.standIn()
}

// standIn ends the client's wait for a server of which nothing is cached.
func (h *clientHandshake) standIn() {
	h.terms.standingIn = true
	h.answerWaiting()
	for kind := range mcp.Lists {
		if !h.lists.known(kind).Known() || h.health.state() != server.Ready {
			h.lists.serveWaiters(kind)
		}
	}
}

func (h *clientHandshake) cancel(matches func(*call) bool) {
	h.waiting = slices.DeleteFunc(h.waiting, matches)
}

func (h *clientHandshake) close() {
	h.standInTimer.stop()
	h.recheckTimer.stop()
}
