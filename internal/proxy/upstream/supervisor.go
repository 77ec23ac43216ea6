package upstream

import (
	"context"
	"errors"
	"time"

	"github.com/preheat-mcp/preheat/internal/proxy/upstream/lifecycle"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// longestHeldPause is the longest pause before a start that a call waits out. Past it, the call is refused at once.
const longestHeldPause = 5 * time.Second

// A supervisor starts the server, and starts it again by the rules of package lifecycle.
type supervisor struct {
	*core
	health *health
	dial   transport.Dialer
	events supervisorEvents

	policy   lifecycle.Policy
	watch    *startWatch     // of the running instance, until it is ready
	retry    *timer          // starts the next instance
	lastGone <-chan struct{} // closed once the latest instance has ended

	starts       int
	failedStarts int
	// restartDue means that the server is to be replaced once its calls in flight have finished.
	restartDue bool
}

// supervisorEvents are told when an instance comes and goes.
type supervisorEvents interface {
	instanceEvents
	instanceStarted()
	// instanceGone is called once the instance is no longer the current one. The cause is for calls that were in flight.
	instanceGone(gone *instance, cause string)
	// waitsForServer reports whether a start waits for the server, rather than for the client.
	waitsForServer() bool
	// startMustNotRepeat reports whether a failed start is final.
	startMustNotRepeat() bool
	// startFailed is called after each failed start.
	startFailed(error)
	// stopWaiting is called when waiting for the server has become pointless for now.
	stopWaiting()
}

// ensureStarted boots a server that is not on its way already.
func (s *supervisor) ensureStarted() {
	switch s.health.state() {
	case server.Idle:
		s.start(0)
	case server.NeedsLogin:
		s.health.move(lifecycle.Retry)
		s.restartAfter(0)
	case server.Failed:
		if pause := s.policy.PauseLeft(time.Now()); pause <= longestHeldPause {
			s.health.move(lifecycle.Retry)
			s.restartAfter(pause)
		}
	default:
		if s.instance != nil {
			s.instance.hurry()
		}
	}
}

// start boots the server after a delay, which ends early if a call needs the server.
func (s *supervisor) start(delay time.Duration) {
	s.retry.stop()
	s.health.move(lifecycle.Start)
	ctx, cancel := context.WithCancel(context.Background())
	in := &instance{core: s.core, events: s.events, cancel: cancel, needed: make(chan struct{}), gone: make(chan struct{}), started: time.Now()}
	request := s.terms.request
	previous := s.lastGone
	due := in.started
	s.instance = in
	s.lastGone = in.gone
	s.starts++
	s.health.publish()
	s.background.Add(1)
	in.begin = time.AfterFunc(delay, func() {
		defer s.background.Done()
		if delay > 0 {
			s.turn.Wait(due, in.needed)
		}
		in.run(ctx, s.dial, request, previous)
	})
	s.watch = watchStart(s)
	s.events.instanceStarted()
}

func (s *supervisor) restartAfter(pause time.Duration) {
	restart := func() {
		s.health.status.Restarts++
		s.start(0)
	}
	if pause == 0 {
		restart()
		return
	}
	s.health.publish()
	s.retry = s.after(pause, restart)
}

// ready notes that the running instance can take calls.
func (s *supervisor) ready() {
	s.instance.ready = true
	s.watch.stop()
	s.policy.Ready()
	s.journal.Eventf("ready in %s", text.Duration(s.health.status.ReadyIn))
	s.health.move(lifecycle.BecomeReady)
	s.health.publish()
}

// retire lets go of the running instance. The cause is for calls that were in flight.
func (s *supervisor) retire(cause string) {
	gone := s.instance
	s.instance = nil
	s.restartDue = false
	s.health.status.PID = 0
	s.watch.stop()
	gone.end()
	s.events.instanceGone(gone, cause)
}

// replace swaps the instance for a new one, which is no failure.
func (s *supervisor) replace() {
	s.retire("was stopped")
	if s.health.state() != server.Stopped {
		s.start(0)
	}
}

// restart replaces the server because the user asked for it, and reports whether there was one to replace.
func (s *supervisor) restart(reason string, callsInFlight bool) bool {
	if s.health.state() == server.Idle || s.health.state() == server.Stopped {
		return false
	}
	s.journal.Eventf("restarting: %s", reason)
	s.policy = lifecycle.Policy{}
	s.health.endIncident()
	switch {
	case s.instance == nil:
		s.start(0)
	case callsInFlight && (!s.restartDue || reason != journal.RestartAsked):
		s.restartDue = true
	default:
		s.replace()
	}
	return true
}

// rest ends the instance until a call needs another, which is no failure.
func (s *supervisor) rest() {
	s.retire("was stopped")
	if s.health.state() != server.Stopped {
		s.health.move(lifecycle.Rest)
		s.health.publish()
	}
}

// fail ends the instance over err, tells whoever waits, and decides about another.
func (s *supervisor) fail(end lifecycle.End, err error) {
	if s.health.state() == server.Stopped {
		s.retire("was stopped at the end of the session")
		return
	}
	if end == lifecycle.FailedToStart && s.events.startMustNotRepeat() {
		end = lifecycle.CannotStart
	}
	event, pause := s.policy.Ended(end, time.Now())
	// A process that hung is replaced under the calls that wait for it, for as long as tries are left.
	startFailed := !s.instance.ready && (end != lifecycle.Crashed || event == lifecycle.GiveUp)
	cause := s.health.describe(err)
	s.health.move(event)
	s.health.status.Cause = cause
	s.journal.Eventf("%s: %s", s.health.state(), cause)
	s.retire(cause)
	s.health.publish()
	if end != lifecycle.Left {
		s.health.incident(cause)
	}
	if startFailed {
		s.failedStarts++
		s.events.startFailed(err)
	}
	if startFailed || s.health.needsUser() {
		s.events.stopWaiting()
	}
	if event == lifecycle.Retry {
		s.restartAfter(pause)
	}
}

// endOf says what kind of end err is for the running instance.
func (s *supervisor) endOf(err error) lifecycle.End {
	exit, exited := errors.AsType[*transport.ExitError](err)
	switch {
	case errors.Is(err, transport.ErrNeedsLogin):
		return lifecycle.WantsLogin
	case errors.Is(err, transport.ErrCannotStart):
		return lifecycle.CannotStart
	case errors.Is(err, transport.ErrHung) && !s.checking:
		return lifecycle.Crashed
	case !s.instance.ready:
		return lifecycle.FailedToStart
	case exited && exit.Voluntary():
		return lifecycle.Left
	}
	return lifecycle.Crashed
}

// hasGivenUp reports whether waiting for the server is known to be pointless for now.
func (s *supervisor) hasGivenUp() bool {
	return s.health.needsUser() || s.health.state() == server.Stuck && s.watch.refusing
}

// close ends the server with its session. A boot that is under way may be left to finish,
// since the next session needs its catalogue, and killing an installer damages its cache.
func (s *supervisor) close(catalogueKnown bool) {
	booting := s.health.state() == server.Starting || s.health.state() == server.Stuck
	listing := s.health.state() == server.Ready && !catalogueKnown
	mayFinish := (booting || listing) && !s.hasGivenUp() && !s.checking && s.failedStarts == 0
	s.retry.stop()
	s.watch.stop()
	s.health.move(lifecycle.Close)
	s.health.publish()
	if s.instance == nil {
		return
	}
	if mayFinish {
		s.instance.beforeClose = func(link transport.Link) {
			if detacher, ok := link.(transport.Detacher); ok {
				detacher.Detach(catalogueKnown)
			}
		}
	}
	s.instance.end()
}
