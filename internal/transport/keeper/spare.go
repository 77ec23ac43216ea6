package keeper

import (
	"context"
	"time"

	"github.com/preheat-mcp/preheat/internal/backoff"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// claim takes the process that a session is to have off the entry's lists, and returns it or nil.
// A boot that an earlier session left comes before a spare.
func (e *entry) claim(c *conn, wanted snapshot) (p *keptProcess) {
	c.whileBusy(func(ctx context.Context) {
		p = e.claimBoot(ctx, wanted)
		if p != nil || wanted.Start != server.Spare || ctx.Err() != nil {
			return
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		p = e.find(wanted)
		e.forget(p)
	})
	return p
}

// handOver passes a process's pipes to a session, and returns its pid. If p is nil or cannot be
// passed, it tells the session to start fresh and returns 0.
func handOver(c *conn, p *keptProcess) int {
	if p == nil {
		c.say(note{Kind: noteDone})
		return 0
	}
	pipes, conversation, err := p.waiting.release()
	if err != nil {
		c.whileBusy(func(context.Context) { awaitGone(p.process.PID()) })
		c.say(note{Kind: noteDone})
		return 0
	}
	c.grant(pipes, conversation)
	return pipes.PID
}

// grant sends a process to a session. If that does not get it, the process ends.
func (c *conn) grant(pipes *proc.Handover, conversation *conversation) {
	defer pipes.Close()
	err := c.sendProcess(pipes, conversation)
	if err == nil {
		_, _ = c.in.Peek(1) // The session's next word, or its leaving, shows that it has the descriptors.
	}
}

// An attendance is what the keeper knows of a session that has a process of its own.
type attendance struct {
	entry       *entry
	next        launchSpec // of the spare that is to follow it
	overlapping bool
	unstopped   context.Context // ends if the user says stop while the session runs

	pid            int
	accepted       bool
	hasSpareBeside bool
	planned        bool // It is in the entry's history.
	noSpare        bool // Its process has failed to start, or is the keeper's again.
}

// attend serves opTake and opAttend. It lasts as long as the session's process does, and when the
// entry's last session has ended, it boots the next spare.
func (e *entry) attend(c *conn, r request, wanted snapshot) {
	overlapping := r.Overlapping || e.daemon.clients.Named(wanted.Handshake.Client()).LeavesServersRunning
	e.mu.Lock()
	e.sessions++
	a := &attendance{entry: e, next: wanted.launchSpec, overlapping: overlapping, unstopped: e.untilStop()}
	e.mu.Unlock()

	var p *keptProcess
	if r.Op == opTake {
		p = e.claim(c, wanted)
	}
	if p != nil && e.daemon.relays {
		a.pid = p.process.PID()
		p.journal.Keep(1)
		p.waiting.relayTo(c)
		unwatch := p.watch(c)
		c.listen(&inputLimiter{p.process, p.process, c, e.daemon.maxBacklog}, a.hear)
		unwatch()
		p.stop("ended with its session")
	} else {
		a.pid = handOver(c, p)
		c.listenForNotes(a.hear)
	}
	awaitGone(a.pid)

	e.mu.Lock()
	defer e.mu.Unlock()
	e.sessions--
	if !a.noSpare {
		a.planSpare()
	}
	if e.sessions == 0 {
		e.bootDueSpare()
	}
}

func (a *attendance) hear(n note) {
	switch n.Kind {
	case noteRunning:
		a.pid = n.PID
	case noteHandshake: // The next session skips a probe that was refused, but not an initialize.
		a.next.Handshake = n.Handshake
		a.noSpare = false
	case noteRefused:
		a.noSpare = a.noSpare || !a.accepted
	case noteEnded:
		a.noSpare = a.noSpare || !a.accepted
		if a.hasSpareBeside && n.End.isVoluntary() {
			a.noteDisplaced()
		}
	case noteFinishing:
		a.pid = 0
		a.noSpare = true
	case noteAccepted:
		a.accepted = true
		a.noSpare = false
		if a.overlapping {
			a.bootSpareNow()
		}
	default:
	}
}

// bootSpareNow is for sessions that overlap. A server that could not run twice still gets no second copy.
func (a *attendance) bootSpareNow() {
	if held, _ := proc.Holds(a.pid); held.Port || held.Lock {
		return
	}
	a.entry.mu.Lock()
	defer a.entry.mu.Unlock()
	if !a.entry.runsOnce {
		a.hasSpareBeside = true
		a.entry.overlaps = true
		a.planSpare()
		a.entry.bootDueSpare()
	}
}

// noteDisplaced is for a process that has given way while a spare ran beside it. Some servers end
// their earlier instance by its pid, which no look at ports and locks would have shown.
func (a *attendance) noteDisplaced() {
	a.entry.mu.Lock()
	defer a.entry.mu.Unlock()
	a.entry.runsOnce = true
}

// planSpare notes that a spare for a session like this one is due. It expects the entry's lock.
func (a *attendance) planSpare() {
	e := a.entry
	if a.unstopped.Err() != nil {
		return
	}
	e.spareDue = true
	if a.planned {
		return
	}
	a.planned = true
	home := e.daemon.home
	storeHandshake(home, a.next)
	// After a check by preheat itself, the next session is still the usual client's.
	if a.next.Handshake.Client() == ownName {
		if usual, known := loadHandshake(home, a.next.server()); known {
			a.next.Handshake = usual
		}
	}
	e.history = e.history.with(a.next)
}

// bootDueSpare expects the entry's lock.
func (e *entry) bootDueSpare() {
	if e.spareDue && len(e.finishing) == 0 && !e.daemon.listener.isRetired() {
		e.spareDue = false
		e.overlaps = false
		_, _ = e.ensure(takeSnapshot(e.history.next(), e.daemon.home)) // The log tells of a failure.
	}
}

// awaitGone waits for a process tree that is not this program's to wait for, such as a killed session's.
func awaitGone(pid int) {
	const limit = 6 * time.Second // Its guardian takes four.
	policy := backoff.Policy{First: time.Millisecond, Longest: 100 * time.Millisecond}
	deadline := time.Now().Add(limit)
	for looks := 1; proc.Memory(pid) > 0 && time.Now().Before(deadline); looks++ {
		time.Sleep(policy.Pause(looks))
	}
}
