package mux

import (
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// A Client is the [wire.Sink] for what one client sends. It takes no batches.
type Client struct {
	mux *Mux

	// Guarded by the Mux's lock.
	out       wire.Sink
	calls     map[*call]struct{}
	watching  map[string]bool // subscribed URIs; true once the server has agreed
	logLevel  level
	ready     bool // it has sent initialized
	unflushed bool
	left      bool
}

// Join adds a client whose messages go to out. Since all clients are served by the same goroutine,
// out must never wait, not even in Flush, and its Send must not call the Mux.
func (m *Mux) Join(out wire.Sink) *Client { return &Client{mux: m, out: out} }

// Send passes a message from the client on, or answers it.
func (c *Client) Send(msg wire.Message) {
	c.mux.change(func() {
		switch {
		case c.left:
		case msg.Kind == wire.Request:
			c.request(msg)
		case msg.Kind == wire.Notification:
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
			m.abandon(open, protocol.Cancel(wire.Null, "the client has left"))
		}
		for uri := range c.watching {
			if !m.watched(uri) {
				m.tellOwn(protocol.Unsubscribe, wire.Object(wire.F("uri", wire.String(uri))))
			}
		}
		c.watching = nil
		m.passRootsOn()
		c.returnAsks()
		affected = len(m.told) > 0 || len(m.unflushed) > 0
	})
	if affected {
		c.Flush()
	}
}

// deliver sends msg to the client, if there is one.
func (c *Client) deliver(msg wire.Message) {
	if c == nil || c.left {
		return
	}
	if c.out.Send(msg); !c.unflushed {
		c.unflushed, c.mux.unflushed = true, append(c.mux.unflushed, c)
	}
}

func (c *Client) request(msg wire.Message) {
	switch msg.Method {
	case protocol.Initialize:
		c.initialize(msg)
	case protocol.Subscribe:
		c.subscribe(msg)
	case protocol.Unsubscribe:
		c.unsubscribe(msg)
	case protocol.SetLevel:
		c.setLevel(msg)
	case getTask, taskResult, cancelTask:
		c.reachTask(msg)
	default:
		c.forward(msg)
	}
}

// forward sends a request to the server under a new id.
func (c *Client) forward(msg wire.Message) *call {
	m := c.mux
	m.lastID++
	made := &call{id: m.lastID, client: c, clientID: msg.ID.Clone(), method: msg.Method}
	msg.ID = wire.Int(made.id)

	var meta wire.Value
	for name, value := range msg.Body.Members() {
		if name.Is(protocol.Meta) {
			meta = value
		}
		made.isTask = made.isTask || name.Is("task")
	}
	made.logs = meta.Get(protocol.MetaVersion) == nil || meta.Get(protocol.MetaLogLevel) != nil
	if token := meta.Get(protocol.MetaProgressToken); token.Present() {
		made.token = token.Clone()
		msg.Body = msg.Body.Set(msg.ID, protocol.Meta, protocol.MetaProgressToken)
	}

	if c.calls == nil {
		c.calls = map[*call]struct{}{}
	}
	m.calls[made.id], c.calls[made] = made, struct{}{}
	m.noteCaller(made)
	m.tell(msg)
	return made
}

func (c *Client) notify(msg wire.Message) {
	m := c.mux
	switch msg.Method {
	case protocol.Cancelled:
		id := msg.Body.Get("requestId")
		for open := range c.calls {
			if open.clientID.Equal(id) && !open.answered {
				m.abandon(open, msg)
			}
		}
	case protocol.Initialized:
		c.initialized(msg)
	case protocol.RootsChanged:
		m.rootsOwner = c
		m.tell(msg)
	case protocol.Progress:
		if c.wasAskedWith(msg.Body.Get(protocol.MetaProgressToken)) {
			m.tell(msg)
		}
	default:
		m.tell(msg)
	}
}

// abandon gives a call up, and tells the server so with a cancellation.
func (m *Mux) abandon(c *call, cancel wire.Message) {
	if c.method == protocol.Initialize {
		return // it cannot be cancelled, and the other clients need its answer
	}
	m.forget(c)
	m.haunt(c)
	if !c.answered {
		cancel.Body = cancel.Body.Set(wire.Int(c.id), "requestId")
		m.tell(cancel)
	}
}
