package mux

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Client is the [jsonrpc.Sink] for what one client sends. It takes no batches.
type Client struct {
	mux *Mux

	// These are guarded by the Mux's lock.
	out            jsonrpc.Sink
	calls          jsonrpc.Pending[*call] // by the client's own ids
	subscriptions  map[string]bool        // by URI; true once the server has agreed
	logLevel       mcp.LogLevel
	ready          bool // It has sent notifications/initialized.
	called         bool // It has set the server to work.
	calledWithLogs bool // It has done so with a call that may log.
	unflushed      bool
	left           bool
}

// Join adds a client whose messages go to out. Since all clients are served by the same goroutine,
// out must never wait, not even in Flush, and its Send must not call the Mux.
func (m *Mux) Join(out jsonrpc.Sink) *Client { return &Client{mux: m, out: out} }

// Send passes a message from the client on, or answers it.
func (c *Client) Send(msg jsonrpc.Message) {
	c.mux.change(func() {
		switch {
		case c.left:
		case msg.Kind == jsonrpc.Request:
			c.request(msg)
		case msg.Kind == jsonrpc.Notification:
			c.notify(msg)
		case msg.IsReply():
			c.answer(msg)
		}
	})
}

// Flush pushes out what the client sent, and what was answered on the spot.
func (c *Client) Flush() {
	c.mux.server.Flush()
	c.mux.Flush()
}

// Leave cancels the client's calls and tasks and drops its subscriptions. Once it has returned,
// nothing more is sent to the client, though a last flush may follow. It may be called again.
func (c *Client) Leave() {
	m := c.mux
	var needsFlush bool
	m.change(func() {
		if !c.left {
			c.leave()
			needsFlush = len(m.outgoing) > 0 || len(m.unflushed) > 0
		}
	})
	if needsFlush {
		c.Flush()
	}
}

func (c *Client) leave() {
	m := c.mux
	c.left = true
	c.out = nil // Its cancelled calls are remembered, and must not keep its buffers alive.
	delete(m.members, c)
	m.suspects.noteLeaving(c)
	c.cancelTasks()
	for open := range c.calls.All() {
		m.abandon(open, mcp.Cancel(jsonrpc.Null, "the client has left"))
	}
	for uri := range c.subscriptions {
		if !m.subscribed(uri) {
			m.requestOfServer(mcp.Unsubscribe, jsonrpc.Object(jsonrpc.F("uri", jsonrpc.String(uri))))
		}
	}
	c.subscriptions = nil
	m.renewRoots()
	c.returnRequests()
}

// deliver sends msg to the client. It does nothing if c is nil or has left.
func (c *Client) deliver(msg jsonrpc.Message) {
	if c == nil || c.left {
		return
	}
	c.out.Send(msg)
	if !c.unflushed {
		c.unflushed = true
		c.mux.unflushed = append(c.mux.unflushed, c)
	}
}

func (c *Client) request(msg jsonrpc.Message) {
	if c.ready {
		c.mux.roots.source = c
	}
	switch msg.Method {
	case mcp.Initialize:
		c.initialize(msg)
	case mcp.Subscribe:
		c.subscribe(msg)
	case mcp.Unsubscribe:
		c.unsubscribe(msg)
	case mcp.SetLevel:
		c.setLevel(msg)
	case getTask, taskResult, cancelTask:
		c.requestOnTask(msg)
	default:
		c.forward(msg)
	}
}

// forward sends a request to the server under a new id.
func (c *Client) forward(msg jsonrpc.Message) *call {
	m := c.mux
	made := &call{client: c, clientID: msg.ID.Clone(), method: msg.Method}
	made.id = m.calls.Add(made)
	c.calls.Put(made.clientID, made)
	msg.ID = made.id

	// One pass finds both members, since the arguments beside them may be large.
	var meta jsonrpc.Value
	for name, value := range msg.Body.Members() {
		if name.Is(mcp.Meta) {
			meta = value
		}
		made.isTask = made.isTask || name.Is("task")
	}
	made.logs = meta.Get(mcp.MetaVersion) == nil || meta.Get(mcp.MetaLogLevel) != nil
	if token := meta.Get(mcp.MetaProgressToken); token.Present() {
		made.token = token.Clone()
		msg.Body = msg.Body.Set(made.id, mcp.Meta, mcp.MetaProgressToken)
	}

	m.suspects.noteCall(made)
	m.sendToServer(msg)
	return made
}

func (c *Client) notify(msg jsonrpc.Message) {
	m := c.mux
	switch msg.Method {
	case mcp.Cancelled:
		if open, found := c.calls.Get(msg.Body.Get("requestId")); found && !open.answered {
			m.abandon(open, msg)
		}
	case mcp.Initialized:
		c.initialized(msg)
	case mcp.RootsChanged:
		m.roots.changer = c
		m.sendToServer(msg)
	case mcp.Progress:
		if c.wasAskedWith(msg.Body.Get(mcp.MetaProgressToken)) {
			m.sendToServer(msg)
		}
	default:
		m.sendToServer(msg)
	}
}

// abandon gives a call up, and tells the server so with a cancellation.
func (m *Mux) abandon(c *call, cancel jsonrpc.Message) {
	if c.method == mcp.Initialize || c.method == mcp.Discover && !m.handshake.accepted() {
		return // The other clients need its answer, which also tells when the server is up.
	}
	m.forget(c)
	m.suspects.rememberCancelled(c)
	if !c.answered {
		cancel.Body = cancel.Body.Set(c.id, "requestId")
		m.sendToServer(cancel)
	}
}
