package keeper

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// lingerLimit is how long a killed session's server may take to go: its guardian's steps, and some.
const lingerLimit = 6 * time.Second

// attend serves opTake and opAttend. It lasts as long as the session's process does.
func (e *entry) attend(c *conn, wanted snapshot, take bool) {
	e.mu.Lock()
	e.sessions++
	stops := e.stops
	var spare *keptProcess
	if take {
		if spare = e.find(wanted); spare != nil {
			e.forget(spare)
		}
	}
	e.mu.Unlock()

	next, pid := wanted.launchSpec, 0
	heard := func(n note) {
		switch n.Kind {
		case noteRunning:
			pid = n.PID
		case noteOpening:
			next.Opening = n.Opening
		default:
		}
	}
	switch {
	case spare == nil:
		c.say(note{Kind: noteDone})
		c.listen(nowhere(), heard)
	case e.keeper.relays:
		spare.relay(c, heard)
	default:
		pid = spare.handOver(c)
		c.listen(nowhere(), heard)
	}
	awaitGone(pid)

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sessions--; next.Opening.Era != 0 && stops == e.stops {
		remember(e.keeper.home, next)
		// After a check by preheat itself, the next session is still the usual client's.
		if usual, ok := recall(e.keeper.home, next.server()); ok && next.Opening.Client() == ownName {
			next.Opening = usual
		}
		e.spareDue, e.sessionHistory = true, e.sessionHistory.with(next)
	}
	if e.sessions == 0 && e.spareDue && !e.keeper.isRetired() {
		_, _ = e.ensure(e.sessionHistory.next().now()) // the log tells of a failure, and so will the next session
		e.spareDue = false
	}
}

// awaitGone waits for the tree of a session that may have been killed. It is not ours to wait for.
func awaitGone(pid int) {
	deadline := time.Now().Add(lingerLimit)
	for pause := time.Millisecond; proc.Memory(pid) > 0 && time.Now().Before(deadline); pause = min(2*pause, 100*time.Millisecond) {
		time.Sleep(pause)
	}
}

// relay gives a session the spare without its pipes, and ends it with the connection.
func (k *keptProcess) relay(c *conn, heard func(note)) {
	k.journal.Keep(1)
	k.spareHandshake.redirect(paced{c, c.out.Drain}, func(h *handover) {
		c.say(note{Kind: noteDone, PID: k.process.PID(), Handover: h})
	})
	unwatch := k.watch(c)
	c.listen(paced{k.process, k.process.Drain}, heard)
	unwatch()
	k.stop("ended with its session")
}
