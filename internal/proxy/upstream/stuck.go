package upstream

import (
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	lookEvery  = time.Second      // between looks at a starting server
	quietLimit = 10 * time.Second // without output or CPU time, a start may be stuck
)

// watchStart tells a slow start from a stuck one, and ends one that never finishes.
// Nothing is looked at once the server has answered.
func (u *Upstream) watchStart(l *life) {
	u.afterIn(l, u.options.StartTimeout, func() {
		if l.owesAnswer() {
			u.fail(hopelessError{fmt.Errorf("did not answer within the start timeout of %s and was stopped; %s",
				text.Duration(u.options.StartTimeout), l.signsOfLife())})
		}
	})
	var look *time.Timer
	look = time.AfterFunc(lookEvery, func() {
		u.mu.Lock()
		srv := l.link
		u.mu.Unlock()
		var vitals transport.Vitals
		if srv != nil {
			vitals = srv.Vitals()
		}
		slowest := u.slowestStart()
		u.do(func() {
			if u.life == l && l.phase != serving && u.status.State != server.Stopped {
				u.judge(l, vitals, slowest)
				look.Reset(lookEvery)
			}
		})
	})
	l.timers = append(l.timers, look)
}

// owesAnswer reports whether the start waits for the server, rather than for the client.
func (l *life) owesAnswer() bool { return l.phase == opening || l.phase == confirming }

func (l *life) signsOfLife() string {
	if quiet := time.Since(l.active); quiet > 2*lookEvery || l.active.Equal(l.started) {
		return "it was still running, with no output and no CPU time for " + text.Duration(quiet)
	}
	return "it was still at work"
}

func (u *Upstream) judge(l *life, vitals transport.Vitals, slowest time.Duration) {
	if vitals.LastOutput.After(l.active) {
		l.active = vitals.LastOutput
	}
	if vitals.CPU != l.cpu || !l.owesAnswer() {
		l.cpu, l.active = vitals.CPU, time.Now()
	}
	quiet := time.Since(l.active)
	stuck := quiet >= quietLimit && time.Since(l.started) > 3*slowest
	switch {
	case stuck && u.status.State != server.Stuck:
		u.status.Cause = u.describe(fmt.Errorf("is running but has not answered, with no output and no CPU time for %s",
			text.Duration(quiet)), 0)
		u.Journal.Eventf("stuck: %s", u.status.Cause)
		u.setState(server.Stuck)
		if u.givenUp() {
			u.incident(u.status.Cause)
			u.release()
		}
	case !stuck && u.status.State == server.Stuck:
		u.setState(server.Starting)
	}
}

// givenUp reports whether waiting for the server is known to be pointless for now.
// Without a record, stuck is only a label: a first start may install packages in silence.
func (u *Upstream) givenUp() bool {
	switch u.status.State {
	case server.Stuck:
		return u.slowestStart() > 0
	case server.Restarting:
		return u.life == nil && u.unstartable
	case server.Failed, server.NeedsLogin, server.Stopped:
		return true
	default:
		return false
	}
}

func (u *Upstream) readHistory() []time.Duration {
	return slices.Sorted(slices.Values(u.Journal.Starts()))
}

// slowestStart returns the slowest recorded start, or 0. It needs no lock.
func (u *Upstream) slowestStart() time.Duration {
	if starts := u.history(); len(starts) > 0 {
		return starts[len(starts)-1]
	}
	return 0
}

func (u *Upstream) recordStart(took time.Duration) {
	// Taking a kept process says nothing about a boot, and would push real ones out of the history.
	if !u.options.Start.Kept() || took > 50*time.Millisecond {
		u.Journal.RecordStart(took)
	}
}
