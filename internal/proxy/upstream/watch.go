package upstream

import (
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/lifecycle"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	// lookEvery is the time between looks at a starting server.
	lookEvery = time.Second
	// stuckAfter is how long a start may show no output and no CPU time before it is called stuck.
	stuckAfter = 10 * time.Second
	// refuseAfter is how long that may last before calls are refused. A client would have waited
	// as long, and the server may be waiting for a sign-in in the browser.
	refuseAfter = 30 * time.Second
)

// A startWatch tells a slow start from a stuck one, and ends one that never finishes.
// Nothing is looked at once the server is ready.
type startWatch struct {
	*core
	health     *health
	supervisor *supervisor

	look     *awake.Timer
	timeout  *timer
	stopped  bool
	last     transport.Vitals
	age      time.Duration // both count looks, so a suspension adds nothing to them
	quiet    time.Duration
	refusing bool // it has been stuck for long enough to refuse calls
}

func watchStart(s *supervisor) *startWatch {
	w := &startWatch{core: s.core, health: s.health, supervisor: s}
	w.timeout = s.after(s.options.StartTimeout, w.timeOut)
	w.look = awake.AfterFunc(lookEvery, w.takeALook)
	return w
}

// stop does nothing to a nil watch.
func (w *startWatch) stop() {
	if w != nil {
		w.stopped = true
		w.timeout.stop()
		w.look.Stop()
	}
}

// atWork reports whether a start is under way, and has lately shown signs of work.
func (w *startWatch) atWork() bool { return w != nil && !w.stopped && w.quiet <= 2*lookEvery }

// takeALook is called without the lock, since reading a process tree's CPU time takes a while.
func (w *startWatch) takeALook() {
	w.mu.Lock()
	link := w.link()
	w.mu.Unlock()
	// A dial may wait for an earlier session's install. There is no process to blame until it has ended.
	vitals := transport.Vitals{LastOutput: time.Now()}
	if link != nil {
		vitals = link.Vitals()
	}
	w.do(func() {
		if !w.stopped {
			w.look.Reset(lookEvery)
			w.judge(vitals)
		}
	})
}

func (w *startWatch) judge(vitals transport.Vitals) {
	w.age += lookEvery
	w.quiet += lookEvery
	if vitals.CPU != w.last.CPU || vitals.LastOutput.After(w.last.LastOutput) || !w.supervisor.events.waitsForServer() {
		w.quiet = 0
	}
	w.last = vitals
	slowest := w.health.slowestStart()
	stuck := w.quiet >= stuckAfter && w.age > 3*slowest
	// Without a record, stuck is only a label: a first start may install packages in silence.
	refusing := stuck && w.quiet >= refuseAfter && slowest > 0
	switch {
	case stuck && w.health.state() != server.Stuck:
		w.health.move(lifecycle.GoQuiet)
		w.noteSilence()
	case !stuck && w.health.state() == server.Stuck:
		w.health.move(lifecycle.Resume)
		w.health.publish()
	}
	beginsRefusing := refusing && !w.refusing
	w.refusing = refusing
	if beginsRefusing {
		w.noteSilence()
		w.health.incident(w.health.status.Cause)
		w.supervisor.events.stopWaiting()
	}
}

func (w *startWatch) noteSilence() {
	silence := fmt.Errorf("is running but has not answered, with no output and no CPU time for %s", text.Duration(w.quiet))
	w.health.status.Cause = w.health.describe(silence)
	w.journal.Eventf("stuck: %s", w.health.status.Cause)
	w.health.publish()
}

func (w *startWatch) timeOut() {
	if !w.supervisor.events.waitsForServer() {
		return
	}
	signs := "it was still at work"
	switch {
	case w.quiet == w.age:
		signs = "it was still running, with no output and no CPU time for " + text.Duration(w.options.StartTimeout)
	case !w.atWork():
		signs = "it was still running, with no output and no CPU time for " + text.Duration(w.quiet)
	}
	w.supervisor.fail(lifecycle.CannotStart, fmt.Errorf("did not answer within the start timeout of %s and was stopped; %s",
		text.Duration(w.options.StartTimeout), signs))
}
