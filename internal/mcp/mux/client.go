package mux

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Client is the [jsonrpc.Sink] for what one client sends. It takes no batches.
type Client struct {
	mux *Mux

	// Guarded by the Mux's lock.
	out           jsonrpc.Sink
	calls         map[*call]struct{}
	subscriptions map[string]bool // subscribed URIs; true once the server has agreed
	logLevel      level
	ready         bool // it has sent initialized
	unflushed     bool
	left          bool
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
	var affected bool
	m.change(func() {
		c.left, c.out = true, nil // its ghosts must not keep its buffers alive
		delete(m.members, c)
		c.cancelTasks()
		for open := range c.calls {
			m.abandon(open, mcp.Cancel(jsonrpc.Null, "the client has left"))
		}
		for uri := range c.subscriptions {
			if !m.subscribed(uri) {
				m.requestOfServer(mcp.Unsubscribe, jsonrpc.Object(jsonrpc.F("uri", jsonrpc.String(uri))))
			}
		}
		c.subscriptions = nil
		m.passRootsOn()
		c.returnRequests()
		affected = len(m.outgoing) > 0 || len(m.unflushed) > 0
	})
	if affected {
		c.Flush()
	}
}

// deliver sends msg to the client, if there is one.
func (c *Client) deliver(msg jsonrpc.Message) {
	if c == nil || c.left {
		return
	}
	if c.out.Send(msg); !c.unflushed {
		c.unflushed, c.mux.unflushed = true, append(c.mux.unflushed, c)
	}
}

func (c *Client) request(msg jsonrpc.Message) {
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
		c.reachTask(msg)
	default:
		c.forward(msg)
	}
}

// forward sends a request to the server under a new id.
func (c *Client) forward(msg jsonrpc.Message) *call {
	m := c.mux
	m.lastID++
	made := &call{id: m.lastID, client: c, clientID: msg.ID.Clone(), method: msg.Method}
	msg.ID = jsonrpc.Int(made.id)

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
		msg.Body = msg.Body.Set(msg.ID, mcp.Meta, mcp.MetaProgressToken)
	}

	if c.calls == nil {
		c.calls = map[*call]struct{}{}
	}
	m.calls[made.id], c.calls[made] = made, struct{}{}
	m.noteCaller(made)
	m.sendToServer(msg)
	return made
}

func (c *Client) notify(msg jsonrpc.Message) {
	m := c.mux
	switch msg.Method {
	case mcp.Cancelled:
		id := msg.Body.Get("requestId")
		for open := range c.calls {
			if open.clientID.Equal(id) && !open.answered {
				m.abandon(open, msg)
			}
		}
	case mcp.Initialized:
		c.initialized(msg)
	case mcp.RootsChanged:
		m.rootsOwner = c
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
	if c.method == mcp.Initialize {
		return // it cannot be cancelled, and the other clients need its answer
	}
	m.forget(c)
	m.rememberCancelled(c)
	if !c.answered {
		cancel.Body = cancel.Body.Set(jsonrpc.Int(c.id), "requestId")
		m.sendToServer(cancel)
	}
}
