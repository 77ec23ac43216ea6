package lifecycle

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/backoff"
)

// An End is the way in which a process ended.
type End uint8

// The ends.
const (
	// Left means that a ready server exited with 0, or was ended by another's SIGTERM.
	// It may be saving memory, or giving way to another instance.
	Left End = iota + 1
	// Crashed means that a ready server ended in any other way, or that a process hung.
	Crashed
	// FailedToStart means that the server ended before it was ready.
	FailedToStart
	// CannotStart is FailedToStart where a second try would only repeat the first.
	CannotStart
	// WantsLogin means that a remote server waits for the user to sign in.
	WantsLogin
)

const (
	// maxCrashes is how often a server is restarted unasked, with no successful call in between.
	maxCrashes = 3
	// maxFailedStarts is small because each try may be a refused password or a new browser tab.
	maxFailedStarts = 2
	// retryPause lets a port or a lock of the failed start come free.
	retryPause = 100 * time.Millisecond
)

// callPause spaces the starts that calls ask for, once preheat has given up.
var callPause = backoff.Policy{First: time.Second, Longest: 30 * time.Second}

// A Policy decides when a server is started again. The zero Policy is that of a server that has never failed.
type Policy struct {
	crashes      int // since the last successful call
	failedStarts int // since the server was last ready
	notBefore    time.Time
}

// Ended returns the event that an end calls for. For [Retry] it also returns the pause before the next start.
func (p *Policy) Ended(end End, now time.Time) (Event, time.Duration) {
	switch end {
	case Left:
		return Rest, 0
	case WantsLogin:
		return NeedLogin, 0
	case Crashed:
		p.crashes++
		if p.crashes <= maxCrashes {
			return Retry, 0
		}
		p.notBefore = now.Add(callPause.Pause(p.crashes - maxCrashes))
	case FailedToStart, CannotStart:
		p.failedStarts++
		if end == FailedToStart && p.failedStarts < maxFailedStarts {
			return Retry, retryPause
		}
		p.notBefore = now.Add(callPause.Pause(p.failedStarts - maxFailedStarts + 1))
	}
	return GiveUp, 0
}

// PauseLeft returns how long a call must wait before a server that was given up is started for it.
func (p *Policy) PauseLeft(now time.Time) time.Duration { return max(p.notBefore.Sub(now), 0) }

// CountStart notes a start that ended early but may not have failed, so that it uses up a try.
func (p *Policy) CountStart() { p.failedStarts++ }

// StartHasFailed reports whether a start has failed since the server was last ready.
func (p *Policy) StartHasFailed() bool { return p.failedStarts > 0 }

// Ready notes a start that succeeded.
func (p *Policy) Ready() { p.failedStarts = 0 }

// Served notes a successful call.
func (p *Policy) Served() { p.crashes = 0 }
