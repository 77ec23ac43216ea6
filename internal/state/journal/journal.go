// Package journal keeps what is known of a running server: its log, its row in `preheat status`,
// its failures, its calls in flight, and its part of the record of usage.
//
// A session writes through [Open]; commands read with [Rows], [Failures], [Notices] and [OpenLog].
// Writing never waits for a disk or a pipe, everything written is masked and bounded, and a state
// folder that cannot be written costs one line on stderr.
package journal

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	// soon keeps disk work off the CPU while a launch answers its client, and batches what follows.
	soon = 20 * time.Millisecond
	// eventually is for calls, which come too often to write each time.
	eventually = time.Second
	// closeWait bounds how long Close waits for a disk, and stderrWait for a reader of stderr.
	closeWait  = 2 * time.Second
	stderrWait = 100 * time.Millisecond

	maxField = 2000
	// formatVersion is the version of every file that this package stores.
	formatVersion = 1
)

// A Journal is the record of one server in one session. It is a [transport.Output], and safe for
// concurrent use. A method waits for I/O only if it says so. While nothing happens it has no goroutine.
//
// Each of its parts owns its state and its lock, and has a write method with which the flusher takes
// what is pending to the disk. The journal's own methods are those that concern several parts.
type Journal struct {
	*common
	*output
	*statusRow
	*history
	*recorder
	*flightWatch
	*restarter
	incidents *incidents
}

// common is what all parts of a journal know.
type common struct {
	home    state.Dir
	server  server.Spec
	entry   func() string // the server's ID
	session string
	secrets *secret.Set
	flusher *flusher

	clientSession atomic.Pointer[string]
	closed        atomic.Bool
	ctx           context.Context
	cancel        context.CancelFunc
}

// Open starts the journal of a server, without any I/O. The server's stderr is passed on to stderr,
// which may be nil. If journals share it, it must be safe for concurrent use, as a file is.
func Open(home state.Dir, s server.Spec, secrets *secret.Set, stderr io.Writer) *Journal {
	c := &common{home: home, server: s, entry: sync.OnceValue(s.ID), secrets: secrets}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	parentPID() // now, while the parent is still there
	j := &Journal{common: c, restarter: new(restarter)}
	j.output = &output{common: c, stderr: &relay{to: stderr, secrets: secrets}}
	j.statusRow = &statusRow{common: c, row: Row{Started: time.Now()}}
	j.history = &history{common: c}
	j.recorder = &recorder{common: c, history: j.history}
	j.incidents = &incidents{common: c, alarm: alarm{server: s, log: j.output}}
	j.flightWatch = &flightWatch{common: c, show: j.showInFlight, overdue: j.reportOverdue}
	join(j)
	return j
}

// Publish sets the server's row in `preheat status`. A journal has no row before the first call.
func (j *Journal) Publish(status server.Status) {
	before := j.setStatus(status)
	if status.State == server.Ready && before.State != server.Ready {
		j.setStartOutcome(startSucceeded)
	}
	j.followStatus(before, status)
	j.incidents.follow(status)
}

// Keep marks the row as a process that the keeper holds, with this many sessions on it.
func (j *Journal) Keep(sessions int) {
	before := j.setKept(sessions)
	if sessions > max(before, 1) {
		j.count(func(span *usage.Span) { span.SessionsSharing++ })
	}
}

// RecordStart records how long the server took to become ready.
func (j *Journal) RecordStart(took time.Duration) {
	j.addStart(took)
	j.count(func(span *usage.Span) { span.Starts.Add(took) })
}

// RecordFailedStart records a start that did not get the server ready.
func (j *Journal) RecordFailedStart() {
	j.setStartOutcome(startFailed)
	j.countFailedStart()
}

// Incident records a failure for `preheat status`, and runs the server's --on-failure command.
// What is published next tells how the incident ended.
func (j *Journal) Incident(status server.Status) {
	j.incidents.open(status)
	j.countIfCrash()
}

// CountCall notes that a call has been sent. The call must be among those that are listed as in flight by then.
func (j *Journal) CountCall() {
	j.countSentCall()
	j.lookAfter(firstLook)
}

// RecordCall records a finished call of a tool. It is on the relay's path, so it only adds to some counters.
func (j *Journal) RecordCall(call Call) {
	j.addCall(call)
	if call.Took < firstLook {
		return
	}
	// A slow call may be shown as in flight, or even as overdue.
	sent := time.Now().Add(-call.Took)
	j.hideInFlight(call.Tool, sent)
	j.incidents.endOverdue(call, sent)
}

func (j *Journal) reportOverdue(tool, cause string) {
	j.Eventf("overdue: %s", cause)
	j.incidents.openOverdue(tool, cause)
	j.count(func(span *usage.Span) { span.Overdue++ })
}

// Sync waits until what is pending is written, for a caller whose next step may be `preheat status`.
func (j *Journal) Sync() { within(closeWait, j.flusher.flush) }

// Close waits until what is pending is written, and takes the row away. Later calls on the journal do nothing.
func (j *Journal) Close() {
	j.endSession()
	wasClosed := j.closed.Swap(true)
	if wasClosed {
		return
	}
	j.cancel()
	j.stopLooking()
	within(closeWait, func() {
		j.flusher.leave(j)
		j.incidents.alarm.starting.Wait()
	})
	j.stderr.drain(stderrWait)
}

// write takes what is pending to the disk. Only the flusher calls it.
func (j *Journal) write() {
	j.warnOf(j.history.write())
	j.warnOf(j.incidents.write())
	j.warnOf(j.output.write())
	j.warnOf(j.recorder.write())
}

func (j *Journal) warnOf(err error) {
	if err != nil {
		j.Warn(fmt.Errorf("carrying on without logs and status: %w", err))
	}
}

// Context returns a context that ends when the journal is closed, for work that lasts as long as the session.
func (c *common) Context() context.Context { return c.ctx }

func (c *common) isOpen() bool { return !c.closed.Load() }

// update makes a change under a part's lock and has it written soon, unless the journal is closed.
func (c *common) update(mu *sync.Mutex, change func()) {
	mu.Lock()
	defer mu.Unlock()
	if c.isOpen() {
		change()
		c.flusher.schedule(soon)
	}
}

// field masks and bounds text that is to be stored.
func (c *common) field(s string) string { return text.Clip(c.secrets.Line(s), maxField) }

// within runs work, and waits for it no longer than limit.
func within(limit time.Duration, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	await(done, limit)
}

func await(done <-chan struct{}, limit time.Duration) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}
