package upstream

import (
	"context"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/bridge"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A life is one run of the server, from its dial to its end. It is the link's receiver.
type life struct {
	u       *Upstream
	begin   *time.Timer // starts run
	cancel  context.CancelFunc
	gone    chan struct{} // closed once the server has ended
	started time.Time

	link   transport.Link    // nil while dialling
	early  []jsonrpc.Message // what was sent meanwhile
	bridge bridge.Bridge     // nil when both sides share an era

	phase          phase
	probing        bool // server/discover is unanswered
	probeID        int64
	modern         bool // the server has answered as a modern one
	called         bool // it has been sent a tool call, and so may hold state
	useful         bool // it has answered one
	doubted        bool // a call has timed out, and a list is to show whether it is wedged
	refetches      int
	waitedForRoots bool
	readyAt        time.Time

	cpu    time.Duration
	active time.Time // when it last showed signs of work
	timers []*time.Timer
}

// hurry has the dial begin now, if it was put off.
func (l *life) hurry() {
	if l.begin.Stop() {
		l.begin.Reset(0)
	}
}

// end has the link closed, without waiting for that.
func (l *life) end() {
	l.cancel()
	l.hurry()
}

// run dials, relays until the link ends, and sees the server out. The lock is not held.
// It waits for the life before it, since two runs of one command may fight over a port or a cache.
func (l *life) run(ctx context.Context, opening handshake.Request, previous <-chan struct{}) {
	u := l.u
	defer close(l.gone)
	if previous != nil {
		<-previous
	}
	u.mu.Lock()
	l.started = time.Now()
	l.active = l.started
	if len(l.early) > 0 && l.early[0].Method == mcp.Initialize { // a bridge's, perhaps
		opening = handshake.RequestOf(l.early[0])
	}
	u.mu.Unlock()
	server, err := l.dial(ctx, opening)
	if err == nil {
		defer server.Close()
		defer context.AfterFunc(ctx, server.Close)()
		u.do(func() { l.attach(server) })
		err = server.Receive(l)
	}
	u.do(func() {
		if u.life == l {
			u.ended(err)
		}
	})
}

func (l *life) dial(ctx context.Context, opening handshake.Request) (transport.Link, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.u.Journal.ResetTail()
	l.u.Store.Reidentify()
	return l.u.Dial(ctx, opening)
}

func (l *life) attach(server transport.Link) {
	l.link = server
	for _, m := range l.early {
		server.Send(m)
	}
	l.early = nil
	if process, ok := server.(transport.Process); ok && l.u.life == l {
		l.u.status.PID = process.PID()
		l.u.Journal.Eventf("started as process %d", process.PID())
		l.u.publish()
	}
}

// write sends the server a message in the client's era.
func (l *life) write(m jsonrpc.Message) {
	if l.bridge != nil {
		l.bridge.FromClient(m)
		l.u.told = true // it may have answered by itself, and then no reader of the server flushes
	} else {
		l.send(m)
	}
}

func (l *life) send(m jsonrpc.Message) {
	if l.link != nil {
		l.link.Send(m)
	} else {
		l.early = append(l.early, m.Clone())
	}
}

// Send takes a message from the server.
func (l *life) Send(m jsonrpc.Message) {
	l.u.mu.Lock()
	defer l.u.mu.Unlock()
	switch {
	case l.u.life != l:
	case l.bridge != nil && !l.u.answersProbe(m):
		l.bridge.FromServer(m)
	default:
		l.u.fromServer(m)
	}
}

// Flush waits for the client, which is what keeps a fast server from filling our memory.
func (l *life) Flush() {
	l.u.flushServer(func() {})
	l.u.client.Flush()
}

// Failed takes the end of a request that will get no reply.
func (l *life) Failed(f jsonrpc.Failure) {
	l.u.do(func() {
		if l.u.life == l {
			l.u.undelivered(f)
		}
	})
}

func (u *Upstream) link() transport.Link {
	if u.life == nil {
		return nil
	}
	return u.life.link
}

// afterIn is [Upstream.after] for something that matters only while l lasts.
func (u *Upstream) afterIn(l *life, d time.Duration, f func()) *time.Timer {
	timer := u.after(d, func() {
		if u.life == l {
			f()
		}
	})
	l.timers = append(l.timers, timer)
	return timer
}

func (l *life) stopTimers() {
	for _, timer := range l.timers {
		timer.Stop()
	}
	l.timers = nil
}
