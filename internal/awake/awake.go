// Package awake has a timer that counts only the time in which this process was running.
//
// After Ctrl-Z or a laptop's sleep an ordinary timer fires at once, before anyone has read what a
// server sent meanwhile. A timer that blames a server for its silence must be one of these.
package awake

import (
	"sync"
	"time"
)

const (
	// longestStep is the most that a suspension can take from a timer.
	longestStep = time.Second
	// tolerance is how late a step may end on a busy machine and still count.
	tolerance = 150 * time.Millisecond
)

// A Timer calls a function once enough time has counted. It is safe for concurrent use.
type Timer struct {
	expire func()
	paused func() bool

	mu       sync.Mutex
	timer    *time.Timer
	step     time.Duration
	left     time.Duration // 0 once the timer has fired or was stopped
	stepFrom time.Time
}

// AfterFunc calls expire on its own goroutine once the process has been running for d.
func AfterFunc(d time.Duration, expire func()) *Timer { return AfterFuncUnless(d, nil, expire) }

// AfterFuncUnless is [AfterFunc], but leaves out the time in which paused reports true as well.
// paused is called now and then from another goroutine, and must not block.
func AfterFuncUnless(d time.Duration, paused func() bool, expire func()) *Timer {
	t := &Timer{expire: expire, paused: paused}
	t.Reset(d)
	return t
}

// Reset starts the count again.
func (t *Timer) Reset(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = max(d, 1)
	t.step = min(t.left/4+1, longestStep)
	t.beginStep()
}

// Stop ends the count. It does nothing to a nil Timer.
func (t *Timer) Stop() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = 0
	t.timer.Stop()
}

func (t *Timer) beginStep() {
	t.stepFrom = time.Now()
	if t.timer == nil {
		t.timer = time.AfterFunc(min(t.step, t.left), t.endStep)
		return
	}
	t.timer.Reset(min(t.step, t.left))
}

func (t *Timer) endStep() {
	if t.count() {
		t.expire()
	}
}

// count takes the step that has just ended off the time left, and reports whether that was the last.
func (t *Timer) count() (expired bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left == 0 {
		return false
	}
	took := time.Since(t.stepFrom)
	suspended := took > min(t.step, t.left)+tolerance
	if !suspended && (t.paused == nil || !t.paused()) {
		t.left -= min(took, t.left)
	}
	if t.left == 0 {
		return true
	}
	t.beginStep()
	return false
}
