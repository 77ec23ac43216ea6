package upstream

import (
	"errors"
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/lifecycle"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// quickestBoot tells the boot of a shared server from the joining of one that was running.
const quickestBoot = 50 * time.Millisecond

// A coordinator says what one part's news means for the others. Each part knows it only through
// the small interface of its own events, so that it can be tested alone.
type coordinator struct {
	*Upstream

	learnedAll bool // every declared list was asked for once
	renewed    bool // a lost remote session was renewed, so losing an unused one again is a failure
	idleTimer  *timer
}

func (co *coordinator) instanceStarted() {
	co.negotiator.run(co.negotiator.machine.Started())
}

func (co *coordinator) linkOpened(link transport.Link) {
	if process, ok := link.(transport.Process); ok {
		co.health.status.PID = process.PID()
		co.journal.Eventf("started as process %d", process.PID())
		co.health.publish()
	}
}

func (co *coordinator) received(m jsonrpc.Message) {
	co.auto.Received(m)
	if co.instance.bridge != nil && !co.calls.answersProbe(m) {
		co.instance.bridge.FromServer(m)
		return
	}
	co.fromServer(m)
}

func (co *coordinator) refusalLearned() {
	co.handshake.refusalChanged()
	co.cache.saveRefusal(co.handshake.probe, co.handshake.refusal())
	co.handshake.answerWaiting()
}

func (co *coordinator) probeAnswered(reply jsonrpc.Message) {
	co.handshake.relay(mcp.Discover, reply)
}

// handshakeRejected passes on an error that is about the client's own request, or that the client is to report.
func (co *coordinator) handshakeRejected(reply jsonrpc.Message) {
	if co.handshake.clientSeesFailedStart() || reply.Code() == jsonrpc.CodeInvalidParams {
		co.handshake.relay(mcp.Initialize, reply)
	}
}

func (co *coordinator) handshakeVoid() { co.handshake.reset() }

func (co *coordinator) handshakeAccepted(result jsonrpc.Value) {
	took := time.Since(co.instance.started)
	co.health.status.ReadyIn = took
	// Taking over a running process says nothing about a boot, and would push real ones out of the history.
	heir, mayInherit := co.link().(transport.Heir)
	joined := co.options.Start == server.Shared && took <= quickestBoot
	if !joined && (!mayInherit || !heir.Inherited()) {
		co.journal.RecordStart(took)
	}
	probed := len(co.handshake.waiting) > 0 && co.terms.request.Era == mcp.Modern
	co.handshake.accept(result)
	co.cache.markUnsaved()
	if probed {
		co.saveCatalogue() // the client may kill this process now that it has its answer
	}
}

func (co *coordinator) handshakeFinished() {
	if co.terms.request.Skipped() {
		co.toolsConfirmed()
		return
	}
	co.gate.settling.begin(co.cache.asksForRoots)
	co.subscriptions.connect()
	// Only once: a server that crashes over a list which nobody wants must still come up.
	all := !co.cache.exact && !co.learnedAll
	co.learnedAll = true
	co.lists.connect(all)
	if !co.lists.fetching() {
		co.saveCatalogue()
	}
}

func (co *coordinator) toolsConfirmed() {
	if co.health.state() == server.Stopped {
		return
	}
	co.supervisor.ready()
	co.gate.admitHeld()
	// For a client that skipped the handshake, the server counts as ready before it has been dialled.
	if link := co.link(); link != nil {
		co.auto.Ready(link)
	}
	if co.options.Start == server.Lazy && co.options.Idle > 0 {
		co.calls.lastFinished = time.Now()
		co.stopIfIdle()
	}
}

func (co *coordinator) listNeedsServer() { co.supervisor.ensureStarted() }

func (co *coordinator) listFetched(kind mcp.List, changed bool) {
	if changed {
		co.cache.markUnsaved()
	}
	// The tools are stored without waiting for another list, which may never come.
	if kind == mcp.Tools || !co.lists.fetching() {
		co.saveCatalogue()
	}
	if kind == mcp.Tools {
		co.gate.admitHeld()
	}
	if !co.lists.fetching() && co.lists.known(mcp.Tools).Known() {
		co.handshake.standInTimer.stop()
	}
}

func (co *coordinator) saveCatalogue() { co.cache.save(co.handshake.refusal()) }

// chooseCatalogueByRoots asks the client for its roots, to find the catalogue that was learned with them.
func (co *coordinator) chooseCatalogueByRoots() {
	co.serverRequests.ask(mcp.ListRoots, func(reply jsonrpc.Message) {
		if !co.lists.awaitingRoots {
			return
		}
		co.cache.loadFor(catalog.Roots(reply.Body, co.config.Server.Dir))
		// What was deferred for any roots may have no exact catalogue for these.
		wronglyDeferred := co.auto != nil && co.health.state() == server.Idle && !co.auto.Defers(co.cache.found)
		if !co.lists.catalogued() || wronglyDeferred {
			co.supervisor.ensureStarted()
		}
		co.lists.serveAhead()
	})
}

func (co *coordinator) serverAwaitsRoots() bool {
	return co.serverRequests.awaits(func(method string) bool { return method == mcp.ListRoots })
}

func (co *coordinator) rootsAsked() { co.gate.settling.rootsAsked() }

func (co *coordinator) rootsGiven(result jsonrpc.Value) {
	co.gate.settling.rootsGiven()
	co.cache.rootsGiven(catalog.Roots(result, co.config.Server.Dir))
	co.lists.rootsGiven()
	if co.lists.process.connected && !co.lists.fetching() {
		co.saveCatalogue()
	}
}

func (co *coordinator) toolCallAnswered(outcome journal.Outcome) {
	co.health.endIncident()
	if outcome == journal.Succeeded {
		co.supervisor.policy.Served()
	}
}

func (co *coordinator) lastCallFinished() {
	co.turn.Release()
	if !co.supervisor.restartDue {
		return
	}
	// The reply that has just come must leave first.
	co.afterPlain(0, func() {
		if co.supervisor.restartDue {
			co.supervisor.replace()
		}
	})
}

// stopIfIdle stops a lazy server once it has gone unused for long enough.
func (co *coordinator) stopIfIdle() {
	wait := co.options.Idle - time.Since(co.calls.lastFinished)
	if co.calls.inFlight > 0 || co.waiting() || co.subscriptions.needServer() {
		wait = co.options.Idle
	}
	if wait > 0 {
		co.idleTimer = co.afterPlain(wait, co.stopIfIdle)
		return
	}
	co.journal.Eventf("stopped after %s unused", text.Duration(co.options.Idle))
	co.supervisor.rest()
}

func (co *coordinator) serverHung(err error) {
	if shared, ok := co.link().(transport.Shared); ok {
		shared.Condemn()
	}
	co.supervisor.fail(lifecycle.Crashed, err)
}

func (co *coordinator) undelivered(failure jsonrpc.Failure) {
	c := co.calls.take(failure.ID)
	linkIsEnding := errors.Is(failure.Err, transport.ErrSessionLost) || errors.Is(failure.Err, transport.ErrNeedsLogin) ||
		errors.Is(failure.Err, transport.ErrHung)
	switch {
	case c == nil && co.instance.bridge != nil && !linkIsEnding:
		// The request was the bridge's own, which may be on behalf of one of the client's.
		co.instance.bridge.FromServer(co.failureAsReply(failure))
	case c == nil:
	case !c.own:
		co.gate.undelivered(c, failure)
	case mcp.Lookup(c.method).Kind == mcp.KindHandshake && !errors.Is(failure.Err, transport.ErrHung):
		co.supervisor.fail(co.supervisor.endOf(failure.Err), failure.Err)
	case !linkIsEnding:
		co.answer(c, co.failureAsReply(failure))
	}
}

func (co *coordinator) failureAsReply(failure jsonrpc.Failure) jsonrpc.Message {
	said := fmt.Sprintf("MCP server %q %s", co.name, co.health.forModel(co.quote(failure.Err)))
	return jsonrpc.NewError(failure.ID, jsonrpc.CodeInternal, said, nil)
}

func (co *coordinator) linkEnded(err error) {
	_, exited := errors.AsType[*transport.ExitError](err)
	end := co.supervisor.endOf(err)
	switch {
	case co.health.state() == server.Stopped:
	case exited && co.negotiator.explainsExit(err):
		return
	case errors.Is(err, transport.ErrShortcutFailed) && !co.supervisor.policy.StartHasFailed():
		co.journal.Eventf("%v; trying its command as it is written", err)
		co.supervisor.policy.CountStart()
		co.supervisor.replace()
		return
	case errors.Is(err, transport.ErrSessionLost) && co.instance.ready && (co.instance.mayHoldState || !co.renewed):
		co.renewed = true
		co.journal.Eventf("%v; opening a new one", err)
		co.supervisor.replace()
		return
	case end == lifecycle.Left && (co.waiting() || co.supervisor.restartDue):
		end = lifecycle.Crashed // so that it is started again for what is waiting, but not without end
	case end == lifecycle.Left && co.calls.inFlight > 0:
		co.health.incident(co.health.describe(err))
	}
	co.supervisor.fail(end, err)
}

func (co *coordinator) instanceGone(gone *instance, cause string) {
	// The modern era has no sessions to lose. But a local process that serves one client may still hold an open page.
	stateful := !co.negotiator.machine.Modern() || co.config.Server.URL == "" && !co.role.Pooled
	if stateful && gone.mayHoldState {
		co.guard.StateLost()
	}
	if co.calls.abandon(cause, stateful) {
		co.guard.StateLossTold()
	}
	co.turn.Release()
	co.auto.Gone()
	co.idleTimer.stop()
	co.gate.settling.stop()
	co.negotiator.disconnect()
	co.subscriptions.disconnect()
	co.serverRequests.abandon()
	co.lists.disconnect()
}

func (co *coordinator) waitsForServer() bool {
	return co.negotiator.machine.Phase() == handshake.Asking || co.lists.process.confirming
}

func (co *coordinator) startMustNotRepeat() bool {
	return co.checking || co.handshake.clientSeesFailedStart()
}

func (co *coordinator) startFailed(err error) {
	if co.health.state() != server.NeedsLogin {
		co.journal.RecordFailedStart()
	}
	if co.role.Member || co.checking || !co.handshake.clientSeesFailedStart() {
		return
	}
	co.journal.RecordAbsence()
	select {
	case co.fatal <- &FatalError{err, fmt.Sprintf("server %q %s", co.name, co.health.status.Cause)}:
	default:
	}
}

// stopWaiting answers all that waits for a server that is not coming now.
func (co *coordinator) stopWaiting() {
	co.gate.refuseHeld()
	switch {
	case !co.handshake.clientSeesFailedStart():
		co.handshake.standIn()
	case co.role.Member && co.health.state() != server.Stuck:
		for _, c := range append(co.handshake.takeWaiting(), co.lists.takeAllWaiters()...) {
			co.refusals.notSent(c, "")
		}
	}
}
