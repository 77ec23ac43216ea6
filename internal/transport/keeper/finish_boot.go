package keeper

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// This file is the keeper's half of finishing a boot that outlives its session. leave_boot.go is the session's.

// idleBootLimit is how long a session waits for another's boot that neither prints nor computes.
const idleBootLimit = 10 * time.Second

var errDisplaced = errors.New("was stopped: a new session needs its place")

// A LearnFunc stores the catalogue of a server for a client that has sent these handshakes, and
// returns once it has closed its link. It reaches the server through dial, or in the usual way if
// that is nil. The keeper is given one, since sessions and catalogues are layers above it.
type LearnFunc func(ctx context.Context, s server.Spec, sent []handshake.Request, dial func(*journal.Journal) transport.Dialer) error

// A boot is a process whose session has ended before it was ready. A new session may take it over.
// Otherwise the keeper learns its catalogue once it is ready, and ends it.
type boot struct {
	*keptProcess
	installed bool                    // See [conversation].
	cancel    context.CancelCauseFunc // has the keeper end it
	claimed   atomic.Bool             // A session has taken it, or the keeper is learning from it or ending it.
	over      chan struct{}           // closed once it is a session's, or gone
}

// adoptBoot serves opFinish.
func (e *entry) adoptBoot(c *conn, from snapshot) {
	defer c.reader.discard()
	n, err := c.await(context.Background(), busyTimeout)
	if err != nil || n.Kind != noteProcess {
		return
	}
	p := newKeptProcess(e.daemon.home, from, "unfinished")
	p.process, err = c.adopt(from.server(), n.PID, p)
	if err != nil {
		p.journal.Close()
		return
	}
	p.started = n.Conversation.Began
	deadline := n.Conversation.Deadline
	p.waiting = newUnfinished(p, n.Conversation)
	p.journal.Eventf("the session has ended, and the keeper lets its process finish the boot, pid %d", n.PID)

	ctx, cancel := context.WithCancelCause(context.Background())
	b := &boot{keptProcess: p, installed: n.Conversation.Installed, cancel: cancel, over: make(chan struct{})}
	e.mu.Lock()
	e.finishing = append(e.finishing, b)
	e.run(p, p.waiting, func() {})
	e.mu.Unlock()

	e.daemon.hold()
	go func() {
		defer e.daemon.release()
		late := errors.New("was stopped: it had not finished its boot " + text.Duration(finishLimit) + " after its session")
		ctx, stop := context.WithDeadlineCause(ctx, deadline, late)
		defer stop()
		learned := e.finishBoot(ctx, b)
		close(b.over)
		e.afterBoot(b, learned)
	}()
	c.say(note{Kind: noteDone})
}

// finishBoot waits until a boot is ready and learns from it, unless a session takes it first.
// It returns the handshake that the server then accepted, if any.
func (e *entry) finishBoot(ctx context.Context, b *boot) (accepted handshake.Request) {
	select {
	case <-b.ready:
	case <-b.life.Done():
	case <-ctx.Done():
	}
	if b.claimed.Swap(true) {
		return accepted
	}
	switch {
	case ctx.Err() != nil:
		b.stop(context.Cause(ctx).Error())
	case b.life.Err() == nil:
		accepted = e.learnFrom(ctx, b)
	}
	<-b.gone
	return accepted
}

// learnFrom gives a ready process to a session of the keeper's own, which ends it.
func (e *entry) learnFrom(ctx context.Context, b *boot) (accepted handshake.Request) {
	b.journal.Eventf("no session has come for it, so the keeper opens one to learn the catalogue")
	pipes, conversation, err := b.waiting.release()
	if err != nil {
		return accepted
	}
	defer pipes.Close()
	s := b.server()
	var dialled atomic.Bool
	err = e.daemon.learn(ctx, s, conversation.handshakes(), func(j *journal.Journal) transport.Dialer {
		return func(context.Context, handshake.Request) (transport.Link, error) {
			if dialled.Swap(true) { // Negotiation may need a new process, which no longer has to install anything.
				return startProcess(b.snapshot, j)
			}
			process, err := pipes.Adopt(s, j)
			if err != nil {
				return nil, err
			}
			return newOwnLink(process, conversation, j), nil
		}
	})
	if err != nil {
		return accepted
	}
	clearInterrupted(e.daemon.home, s)
	if e := conversation.accepted(); e != nil {
		accepted = e.Handshake
	}
	return accepted
}

func startProcess(from snapshot, out transport.Output) (transport.Link, error) {
	process, err := from.program.Start(out)
	if err != nil {
		return nil, err
	}
	return process, nil
}

// afterBoot takes a boot off the list, and boots the spare that has had to wait for it.
func (e *entry) afterBoot(b *boot, accepted handshake.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := slices.Index(e.finishing, b)
	if i < 0 {
		return // It was stopped.
	}
	e.finishing = slices.Delete(e.finishing, i, i+1)
	if accepted.Era != 0 && b.Start == server.Spare {
		next := b.launchSpec
		next.Handshake = accepted
		e.history = e.history.with(next)
		e.spareDue = true
	}
	if e.sessions == 0 || e.overlaps {
		e.bootDueSpare()
	}
}

// resume serves opResume.
func (e *entry) resume(c *conn, wanted snapshot) { handOver(c, e.claim(c, wanted)) }

// claimBoot returns a boot that fits the session. If there is none, it returns nil once all others
// are over: two installs of one package would damage each other.
func (e *entry) claimBoot(ctx context.Context, wanted snapshot) *keptProcess {
	e.daemon.freePorts(e, wanted)
	for _, b := range e.boots() {
		if b.life.Err() == nil && b.fits(wanted) && !b.claimed.Swap(true) {
			return b.keptProcess
		}
	}
	e.awaitBoots(ctx)
	return nil
}

// fits reports whether a session can go on with the boot. Until the server has been sent initialize,
// it suits any legacy client, which will send its own.
func (b *boot) fits(wanted snapshot) bool {
	from := b.snapshot
	if wanted.Handshake.Era == mcp.Legacy && !b.waiting.wasSent(mcp.Initialize) {
		from.Handshake = wanted.Handshake
	}
	return from.misfit(wanted) == ""
}

func (e *entry) boots() []*boot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.finishing)
}

func (e *entry) awaitBoots(ctx context.Context) {
	for _, b := range e.boots() {
		b.await(ctx)
	}
}

// await returns once the boot is over. The session that waits may be the user's attempt to mend it,
// so it ends a boot that does nothing, and one that cannot be in the middle of an install.
func (b *boot) await(ctx context.Context) {
	for {
		if !b.isReady() && (b.installed || b.listens()) {
			b.cancel(errDisplaced)
		}
		before := b.process.Vitals()
		select {
		case <-b.over:
			return
		case <-ctx.Done():
			return
		case <-time.After(idleBootLimit):
		}
		if b.process.Vitals() == before {
			b.cancel(errors.New("was stopped: it did nothing for " + text.Duration(idleBootLimit) + " while a session waited for it"))
		}
	}
}

// listens reports whether the boot is known to have a port, which shows that the server itself runs.
func (b *boot) listens() bool {
	held, _ := proc.Holds(b.process.PID())
	return held.Port
}

// freePorts ends the boots that have a port and were left by the same server under another command.
func (d *daemon) freePorts(e *entry, wanted snapshot) {
	for _, other := range d.allEntries() {
		if other == e || other.name != e.name {
			continue
		}
		for _, b := range other.boots() {
			if slices.Equal(b.Dir, wanted.Dir) && b.listens() {
				b.cancel(errDisplaced)
				<-b.over
			}
		}
	}
}

// stopFinishing ends the entry's boots, and returns once they are gone. It expects the entry's lock.
func (e *entry) stopFinishing(why string) (stopped []Stopped) {
	for _, b := range e.finishing {
		if !isClosed(b.over) {
			stopped = append(stopped, Stopped{e.name, cmp.Or(b.Start, server.Fresh), b.process.PID()})
		}
		b.cancel(errors.New(why))
	}
	for _, b := range e.finishing {
		<-b.over
	}
	e.finishing = nil
	return stopped
}
