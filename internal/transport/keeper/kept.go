package keeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// A keptProcess is one process in the keeper's hands. It is either shared, or waits for one session.
type keptProcess struct {
	snapshot
	role    string // what the log calls it
	process *proc.Process
	journal *journal.Journal
	started time.Time
	shared  *sharedServer
	waiting *waitingServer

	ready chan struct{}   // closed once it has answered its handshake
	life  context.Context // ends when it can say no more, with why as the cause
	end   context.CancelCauseFunc
	gone  chan struct{} // closed once nothing is left of it here

	// These are guarded by the entry's lock.
	sessions    int
	superseded  string // why it goes when its last session does
	retired     bool   // No new session gets it.
	expiry      *time.Timer
	unusedUntil time.Time

	mu        sync.Mutex
	reason    error              // why it is being stopped
	watchers  map[*conn]struct{} // the sessions that it is relayed to
	lastAlive time.Time          // when they last heard that it is alive
}

// newKeptProcess returns one that has yet to be given its process.
func newKeptProcess(home state.Dir, from snapshot, role string) *keptProcess {
	s := from.server()
	p := &keptProcess{
		snapshot: from,
		role:     role,
		journal:  journal.Open(home, s, s.Secrets(), nil),
		started:  time.Now(),
		ready:    make(chan struct{}),
		gone:     make(chan struct{}),
		watchers: map[*conn]struct{}{},
	}
	p.life, p.end = context.WithCancelCause(context.Background())
	return p
}

// start boots a spare or a shared process. It expects the entry's lock.
func (e *entry) start(wanted snapshot) (p *keptProcess, err error) {
	p = newKeptProcess(e.daemon.home, wanted, string(wanted.Start))
	p.process, err = wanted.program.Start(p)
	if err != nil {
		p.journal.Eventf("the %s process %v", p.role, err)
		p.journal.Close()
		return nil, err
	}
	p.journal.Eventf("the keeper started a %s process, pid %d", p.role, p.process.PID())
	p.journal.OnRestart(func(context.Context, string) error {
		e.replace(p)
		return nil
	})
	p.journal.AcceptRestarts()

	var receiver transport.Receiver
	if wanted.Start == server.Shared {
		p.shared = newSharedServer(p)
		receiver = p.shared
	} else {
		p.waiting = newSpare(p)
		receiver = p.waiting
	}
	timeout := awake.AfterFunc(p.StartTimeout, func() {
		if !p.isReady() {
			p.stop(fmt.Sprintf("did not answer within the start timeout of %s and was stopped", text.Duration(p.StartTimeout)))
		}
	})
	e.run(p, receiver, timeout.Stop)
	return p, nil
}

// replace is for `preheat restart`. The sessions of a shared process are restarted next, and so leave it.
func (e *entry) replace(p *keptProcess) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.Contains(e.kept, p) {
		return
	}
	e.retire(p, "was dropped: the server is being restarted")
	if p.Start == server.Spare && p.sessions == 0 {
		_, _ = e.ensure(takeSnapshot(p.launchSpec, e.daemon.home)) // The log tells of a failure.
	}
}

// run reads a process in the background until it ends or is handed on. Then it calls ended.
func (e *entry) run(p *keptProcess, receiver transport.Receiver, ended func()) {
	p.journal.Keep(0)
	p.journal.Publish(server.Status{State: server.Starting, PID: p.process.PID()})
	e.daemon.hold()
	go func() {
		defer e.daemon.release()
		p.receive(receiver)
		ended()
		e.mu.Lock()
		defer e.mu.Unlock()
		e.forget(p)
	}()
}

func (p *keptProcess) receive(receiver transport.Receiver) {
	defer close(p.gone)
	defer p.journal.Close()
	err := p.process.Receive(receiver)
	p.mu.Lock()
	if p.reason != nil {
		err = p.reason
	}
	p.mu.Unlock()
	p.end(err)
	p.journal.Eventf("the %s process, pid %d, %v", p.role, p.process.PID(), err)
	p.process.Close()
}

// stop ends the process, and returns once it is gone.
func (p *keptProcess) stop(why string) {
	p.mu.Lock()
	if p.reason == nil {
		p.reason = errors.New(why)
	}
	p.mu.Unlock()
	p.process.Close()
	<-p.gone
}

func (p *keptProcess) isReady() bool { return isClosed(p.ready) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// becomeReady is for the goroutine that reads the process.
func (p *keptProcess) becomeReady() {
	took := time.Since(p.started)
	p.journal.Eventf("the %s process is ready in %s", p.role, text.Duration(took))
	p.journal.Publish(server.Status{State: server.Ready, PID: p.process.PID(), ReadyIn: took})
	if p.shared == nil { // No session has seen this boot to its end.
		p.journal.RecordStart(took)
	}
	close(p.ready)
}

func (p *keptProcess) endNote() note {
	return note{Kind: noteEnded, End: endingOf(context.Cause(p.life), p.journal.Tail())}
}

// watch tells a session of the process's signs of life and of its end, until the result is called.
func (p *keptProcess) watch(c *conn) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers[c] = struct{}{}
	cancel := context.AfterFunc(p.life, func() {
		c.say(p.endNote())
		// A session that is paused gets all this when it reads again, so the writing has no limit.
		_ = c.out.Finish()
		c.finish(stopTimeout)
	})
	return func() {
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watchers, c)
	}
}

// Stderr makes a keptProcess the [transport.Output] of its process.
func (p *keptProcess) Stderr(line []byte) {
	p.journal.Stderr(line)
	p.showLife()
}

// Noise is the other half of that.
func (p *keptProcess) Noise(line []byte) {
	p.journal.Noise(line)
	p.showLife()
}

// showLife lets sessions, which do not see the output, tell a slow start from a stuck one.
func (p *keptProcess) showLife() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isReady() && time.Since(p.lastAlive) > time.Second {
		p.lastAlive = time.Now()
		for c := range p.watchers {
			c.say(note{Kind: noteAlive})
		}
	}
}
