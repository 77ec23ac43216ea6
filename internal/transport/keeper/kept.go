package keeper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/mux"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// A kept is one process in the keeper's hands. It has either a mux or a primer.
type keptProcess struct {
	snapshot
	process        *proc.Process
	journal        *journal.Journal
	mux            *mux.Mux
	spareHandshake *spareHandshake
	started        time.Time

	refused bool            // a spare's answer was an error; read only after ready is closed
	ready   chan struct{}   // closed once it has answered its opening
	life    context.Context // ends when it can say no more, with why as the cause
	gone    chan struct{}   // closed once nothing is left of it here

	// Guarded by the entry's lock.
	sessions    int
	superseded  string // why it goes when its last session does
	expiry      *time.Timer
	unusedUntil time.Time

	mu       sync.Mutex
	reason   error              // why it is being stopped
	watchers map[*conn]struct{} // the sessions that it is relayed to
	lastSign time.Time          // when they last heard that it is alive
}

func start(e *entry, b snapshot) (*keptProcess, error) {
	s := b.server()
	k := &keptProcess{
		snapshot: b, journal: journal.Open(e.keeper.home, s, s.Secrets(), nil), started: time.Now(),
		ready: make(chan struct{}), gone: make(chan struct{}), watchers: map[*conn]struct{}{},
	}
	var err error
	if k.process, err = proc.Start(s, k); err != nil {
		k.journal.Eventf("the %s process %v", b.Start, err)
		k.journal.Close()
		return nil, err
	}
	k.journal.Eventf("the keeper started a %s process, pid %d", b.Start, k.process.PID())
	k.journal.Keep(0)
	k.journal.Publish(server.Status{State: server.Starting, PID: k.process.PID()})

	var receiver transport.Receiver
	if b.Start == server.Shared {
		k.mux = mux.New(k.process)
		receiver = sharedReceiver{k.mux, k}
	} else {
		k.spareHandshake = newSpareHandshake(k)
		receiver = k.spareHandshake
	}
	life, end := context.WithCancelCause(context.Background())
	k.life = life
	e.keeper.hold()
	go func() {
		defer e.keeper.release()
		k.run(receiver, end)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.forget(k)
	}()
	return k, nil
}

func (k *keptProcess) run(receiver transport.Receiver, end context.CancelCauseFunc) {
	defer close(k.gone)
	defer k.journal.Close()
	timeout := time.AfterFunc(k.StartTimeout, func() {
		if !k.isReady() {
			k.stop(fmt.Sprintf("did not answer within the start timeout of %s and was stopped", text.Duration(k.StartTimeout)))
		}
	})
	err := k.process.Receive(receiver)
	timeout.Stop()
	k.mu.Lock()
	if k.reason != nil {
		err = k.reason
	}
	k.mu.Unlock()
	end(err)
	k.journal.Eventf("the %s process, pid %d, %v", k.Start, k.process.PID(), err)
	k.process.Close()
}

// stop ends the process, and returns once it is gone.
func (k *keptProcess) stop(why string) {
	k.mu.Lock()
	if k.reason == nil {
		k.reason = errors.New(why)
	}
	k.mu.Unlock()
	k.process.Close()
	<-k.gone
}

func (k *keptProcess) isReady() bool {
	select {
	case <-k.ready:
		return true
	default:
		return false
	}
}

// becomeReady is for the goroutine that reads the process.
func (k *keptProcess) becomeReady() {
	took := time.Since(k.started)
	k.journal.Eventf("the %s process is ready in %s", k.Start, text.Duration(took))
	k.journal.Publish(server.Status{State: server.Ready, PID: k.process.PID(), ReadyIn: took})
	if k.Start == server.Spare { // no session saw this boot
		k.journal.RecordStart(took)
	}
	close(k.ready)
}

func (k *keptProcess) lastWords() note {
	return note{Kind: noteEnded, End: endingOf(context.Cause(k.life), k.journal.Tail())}
}

// watch tells a session of the process's signs of life and of its end, until the result is called.
func (k *keptProcess) watch(c *conn) (stop func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.watchers[c] = struct{}{}
	untell := context.AfterFunc(k.life, func() {
		c.say(k.lastWords())
		c.finish(dropWait)
	})
	return func() {
		untell()
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.watchers, c)
	}
}

// Stderr makes a kept the [transport.Output] of its process.
func (k *keptProcess) Stderr(line []byte) {
	k.journal.Stderr(line)
	k.showLife()
}

// Noise is the other half of that.
func (k *keptProcess) Noise(line []byte) {
	k.journal.Noise(line)
	k.showLife()
}

// showLife lets sessions, which do not see the output, tell a slow start from a stuck one.
func (k *keptProcess) showLife() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.isReady() && time.Since(k.lastSign) > time.Second {
		k.lastSign = time.Now()
		for c := range k.watchers {
			c.say(note{Kind: noteAlive})
		}
	}
}
