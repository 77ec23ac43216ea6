// Package journal keeps the record of a server: its log, its row in `preheat status`, its start
// times and its failures.
//
// A session writes through [Open]; commands read with [Rows], [Failures] and [OpenLog]. Writing
// never waits for a disk or a pipe, everything written is redacted and bounded, and a home that
// cannot be written costs one line on stderr.
package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	// soon keeps disk work off the CPU while a launch answers its client, and batches what follows.
	soon = 20 * time.Millisecond
	// eventually is for call counts, which change too often to write each time.
	eventually = time.Second
	// closeWait bounds how long Close waits for a disk, and stderrWait for a reader of stderr.
	closeWait  = 2 * time.Second
	stderrWait = 100 * time.Millisecond

	// burst is how many bytes of log are written at once, before the queue has to drop any.
	burst       = 256 << 10
	maxWarnings = 4
	// formatVersion is the version of every file that this package stores.
	formatVersion = 1
)

// A Journal is the record of one server in one session. It is a [transport.Output], and safe for
// concurrent use. Only Starts, Sync and Close wait for I/O. While nothing happens it has no goroutine.
type Journal struct {
	desk    *desk
	server  server.Spec
	entry   func() string // the server's ID
	secrets *secret.Set
	stderr  *relay
	alarm   alarm

	calls    atomic.Int64
	counting atomic.Bool // a write of the count is on its way

	recording sync.Mutex // held while start times move to the disk; taken before mu

	mu       sync.Mutex
	closed   bool
	row      Row      // its State is empty until the first Publish
	incident *Failure // the latest
	pending  pending
	tail     tail
	warnings []string
}

// pending is what has yet to reach the disk.
type pending struct {
	log      queue
	starts   []time.Duration
	failures []Failure
}

// Open starts the record of s in h, without any I/O. The server's stderr is passed on to stderr,
// which may be nil. If journals share it, it must be safe for concurrent use, as a file is.
func Open(h state.Dir, s server.Spec, secrets *secret.Set, stderr io.Writer) *Journal {
	j := &Journal{server: s, entry: sync.OnceValue(s.ID), secrets: secrets, stderr: &relay{to: stderr, secrets: secrets}}
	j.row.Started = time.Now()
	join(h, j)
	return j
}

// Stderr records a line of the server's stderr, and passes it on.
func (j *Journal) Stderr(line []byte) {
	line = clip(line, j.secrets)
	j.log(fromStderr, line)
	j.stderr.pass(line)
}

// Noise records a line of the server's stdout that is not a message.
func (j *Journal) Noise(line []byte) { j.log(fromStdout, clip(line, j.secrets)) }

// Eventf records something that preheat saw or did.
func (j *Journal) Eventf(format string, args ...any) {
	j.log(fromPreheat, clip(fmt.Appendf(nil, format, args...), j.secrets))
}

// log is what a server that floods its stderr waits for, so it does little more than copy.
func (j *Journal) log(source string, line []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return
	}
	before := j.pending.log.size
	j.pending.log.push(time.Now().UnixMilli(), source, line)
	if before == 0 {
		j.desk.schedule(soon)
	} else if before < burst && j.pending.log.size >= burst {
		j.desk.schedule(0)
	}
	if source != fromPreheat {
		j.tail.add(line)
	}
}

// warnedHomes holds the homes whose trouble has been reported: one full disk fails many writes.
var warnedHomes sync.Map

// Warn reports that a part of preheat failed, in one line on stderr and in the log.
// It says each thing once, and counts all trouble with files as one thing.
func (j *Journal) Warn(err error) {
	message := j.secrets.Line(err.Error())
	if _, ok := errors.AsType[*fs.PathError](err); ok || errors.Is(err, state.ErrNone) {
		if _, warned := warnedHomes.LoadOrStore(j.desk.home, true); warned {
			return
		}
	}
	j.mu.Lock()
	fresh := len(j.warnings) < maxWarnings && !slices.Contains(j.warnings, message)
	if fresh {
		j.warnings = append(j.warnings, message)
	}
	j.mu.Unlock()
	if fresh {
		j.stderr.pass([]byte("preheat: " + message))
		j.Eventf("warning: %s", message)
	}
}

// Publish sets the server's row in `preheat status`. A journal has no row before the first call.
func (j *Journal) Publish(status server.Status) {
	j.update(func() {
		j.row.set(status)
		j.follow(status)
	})
}

// Keep marks the row as a process that the keeper holds, with this many sessions on it.
func (j *Journal) Keep(sessions int) {
	j.update(func() { j.row.Kept, j.row.Sessions = true, sessions })
}

// CountCall adds a call to the row.
func (j *Journal) CountCall() {
	j.calls.Add(1)
	if !j.counting.Load() && j.counting.CompareAndSwap(false, true) {
		j.desk.schedule(eventually)
	}
}

// Sync writes what is pending now, for a caller whose next step may be `preheat status`.
func (j *Journal) Sync() { within(closeWait, j.desk.flush) }

// Close writes what is pending and takes the row away. Later calls on the journal do nothing.
func (j *Journal) Close() {
	j.mu.Lock()
	again := j.closed
	j.closed = true
	j.mu.Unlock()
	if again {
		return
	}
	within(closeWait, func() {
		j.desk.leave(j)
		j.alarm.starting.Wait()
	})
	j.stderr.drain(stderrWait)
}

// update makes a change under the lock, and has it written soon.
func (j *Journal) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.closed {
		change()
		j.desk.schedule(soon)
	}
}

// write takes what is pending to the disk. The desk calls it.
func (j *Journal) write() {
	h := j.desk.home
	j.recording.Lock()
	j.mu.Lock()
	p := j.pending
	j.pending = pending{}
	j.mu.Unlock()
	j.warnOf(appendStarts(h, j.entry(), p.starts))
	j.recording.Unlock()
	j.warnOf(appendFailures(h, p.failures))
	j.warnOf(j.appendLog(p.log.take()))
}

func (j *Journal) warnOf(err error) {
	if err != nil {
		j.Warn(fmt.Errorf("carrying on without logs and status: %w", err))
	}
}

// field cleans and bounds text for a row or a failure.
func (j *Journal) field(s string) string { return text.Clip(j.secrets.Line(s), 2000) }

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
