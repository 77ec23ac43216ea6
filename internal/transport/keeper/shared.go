package keeper

import (
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/mux"
)

// restartWait is how long the keeper waits for the sessions of a process that has ended.
const restartWait = 500 * time.Millisecond

// join serves opJoin: it relays between a session and the shared process until either ends.
func (e *entry) join(c *conn, wanted snapshot) {
	e.mu.Lock()
	k, err := e.ensure(wanted)
	if err == nil {
		k.sessions++
		k.journal.Keep(k.sessions)
	}
	e.mu.Unlock()
	if err != nil {
		c.say(note{Kind: noteDone}) // a fresh start will fail in the session's own words
		return
	}
	c.say(note{Kind: noteDone, PID: k.process.PID()})

	cutOff := sync.OnceFunc(func() {
		k.journal.Eventf("cut off a session that had stopped reading, %d MiB behind", c.out.Backlog()>>20)
		c.close()
	})
	client, unwatch := k.mux.Join(backlogLimiter{c, e.keeper.maxBacklog, cutOff}), k.watch(c)
	var hung bool
	c.listen(paced{client, k.process.Drain}, func(n note) { hung = hung || n.Kind == noteHung })
	unwatch()
	client.Leave()

	e.mu.Lock()
	defer e.mu.Unlock()
	k.sessions--
	k.journal.Keep(k.sessions)
	switch {
	case hung:
		e.drop(k, "hung: it left a session's call and then tools/list unanswered, and was stopped")
	case k.life.Err() != nil: // the session is about to restart it, and need not start a keeper too
		e.keeper.hold()
		time.AfterFunc(restartWait, e.keeper.release)
	case k.sessions > 0:
	case k.superseded != "":
		e.drop(k, k.superseded)
	case !k.mux.Opened() && !k.mux.Handshaking():
		e.drop(k, "was dropped: it accepted no opening")
	default:
		e.expire(k, wanted.Idle)
	}
	if k.mux.Opened() {
		remember(e.keeper.home, wanted.launchSpec)
	}
}

// A sharedReceiver notices when the server behind a mux has become ready.
type sharedReceiver struct {
	*mux.Mux
	kept *keptProcess
}

func (r sharedReceiver) Flush() {
	if !r.kept.isReady() && r.Opened() {
		r.kept.becomeReady()
	}
	r.Mux.Flush()
}

// A laggard is a session that is never waited for.
type backlogLimiter struct {
	*conn
	limit  int
	cutOff func()
}

func (l backlogLimiter) Flush() {
	if l.conn.Flush(); l.out.Backlog() > l.limit {
		l.cutOff()
	}
}

// A paced sink stops a session's reader while the server is far behind with its input.
type paced struct {
	jsonrpc.Sink
	drain func()
}

func (p paced) Flush() {
	p.Sink.Flush()
	p.drain()
}
