// Package upstream makes one MCP server look as if it were always there.
//
// An [Upstream] takes a client's messages with [Upstream.Send]. It answers the opening and the
// lists from the catalogue, boots the server meanwhile, holds other requests until it is ready,
// and restarts it when it dies. Every request that is not cancelled gets exactly one answer,
// and none is written to a server twice.
//
// All state is behind one mutex, which is never held while waiting for the client or the server.
// Methods in lower case expect it to be held unless they say otherwise.
package upstream

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// Config are what it takes to run one server. Only Meter may be nil.
type Config struct {
	Server  server.Spec
	Dial    transport.Dialer
	Store   *catalog.Store
	Journal *journal.Journal
	Secrets *secret.Set
	Meter   server.Meter
	Clients mcp.Clients

	// Checking is for a run that is to find out about the server rather than serve a client:
	// nothing is answered from the catalogue, and a failed start is final.
	Checking bool
}

// A Role is an upstream's place in its session.
type Role struct {
	// Member means one of a gateway's servers, which offers no stand-in tool of its own.
	Member bool
	// Optional means that the client never waits for a first start.
	Optional bool
	// Pooled means that many clients share the session, so that a legacy server takes no calls unless it is to pass as modern.
	Pooled bool
	// BootDelay is how long a boot that nobody waits for is put off, so that the catalogue gets the
	// processors first. Starting a process costs more than all that comes before the first list.
	BootDelay time.Duration
	// Names returns all that a glob may call a tool, if that is more than its own name.
	Names func(tool string) []string
}

// A Client takes what an upstream has to say. Only Flush may block, and none may call back.
type Client interface {
	jsonrpc.Sink
	// FlushSoon is Flush for a goroutine that must not wait for the client.
	FlushSoon()
	// Changed is told of each new status.
	Changed(server.Status)
}

// An Upstream is one server as one session sees it. It is safe for concurrent use.
type Upstream struct {
	Config
	role    Role
	options server.Options // with the defaults filled in
	client  Client
	history func() []time.Duration // earlier starts, sorted; reads the disk once

	unflushed  atomic.Bool
	background sync.WaitGroup
	fatal      chan error

	mu sync.Mutex
	greeting
	supervisor
	gate
	relay
	setup
	lists   [mcp.Lists]list
	learner learner
	status  server.Status
	changed chan struct{} // closed and replaced when the status changes
	told    bool          // something was sent to the client and not flushed
}

// New returns an upstream that has started nothing yet.
func New(parts Config, role Role, client Client) *Upstream {
	u := &Upstream{
		Config: parts, role: role, client: client,
		options: parts.Server.WithDefaults(),
		fatal:   make(chan error, 1),
		status:  server.Status{Server: parts.Server.Name, State: server.Idle},
		changed: make(chan struct{}),
		relay:   relay{pending: map[int64]*call{}},
	}
	u.history = sync.OnceValue(u.readHistory)
	return u
}

// Send takes a request or a notification from the client. Follow it with [Upstream.Flush].
func (u *Upstream) Send(m jsonrpc.Message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unflushed.Store(true)
	if m.Kind == jsonrpc.Request {
		u.request(&call{id: m.ID.Clone(), method: m.Method}, m)
	} else {
		u.notification(m)
	}
}

// Ask is [Upstream.Send] for a request whose answer the caller wants for itself.
// The answer owns its bytes, and the channel has room for it. A request without an id cannot be cancelled.
func (u *Upstream) Ask(m jsonrpc.Message) <-chan jsonrpc.Message {
	answer := make(chan jsonrpc.Message, 1)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unflushed.Store(true)
	u.request(&call{id: m.ID.Clone(), method: m.Method, then: func(reply jsonrpc.Message) { answer <- reply.Clone() }}, m)
	return answer
}

func (u *Upstream) request(c *call, m jsonrpc.Message) {
	switch {
	case m.Method == mcp.Initialize:
		u.initialize(c, handshake.RequestOf(m))
		return
	case m.Method == mcp.Discover && u.opening.Era != mcp.Legacy:
		u.discover(c, m)
		return
	case m.Method == mcp.Ping && handshake.RequestOf(m).Era != mcp.Modern:
		u.answer(c, jsonrpc.NewResult(nil, jsonrpc.EmptyObject))
		return
	case !u.opened:
		u.open(handshake.RequestOf(m))
	}
	u.clientGreeted()
	if m.Method == mcp.CallTool {
		u.callTool(c, m)
	} else if kind, ok := mcp.ListOf(m.Method); ok {
		u.list(c, m, kind)
	} else if !u.setUp(c, m) {
		u.pass(c, m)
	}
}

func (u *Upstream) notification(m jsonrpc.Message) {
	switch m.Method {
	case mcp.Initialized:
		u.clientGreeted()
	case mcp.Cancelled:
		u.cancel(m)
	case mcp.Progress:
		u.clientProgress(m)
	case mcp.CallTool:
		if u.permitsCall(m) {
			u.passNotification(m)
		}
	default:
		u.passNotification(m)
	}
}

// Flush pushes out what Send left for the server and the client. It waits for neither.
func (u *Upstream) Flush() {
	if u.unflushed.Swap(false) {
		u.do(func() {})
	}
}

// do runs f under the lock, and then pushes out whatever it sent. The lock must not be held.
func (u *Upstream) do(f func()) {
	if u.flushServer(f) {
		u.client.FlushSoon()
	}
}

// flushServer is the half of do that concerns the server. It reports whether the client is due a flush.
func (u *Upstream) flushServer(f func()) (told bool) {
	u.mu.Lock()
	f()
	told, u.told = u.told, false
	server := u.link()
	u.mu.Unlock()
	if server != nil {
		server.Flush()
	}
	return told
}

// after runs f like do, once d has passed. f must check that it still applies.
func (u *Upstream) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() { u.do(f) })
}

func stop(timer *time.Timer) {
	if timer != nil {
		timer.Stop()
	}
}

// tell sends the client something that preheat says itself.
func (u *Upstream) tell(m jsonrpc.Message) {
	u.told = true
	u.client.Send(m)
}

// Throttle slows the caller down while the server is far behind with its input, as a write to its
// pipe would. It never stops it, since the client's leaving must still be heard.
func (u *Upstream) Throttle() {
	u.mu.Lock()
	server := u.link()
	u.mu.Unlock()
	for range 200 {
		if server == nil || server.Backlog() <= farBehind {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// Fatal delivers the failure of a required server to start.
func (u *Upstream) Fatal() <-chan error { return u.fatal }

// Status returns the server's present state.
func (u *Upstream) Status() server.Status {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.status
}

// Show gives the server its row in `preheat status`, which it otherwise gets with the opening.
func (u *Upstream) Show() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.Journal.Publish(u.status)
}

func (u *Upstream) setState(state server.State) {
	u.status.State = state
	u.publish()
}

// wake has those who await something look again.
func (u *Upstream) wake() {
	close(u.changed)
	u.changed = make(chan struct{})
}

func (u *Upstream) publish() {
	u.wake()
	u.Journal.Publish(u.status)
	u.client.Changed(u.status)
}

// Close ends the server and returns once it is gone. What the server still answers is relayed.
func (u *Upstream) Close() {
	u.do(func() {
		if u.status.State == server.Stopped {
			return
		}
		u.setState(server.Stopped)
		stop(u.standInTimer)
		stop(u.retry)
		stop(u.idleTimer)
		u.release()
		if u.life != nil {
			u.life.end()
		}
	})
	u.background.Wait()
	if u.lives > 0 {
		u.Journal.Eventf("stopped with its session")
	}
	u.Journal.Close()
}
