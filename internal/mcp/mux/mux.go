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
	server jsonrpc.Sink

	// upward is held from a change of state until the server has been told, so that it hears of
	// changes in the order they were made. It is taken before mu.
	sendMu   sync.Mutex
	outgoing []jsonrpc.Message // what the current change has to tell

	mu        sync.Mutex
	lastID    int64
	calls     map[int64]*call
	members   map[*Client]struct{} // the clients that opened with initialize
	unflushed []*Client
	replies   []jsonrpc.Message // to the server, in answer to what it sent

	sharedHandshake
	causes
	tasks          map[string]*call         // legacy tasks, and the calls that made them
	serverRequests map[string]serverRequest // the server's open requests, by its own ids
	logLevel       level                    // what the server was last told
}

// A call is a client's request, under an id of the Mux's own. That id is its progress token too.
type call struct {
	id       int64
	client   *Client
	clientID jsonrpc.Value
	token    jsonrpc.Value // the client's progress token
	method   string
	uri      string // of a subscribe
	logs     bool   // it may cause log messages
	isTask   bool   // it asked to be run as a legacy task
	answered bool   // it lives on as a task
}

// New returns a Mux in front of server, whose messages must be sent to the Mux.
func New(server jsonrpc.Sink) *Mux {
	return &Mux{
		server:         server,
		calls:          map[int64]*call{},
		members:        map[*Client]struct{}{},
		tasks:          map[string]*call{},
		serverRequests: map[string]serverRequest{},
		causes:         causes{cancelled: map[int64]cancelledCall{}},
	}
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
		if c.unflushed = false; !c.left {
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

func (m *Mux) callOf(id jsonrpc.Value) *call { return m.calls[id.Serial()] }

func (m *Mux) forget(c *call) {
	delete(m.calls, c.id)
	delete(c.client.calls, c)
}

func (m *Mux) routeReply(reply jsonrpc.Message) {
	c := m.callOf(reply.ID)
	if reply.ID == nil {
		c = m.probe()
	}
	if c == nil || c.answered {
		delete(m.cancelled, reply.ID.Serial()) // a late reply shows that a cancelled call has ended
		return
	}
	if !c.isTask || !m.startTask(c, reply) {
		m.forget(c)
	}
	switch c.method {
	case mcp.Initialize:
		m.finishHandshake(reply)
	case mcp.Discover:
		m.discovered = m.discovered || handshake.IsModernAnswer(reply)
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
	switch msg.Method {
	case mcp.Progress:
		if c := m.callOf(msg.Body.Get(mcp.MetaProgressToken)); c != nil && c.token != nil {
			msg.Body = msg.Body.Set(c.token, mcp.MetaProgressToken)
			c.client.deliver(msg)
		}
		return
	case mcp.Cancelled:
		m.routeCancellation(msg)
		return
	}
	if listen := msg.Body.Get(mcp.Meta, mcp.MetaSubscription); listen != nil {
		if c := m.callOf(listen); c != nil {
			c.client.deliver(mcp.Listener{ID: c.clientID}.Tag(msg))
		}
		return
	}
	switch _, listChanged := mcp.ChangeOf(msg.Method); {
	case listChanged:
		for c := range m.members {
			c.deliver(msg)
		}
	case msg.Method == mcp.ResourceUpdated:
		m.routeUpdate(msg)
	case msg.Method == mcp.LogMessage:
		m.routeLog(msg)
	case msg.Method == taskStatus:
		m.routeTaskStatus(msg)
	default:
		m.cause(msg).deliver(msg)
	}
}

// routeCancellation handles the server taking back a request of its own, or ending a listen.
func (m *Mux) routeCancellation(msg jsonrpc.Message) {
	id := msg.Body.Get("requestId")
	if a, ok := m.serverRequests[string(id)]; ok {
		delete(m.serverRequests, string(id))
		a.client.deliver(msg)
	} else if c := m.callOf(id); c != nil && c.method == mcp.Listen {
		m.forget(c)
		if msg.Body = msg.Body.Set(c.clientID, "requestId"); msg.Body.Get(mcp.Meta, mcp.MetaSubscription) != nil {
			msg = mcp.Listener{ID: c.clientID}.Tag(msg)
		}
		c.client.deliver(msg)
	}
}

// owe sends the server a message that owns its bytes, from another goroutine than the server's.
func (m *Mux) replyToServer(msg jsonrpc.Message) {
	if m.replies = append(m.replies, msg); len(m.replies) > 1 {
		return
	}
	go func() {
		m.change(func() { m.outgoing, m.replies = append(m.outgoing, m.replies...), nil })
		m.server.Flush()
	}()
}

// change runs f under both locks, and then sends the server what f had to [Mux.tell].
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

// tellOwn sends a request whose reply nobody waits for.
func (m *Mux) requestOfServer(method string, params jsonrpc.Value) {
	m.lastID++
	m.sendToServer(jsonrpc.NewRequest(jsonrpc.Int(m.lastID), method, params))
}
