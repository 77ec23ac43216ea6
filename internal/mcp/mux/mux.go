// Package mux lets many clients share one conversation with a server, in either era.
//
// Start with [New], then [Mux.Join] for each client. A client sees its own ids, progress, tasks and
// subscriptions, and nobody else's. What the server says unprompted goes to the client that caused
// it, and to none where that is not certain.
package mux

import (
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// A Mux is the [transport.Receiver] for what the server sends. It never calls the server from Send or
// Failed, so the server may call those under its own locks, and from within its own Send.
type Mux struct {
	// Unclaimed takes the notifications that cannot be tied to one client, for a log. It may be nil.
	// It must be set before the first message, and must neither wait nor call the Mux.
	Unclaimed func(jsonrpc.Message)

	server jsonrpc.Sink

	// sendMu is held from a change of state until the server has been told, so that it hears of
	// changes in the order they were made. It is taken before mu.
	sendMu   sync.Mutex
	outgoing []jsonrpc.Message // what the current change has to send to the server

	mu             sync.Mutex
	calls          jsonrpc.Pending[*call]
	serverRequests jsonrpc.Pending[*serverRequest]
	members        map[*Client]struct{} // the clients that opened with initialize
	unflushed      []*Client
	replies        []jsonrpc.Message // to the server's requests, from the Mux itself
	tasks          map[string]*call  // legacy tasks, and the calls that made them
	logLevel       mcp.LogLevel      // what the server was last told

	handshake sharedHandshake
	roots     sharedRoots
	suspects  suspects
}

// A call is a client's request, under an id of the Mux's own. That id is its progress token too.
type call struct {
	id       jsonrpc.Value
	client   *Client
	clientID jsonrpc.Value
	token    jsonrpc.Value // the client's progress token
	method   string
	uri      string // of a subscribe
	logs     bool   // It may cause log messages.
	isTask   bool   // It asked to be run as a legacy task.
	answered bool   // It was answered, and lives on as a task.
}

// New returns a Mux in front of server, whose messages must be sent to the Mux.
func New(server jsonrpc.Sink) *Mux {
	return &Mux{server: server, members: map[*Client]struct{}{}, tasks: map[string]*call{}}
}

// Send routes a message from the server.
func (m *Mux) Send(msg jsonrpc.Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch msg.Kind {
	case jsonrpc.Result, jsonrpc.Error:
		m.routeReply(msg)
	case jsonrpc.Request:
		m.routeRequest(msg)
	default:
		m.routeNotification(msg)
	}
}

// Failed answers a request that the server never will.
func (m *Mux) Failed(f jsonrpc.Failure) {
	m.Send(jsonrpc.NewError(f.ID, jsonrpc.CodeInternal, "The MCP server "+f.Err.Error(), nil))
}

// Flush flushes the clients that were sent something.
func (m *Mux) Flush() {
	sinks := make([]jsonrpc.Sink, 0, 4)
	m.mu.Lock()
	for _, c := range m.unflushed {
		c.unflushed = false
		if !c.left {
			sinks = append(sinks, c.out)
		}
	}
	clear(m.unflushed)
	m.unflushed = m.unflushed[:0]
	m.mu.Unlock()
	for _, out := range sinks {
		out.Flush()
	}
}

// Request sends the server a request on no client's behalf. Its reply is dropped.
func (m *Mux) Request(method string, params jsonrpc.Value) {
	m.change(func() { m.requestOfServer(method, params) })
	m.server.Flush()
}

// Busy reports whether a client waits for a call that may take the server any length of time.
func (m *Mux) Busy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.calls.All() {
		if c.runsServerCode() {
			return true
		}
	}
	return false
}

func (m *Mux) forget(c *call) {
	m.calls.Take(c.id)
	if open, _ := c.client.calls.Get(c.clientID); open == c {
		c.client.calls.Take(c.clientID)
	}
}

func (m *Mux) routeReply(reply jsonrpc.Message) {
	c, _ := m.calls.Get(reply.ID)
	if reply.ID == nil {
		c = m.openProbe()
	}
	if c == nil || c.answered {
		m.suspects.cancelled.Take(reply.ID) // A late reply shows that a cancelled call has ended.
		return
	}
	if c.isTask && createdTask(reply).IsString() {
		m.startTask(c, createdTask(reply).Text())
	} else {
		m.forget(c)
	}
	switch c.method {
	case mcp.Initialize:
		m.finishInitialize(reply)
	case mcp.Discover:
		m.handshake.discovered = m.handshake.discovered || handshake.IsModernAnswer(reply)
	case mcp.Subscribe:
		c.client.confirmSubscription(c.uri, reply.Kind == jsonrpc.Result)
	case mcp.Listen:
		if reply.Body.Get(mcp.Meta, mcp.MetaSubscription) != nil {
			reply = mcp.Listener{ID: c.clientID}.Tag(reply)
		}
	case listTasks:
		reply.Body = m.ownTasks(c.client, reply.Body)
	case getTask, taskResult, cancelTask:
		m.noteTask(reply.Body)
	}
	c.client.deliver(reply.WithID(c.clientID))
}

func (m *Mux) routeNotification(msg jsonrpc.Message) {
	listen := msg.Body.Get(mcp.Meta, mcp.MetaSubscription)
	switch {
	case msg.Method == mcp.Progress:
		m.routeProgress(msg)
	case msg.Method == mcp.Cancelled:
		m.routeCancellation(msg)
	case listen != nil:
		if c, open := m.calls.Get(listen); open {
			c.client.deliver(mcp.Listener{ID: c.clientID}.Tag(msg))
		}
	case mcp.Lookup(msg.Method).Kind == mcp.KindListChanged:
		for c := range m.members {
			c.deliver(msg)
		}
	case msg.Method == mcp.ResourceUpdated:
		m.routeUpdate(msg)
	case msg.Method == taskStatus:
		m.routeTaskStatus(msg)
	default:
		m.routeUnprompted(msg)
	}
}

func (m *Mux) routeProgress(msg jsonrpc.Message) {
	c, open := m.calls.Get(msg.Body.Get(mcp.MetaProgressToken))
	if open && c.token != nil {
		msg.Body = msg.Body.Set(c.token, mcp.MetaProgressToken)
		c.client.deliver(msg)
	}
}

// routeCancellation handles the server taking back a request of its own, or ending a listen.
func (m *Mux) routeCancellation(msg jsonrpc.Message) {
	id := msg.Body.Get("requestId")
	request, open := m.serverRequests.Take(id)
	if open {
		request.client.deliver(msg)
		return
	}
	c, open := m.calls.Get(id)
	if !open || c.method != mcp.Listen {
		return
	}
	m.forget(c)
	msg.Body = msg.Body.Set(c.clientID, "requestId")
	if msg.Body.Get(mcp.Meta, mcp.MetaSubscription) != nil {
		msg = mcp.Listener{ID: c.clientID}.Tag(msg)
	}
	c.client.deliver(msg)
}

// routeUnprompted handles a notification that names neither a request nor a subscription.
func (m *Mux) routeUnprompted(msg jsonrpc.Message) {
	c := m.causeOfNotification(msg)
	switch {
	case c == nil && m.Unclaimed != nil:
		m.Unclaimed(msg)
	case c == nil:
	case msg.Method != mcp.LogMessage || c.wantsLog(msg):
		c.deliver(msg)
	}
}

// replyToServer answers one of the server's requests. The reply must own its bytes. It is sent
// from another goroutine, since the server may hold its own locks while it calls the Mux.
func (m *Mux) replyToServer(reply jsonrpc.Message) {
	m.replies = append(m.replies, reply)
	if len(m.replies) > 1 {
		return // The goroutine of the first has yet to run.
	}
	go func() {
		m.change(func() {
			m.outgoing = append(m.outgoing, m.replies...)
			m.replies = nil
		})
		m.server.Flush()
	}()
}

// change runs f under both locks, and then sends the server what f gave to [Mux.sendToServer].
func (m *Mux) change(f func()) {
	m.sendMu.Lock()
	defer m.sendMu.Unlock()
	m.mu.Lock()
	f()
	m.mu.Unlock()
	for _, msg := range m.outgoing {
		m.server.Send(msg)
	}
	clear(m.outgoing)
	m.outgoing = m.outgoing[:0]
}

func (m *Mux) sendToServer(msg jsonrpc.Message) { m.outgoing = append(m.outgoing, msg) }

// requestOfServer sends a request whose reply nobody waits for, under an id that no call has.
func (m *Mux) requestOfServer(method string, params jsonrpc.Value) {
	id := m.calls.Add(nil)
	m.calls.Take(id)
	m.sendToServer(jsonrpc.NewRequest(id, method, params))
}
