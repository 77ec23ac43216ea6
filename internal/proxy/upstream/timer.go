package upstream

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
)

// A timer runs a function as [core.do] does. Once it is stopped under the lock, the function does not run.
type timer struct {
	stopClock func()
	stopped   bool
}

// after starts a timer that leaves out the time in which preheat is suspended.
func (c *core) after(d time.Duration, f func()) *timer { return c.afterUnless(d, nil, f) }

// afterSilence starts a timer that blames the server for d of silence. It also leaves out the time
// in which the client is not reading, since nothing that the server sends is read then either.
func (c *core) afterSilence(d time.Duration, f func()) *timer {
	return c.afterUnless(d, c.waitsForClient, f)
}

func (c *core) afterUnless(d time.Duration, paused func() bool, f func()) *timer {
	t := &timer{}
	t.stopClock = awake.AfterFuncUnless(d, paused, func() { c.fire(t, f) }).Stop
	return t
}

// afterPlain starts a timer by the ordinary clock, which wakes the process only once.
func (c *core) afterPlain(d time.Duration, f func()) *timer {
	t := &timer{}
	clock := time.AfterFunc(d, func() { c.fire(t, f) })
	t.stopClock = func() { clock.Stop() }
	return t
}

func (c *core) fire(t *timer, f func()) {
	c.do(func() {
		if !t.stopped {
			t.stopped = true
			f()
		}
	})
}

// waitsForClient needs no lock.
func (c *core) waitsForClient() bool { return c.clientFlushes.Load() > 0 }

// stop does nothing to a nil timer.
func (t *timer) stop() {
	if t != nil {
		t.stopped = true
		t.stopClock()
	}
}

// running reports whether the timer has yet to fire. A nil timer is not running.
func (t *timer) running() bool { return t != nil && !t.stopped }
