package keeper

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/mcp/mux"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// restartWait is how long the keeper waits for the sessions of a process that has ended.
const restartWait = 500 * time.Millisecond

// A sharedServer reads a shared process, and routes what it says to the sessions.
type sharedServer struct {
	*mux.Mux
	kept     *keptProcess
	watchdog *watchdog
}

func newSharedServer(p *keptProcess) *sharedServer {
	s := &sharedServer{Mux: mux.New(p.process), kept: p}
	s.Unclaimed = s.logUnclaimed
	s.watchdog = &watchdog{mux: s.Mux, params: p.Handshake.BareParams(), giveUp: p.process.GiveUp, ended: p.life.Done()}
	return s
}

func (s *sharedServer) Send(m jsonrpc.Message) {
	if m.Kind != jsonrpc.Notification { // A process whose main loop has hung may still log.
		s.watchdog.heard()
	}
	s.Mux.Send(m)
}

func (s *sharedServer) Flush() {
	if !s.kept.isReady() && s.Opened() {
		s.kept.becomeReady()
	}
	s.Mux.Flush()
}

// logUnclaimed treats a log message as the server's own output, since no session may have it.
// Any other notification may hold a result, so only its method is logged.
func (s *sharedServer) logUnclaimed(m jsonrpc.Message) {
	if m.Method != mcp.LogMessage {
		s.kept.journal.Eventf("gave %s to no session, since it is not certain whose it is", text.Line(m.Method))
		return
	}
	data := m.Body.Get("data")
	said := string(data)
	if data.IsString() {
		said = data.Text()
	}
	s.kept.journal.Stderr(fmt.Appendf(nil, "[%s] %s", text.Line(m.Body.Get("level").Text()), text.Line(said)))
}

// A sharedSession is what the keeper knows of one session of a shared process.
type sharedSession struct {
	*mux.Client
	watchdog *watchdog

	condemns bool // It has found the process hung.
	booting  bool // It has ended while the process was still booting.
	learn    bool // It has also had no catalogue.
}

// Send has the process checked when a call is given up, since that may be why.
func (s *sharedSession) Send(m jsonrpc.Message) {
	s.Client.Send(m)
	if m.Method == mcp.Cancelled {
		s.watchdog.check()
	}
}

func (s *sharedSession) hear(n note) {
	s.condemns = s.condemns || n.Kind == noteHung
	s.booting = s.booting || n.Kind == noteLeaving || n.Kind == noteFinishing
	s.learn = s.learn || n.Kind == noteFinishing
}

// join serves opJoin: it relays between a session and the shared process until either ends.
func (e *entry) join(c *conn, wanted snapshot) {
	var p *keptProcess
	c.whileBusy(func(ctx context.Context) { p = e.admit(ctx, wanted) })
	if p == nil {
		c.say(note{Kind: noteDone}) // A fresh start will fail in the session's own words.
		return
	}
	c.say(note{Kind: noteProcess, PID: p.process.PID()})
	// Only this much of the request is needed from here on, and a keeper may have hundreds of sessions.
	first := wanted.Handshake
	idle := wanted.Idle

	cutOff := sync.OnceFunc(func() {
		p.journal.Eventf("cut off a session that had stopped reading, %d MiB behind", c.out.Backlog()>>20)
		c.close()
	})
	session := &sharedSession{Client: p.shared.Join(backlogLimiter{c, e.daemon.maxBacklog, cutOff}), watchdog: p.shared.watchdog}
	unwatch := p.watch(c)
	p.shared.watchdog.countSession(1)
	c.listen(&inputLimiter{session, p.process, c, e.daemon.maxBacklog}, session.hear)
	unwatch()
	wasBusy := p.shared.Busy()
	session.Leave()
	p.shared.watchdog.countSession(-1)

	switch {
	case session.condemns:
		p.shared.watchdog.confirm()
	case wasBusy:
		p.shared.watchdog.check()
	case session.learn:
		e.learnShared(p, first)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if p.shared.Opened() {
		storeHandshake(e.daemon.home, launchSpec{Name: p.Name, Command: p.Command, Handshake: first})
	}
	e.leaveShared(p, idle, session.booting)
}

// admit returns the shared process with one more session counted, or nil if none can be started.
// A process that has been running must first show that it has not hung.
func (e *entry) admit(ctx context.Context, wanted snapshot) *keptProcess {
	e.awaitBoots(ctx)
	for ctx.Err() == nil {
		e.mu.Lock()
		p, err := e.ensure(wanted)
		if err != nil {
			e.mu.Unlock()
			return nil
		}
		p.sessions++
		p.journal.Keep(p.sessions)
		e.mu.Unlock()
		if !p.isReady() || p.shared.watchdog.admit(ctx) {
			return p
		}
		e.mu.Lock()
		e.leaveShared(p, wanted.Idle, false)
		e.mu.Unlock()
	}
	return nil
}

// leaveShared counts one session less, and decides what becomes of the process. It expects the entry's lock.
func (e *entry) leaveShared(p *keptProcess, idle time.Duration, booting bool) {
	p.sessions--
	p.journal.Keep(p.sessions)
	switch {
	case p.life.Err() != nil: // The session is about to restart it, and need not start a keeper too.
		e.daemon.hold()
		time.AfterFunc(restartWait, e.daemon.release)
	case p.sessions > 0:
	case p.superseded != "":
		e.drop(p, p.superseded)
	case !booting && !p.shared.Opened() && !p.shared.Initializing():
		e.drop(p, "was dropped: it accepted no handshake")
	default:
		e.expire(p, idle)
	}
}

// learnShared has a session of the keeper's own stay for the catalogue that another has left without.
func (e *entry) learnShared(p *keptProcess, first handshake.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if p.sessions > 1 || p.life.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(e.untilStop(), finishLimit)
	e.daemon.hold()
	go func() {
		defer e.daemon.release()
		defer cancel()
		_ = e.daemon.learn(ctx, p.server(), []handshake.Request{first}, nil) // Its own log tells of a failure.
	}()
}

// A backlogLimiter is a session that is never waited for, and is cut off when it is too far behind.
type backlogLimiter struct {
	*conn
	limit  int
	cutOff func()
}

func (l backlogLimiter) Flush() {
	l.conn.Flush()
	if l.out.Backlog() > l.limit {
		l.cutOff()
	}
}

// An inputLimiter refuses a session's requests while the server is too far behind with its input.
// Waiting for the server instead would keep the keeper from hearing that the session has given up.
type inputLimiter struct {
	jsonrpc.Sink
	process *proc.Process
	session *conn
	limit   int
}

func (l *inputLimiter) Send(m jsonrpc.Message) {
	if m.Kind != jsonrpc.Request || l.process.Backlog() <= l.limit {
		l.Sink.Send(m)
		return
	}
	said := fmt.Sprintf("The MCP server has yet to read %s of earlier requests, so this one was not sent.", text.Bytes(int64(l.limit)))
	l.session.Send(jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, said, nil))
	l.session.Flush()
}
