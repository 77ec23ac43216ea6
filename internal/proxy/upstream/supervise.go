package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	maxFailures  = 5
	quickFailure = 10 * time.Second // a server that lasted longer starts a new count
	firstBackoff = 100 * time.Millisecond
)

// A supervisor starts the server, and starts it again.
type supervisor struct {
	life      *life
	lastGone  <-chan struct{}
	lives     int
	retry     *time.Timer
	idleTimer *time.Timer
	lastUsed  time.Time

	failures      int  // quick ones, in a row
	setbacks      int  // starts that failed, ever
	unstartable   bool // the last start failed
	inIncident    bool // the user has been told, and the server has not been well since
	presumeLegacy bool // the server exited over server/discover, as some legacy ones do
	stateLost     bool // a server that may have held state is gone, and the client does not know
}

// demand boots a server that is not on its way already.
func (u *Upstream) demand() {
	switch u.status.State {
	case server.Idle:
		u.status.State = server.Starting
	case server.Failed, server.NeedsLogin:
		u.failures = maxFailures - 1 // one more try, and no new crash loop
		u.status.State = server.Restarting
		u.status.Restarts++
	default:
		if u.life != nil {
			u.life.hurry()
		}
		return
	}
	u.boot()
}

func (u *Upstream) boot() { u.bootAfter(0) }

func (u *Upstream) bootAfter(bootDelay time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	l := &life{u: u, cancel: cancel, gone: make(chan struct{}), started: time.Now()}
	l.active = l.started
	opening, previous := u.opening, u.lastGone
	u.life, u.lastGone = l, l.gone
	u.lives++
	u.publish()
	u.background.Add(1)
	l.begin = time.AfterFunc(bootDelay, func() {
		defer u.background.Done()
		l.run(ctx, opening, previous)
	})
	u.watchStart(l)
	u.handshake(l)
}

// retire lets go of the present life, and settles all that depended on it. The cause is for
// calls that were in flight.
func (u *Upstream) retire() { u.retireWith("was stopped") }

func (u *Upstream) retireWith(cause string) {
	l := u.life
	u.life, u.status.PID = nil, 0
	l.end()
	l.stopTimers()
	u.stateLost = u.stateLost || l.called && !l.modern
	u.abandonPending(cause, !l.modern)
	u.abandonQuestions()
	u.abandonFetches()
}

// replace swaps the server for a new one, which is no failure.
func (u *Upstream) replace() {
	if u.retire(); u.status.State == server.Stopped {
		return
	}
	if u.status.State == server.Ready {
		u.status.State = server.Starting
	}
	u.boot()
}

// ended takes the end of the present life's link.
func (u *Upstream) ended(err error) {
	l := u.life
	var exit *transport.ExitError
	exited := errors.As(err, &exit)
	switch {
	case u.status.State == server.Stopped:
		u.fail(err)
	case exited && l.probeID != 0 && l.phase <= refused && u.refusal != nil:
		u.diedOfProbe(err)
	case exited && l.probing && l.phase == opening && (u.welcome == nil || u.opening.Era == mcp.Legacy):
		u.presumeLegacy = true
		u.diedOfProbe(err)
	case errors.Is(err, transport.ErrSessionLost) && l.phase == serving && (l.useful || u.failures == 0):
		u.Journal.Eventf("%v; opening a new one", err)
		u.failures = 1
		u.replace()
	default:
		// A server that was modern may have gone back, and then no start would ever succeed.
		u.presumeLegacy = exited && l.probing && u.failures > 0
		u.fail(err)
	}
}

// diedOfProbe starts again after an exit that may be a legacy server's way to refuse discover.
// If it is a real failure, the next life will show that.
func (u *Upstream) diedOfProbe(err error) {
	u.Journal.Eventf("%v after server/discover; taking it for a legacy server", err)
	cause := u.describe(err, time.Since(u.life.started))
	u.retire()
	if !u.options.Modern {
		said := fmt.Sprintf("MCP server %q %s", u.Server.Name, cause)
		u.answerOpenings(mcp.Discover, jsonrpc.NewError(nil, jsonrpc.CodeMethodNotFound, said, nil))
	}
	if u.setState(server.Idle); u.opening.Era == mcp.Legacy || u.wantsBridge() {
		u.greeted = u.greeted || u.wantsBridge()
		u.demand()
	}
}

// A hopelessError is a failure that another try would only repeat, slowly.
type hopelessError struct{ error }

// fail ends the present life over err, tells whoever waits, and decides about another.
func (u *Upstream) fail(err error) {
	if u.status.State == server.Stopped {
		u.retireWith("was stopped at the end of the session")
		return
	}
	l := u.life
	wasServing := l.phase == serving
	if wasServing && (l.useful || time.Since(l.readyAt) > quickFailure) {
		u.failures = 0
	}
	if u.failures++; !wasServing {
		u.setbacks++
	}
	u.unstartable = !wasServing
	u.status.Cause = u.describe(err, time.Since(l.started))
	unanswered := u.options.Required && !u.welcomeLive
	switch {
	case errors.Is(err, transport.ErrNeedsLogin):
		u.status.State = server.NeedsLogin
	case u.failures >= maxFailures || unanswered || u.Checking ||
		errors.Is(err, transport.ErrCannotStart) || errors.As(err, new(hopelessError)):
		u.status.State = server.Failed
	default:
		u.status.State = server.Restarting
		u.retry = u.after(u.backoff(wasServing), u.restart)
	}
	u.Journal.Eventf("%s: %s", u.status.State, u.status.Cause)
	u.retireWith(u.status.Cause)
	u.publish()
	u.incident(u.status.Cause)
	if unanswered && !u.role.Member && !u.Checking {
		select {
		case u.fatal <- &FatalError{err, fmt.Sprintf("server %q %s", u.Server.Name, u.status.Cause)}:
		default:
		}
	}
	if !wasServing || u.status.State != server.Restarting {
		u.release()
	}
}

// A FatalError is the failure of a required server to start. It unwraps to what the link said.
type FatalError struct {
	err  error
	text string
}

func (e *FatalError) Error() string { return e.text }
func (e *FatalError) Unwrap() error { return e.err }

func (u *Upstream) backoff(wasServing bool) time.Duration {
	if wasServing && u.failures == 1 {
		return 0
	}
	return firstBackoff << (u.failures - 1)
}

func (u *Upstream) restart() {
	if u.status.State == server.Restarting && u.life == nil {
		u.status.Restarts++
		u.boot()
	}
}

// describe words the end of a life, to follow the server's name.
func (u *Upstream) describe(err error, age time.Duration) string {
	cause := u.quote(err)
	var exit *transport.ExitError
	if errors.As(err, &exit) {
		cause += " after " + text.Duration(age)
	}
	if tail := u.Journal.Tail(); tail != "" {
		cause += "; last output: " + tail
	}
	return cause
}

// quote makes an error that may hold a server's words fit to show.
func (u *Upstream) quote(err error) string {
	return text.Clip(u.Secrets.Line(err.Error()), 2000)
}

// incident raises the alarm, once for each spell of being missing.
func (u *Upstream) incident(cause string) {
	if !u.inIncident {
		u.inIncident = true
		event := u.status
		event.Cause = cause
		u.Journal.Incident(event)
	}
}

func (u *Upstream) becomeReady() {
	l := u.life
	if u.status.State == server.Stopped {
		return
	}
	l.phase, l.readyAt, u.unstartable = serving, time.Now(), false
	l.stopTimers()
	// A server that dies again as soon as it is up is still the same incident.
	if u.inIncident {
		u.afterIn(l, quickFailure, func() { u.inIncident = false })
	}
	u.Journal.Eventf("ready in %s", text.Duration(u.status.ReadyIn))
	u.setState(server.Ready)
	u.admitHeld()
	if u.options.Start == server.Lazy && u.options.Idle > 0 {
		u.lastUsed = l.readyAt
		u.watchIdle(l)
	}
}

// watchIdle stops a lazy server once it has gone unused for long enough.
func (u *Upstream) watchIdle(l *life) {
	if u.life != l || u.status.State != server.Ready {
		return
	}
	wait := u.options.Idle - time.Since(u.lastUsed)
	if u.busy() || u.subscribed() {
		wait = u.options.Idle
	}
	if wait > 0 {
		u.idleTimer = u.after(wait, func() { u.watchIdle(l) })
		return
	}
	u.Journal.Eventf("stopped after %s unused", text.Duration(u.options.Idle))
	u.retire()
	u.setState(server.Idle)
}
