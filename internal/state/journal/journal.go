// Package journal keeps what is known of a running server: its log, its row in `preheat status`,
// its failures, its calls in flight, and its part of the record of usage.
//
// A session writes through [Open]; commands read with [Rows], [Failures], [Notices] and [OpenLog].
// Writing never waits for a disk or a pipe, everything written is masked and bounded, and a state
// folder that cannot be written costs one line on stderr.
package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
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

	// burst is how many bytes of log are written at once, before the queue has to drop any.
	burst       = 256 << 10
	maxWarnings = 4
	maxField    = 2000
	// formatVersion is the version of every file that this package stores.
	formatVersion = 1
)

// A Journal is the record of one server in one session. It is a [transport.Output], and safe for
// concurrent use. A method waits for I/O only if it says so. While nothing happens it has no goroutine.
type Journal struct {
	home    state.Dir
	server  server.Spec
	entry   func() string // the server's ID
	session string
	secrets *secret.Set
	flusher *flusher
	stderr  *relay
	alarm   alarm
	flights flightWatch

	ctx    context.Context
	cancel context.CancelFunc

	calls    atomic.Int64
	counting atomic.Bool // a write of the count is on its way

	movingStarts sync.Mutex // held while start times move to the disk; taken before mu

	mu       sync.Mutex
	closed   bool
	row      Row // its State is empty until the first Publish
	progress progress
	pending  pending
	tail     server.Tail
	warnings []string
	incident *Failure            // the latest, apart from overdue calls
	overdue  map[string]*Failure // the open incidents of overdue calls, by tool

	project       string
	measureMemory func(pid int) int64
	restartSteps  []RestartStep
}

// pending is what has yet to reach the disk.
type pending struct {
	log        queue
	failures   []Failure
	starts     []time.Duration
	lastStart  startOutcome
	session    *sessionUse
	usage      *usage.Span
	lists      [][]jsonrpc.Value
	measurePID int // a process whose memory is to be measured
}

// span returns the pending part of the record of usage, for the caller to add to.
func (p *pending) span() *usage.Span {
	if p.usage == nil {
		p.usage = new(usage.Span)
	}
	return p.usage
}

// Open starts the journal of a server, without any I/O. The server's stderr is passed on to stderr,
// which may be nil. If journals share it, it must be safe for concurrent use, as a file is.
func Open(home state.Dir, s server.Spec, secrets *secret.Set, stderr io.Writer) *Journal {
	j := &Journal{home: home, server: s, entry: sync.OnceValue(s.ID), secrets: secrets, stderr: &relay{to: stderr, secrets: secrets}}
	j.ctx, j.cancel = context.WithCancel(context.Background())
	j.flights.journal = j
	j.row.Started = time.Now()
	j.row.Origin = Origin{PreheatPID: os.Getpid(), ParentPID: parentPID()}
	join(j)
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

// log does little more than copy the line, since a server that floods its stderr waits for it.
func (j *Journal) log(source string, line []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return
	}
	before := j.pending.log.size
	j.pending.log.push(time.Now().UnixMilli(), source, line)
	if before == 0 {
		j.flusher.schedule(soon)
	} else if before < burst && j.pending.log.size >= burst {
		j.flusher.schedule(0)
	}
	if source != fromPreheat {
		j.tail.Add(line)
	}
}

// warnedHomes holds the state folders whose trouble has been reported, since one full disk fails many writes.
var warnedHomes sync.Map

// Warn reports that a part of preheat failed, in one line on stderr and in the log.
// It says each thing once, and counts all trouble with files as one thing.
func (j *Journal) Warn(err error) {
	_, isPathError := errors.AsType[*fs.PathError](err)
	if isPathError || errors.Is(err, state.ErrNone) {
		_, warned := warnedHomes.LoadOrStore(j.home, true)
		if warned {
			return
		}
	}
	message := j.secrets.Line(err.Error())
	j.mu.Lock()
	isNew := len(j.warnings) < maxWarnings && !slices.Contains(j.warnings, message)
	if isNew {
		j.warnings = append(j.warnings, message)
	}
	j.mu.Unlock()
	if isNew {
		j.stderr.pass([]byte("preheat: " + message))
		j.Eventf("warning: %s", message)
	}
}

// Sync waits until what is pending is written, for a caller whose next step may be `preheat status`.
func (j *Journal) Sync() { within(closeWait, j.flusher.flush) }

// Close waits until what is pending is written, and takes the row away. Later calls on the journal do nothing.
func (j *Journal) Close() {
	j.mu.Lock()
	wasClosed := j.closed
	j.closed = true
	if !wasClosed && j.progress.facts.begun && !j.progress.facts.used {
		j.pending.session = &sessionUse{Session: j.session, Ended: true}
	}
	j.mu.Unlock()
	if wasClosed {
		return
	}
	j.cancel()
	j.flights.stop()
	within(closeWait, func() {
		j.flusher.leave(j)
		j.alarm.starting.Wait()
	})
	j.stderr.drain(stderrWait)
}

// Context returns a context that ends when the journal is closed, for work that lasts as long as the session.
func (j *Journal) Context() context.Context { return j.ctx }

func (j *Journal) isOpen() bool { return j.ctx.Err() == nil }

// update makes a change under the lock, and has it written soon.
func (j *Journal) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.closed {
		change()
		j.flusher.schedule(soon)
	}
}

// write takes what is pending to the disk. Only the flusher calls it.
func (j *Journal) write() {
	j.movingStarts.Lock()
	j.mu.Lock()
	p := j.pending
	j.pending = pending{}
	j.mu.Unlock()
	j.warnOf(appendStarts(j.home, j.entry(), p.starts))
	j.movingStarts.Unlock()

	j.warnOf(j.writeStartOutcome(p.lastStart))
	j.warnOf(appendValues(j.home, failuresFile, p.failures))
	j.warnOf(j.appendLog(p.log.take()))
	j.warnOf(j.writeSession(p.session))
	j.warnOf(j.writeUsage(&p))
}

func (j *Journal) warnOf(err error) {
	if err != nil {
		j.Warn(fmt.Errorf("carrying on without logs and status: %w", err))
	}
}

// field masks and bounds text that is to be stored.
func (j *Journal) field(s string) string { return text.Clip(j.secrets.Line(s), maxField) }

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
