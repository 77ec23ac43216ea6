package mux

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A sharedHandshake is the one initialize that the server sees, and whose answer every client gets.
type sharedHandshake struct {
	initializing bool
	waiting      []waiter
	result       jsonrpc.Value
	initialized  bool // The server has been sent notifications/initialized.
	discovered   bool // The server has answered server/discover as a modern one.
}

func (h *sharedHandshake) accepted() bool { return h.result != nil || h.discovered }

// A waiter has sent initialize while another client's was unanswered.
type waiter struct {
	client *Client
	id     jsonrpc.Value
}

// Opened reports whether the server has accepted a handshake of either era.
func (m *Mux) Opened() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.handshake.accepted()
}

// Initializing reports whether the server has yet to answer an initialize.
func (m *Mux) Initializing() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.handshake.initializing
}

// openProbe returns an unanswered server/discover, which some legacy servers refuse without its id.
func (m *Mux) openProbe() *call {
	for c := range m.calls.All() {
		if c.method == mcp.Discover {
			return c
		}
	}
	return nil
}

func (c *Client) initialize(msg jsonrpc.Message) {
	m := c.mux
	switch {
	case m.handshake.result != nil:
		c.answerInitialize(jsonrpc.NewResult(msg.ID, m.handshake.result))
	case m.handshake.initializing:
		m.handshake.waiting = append(m.handshake.waiting, waiter{c, msg.ID.Clone()})
	default:
		m.handshake.initializing = true
		m.roots.canChange = msg.Body.Get("capabilities", "roots", "listChanged").IsTrue()
		m.members[c] = struct{}{} // What the server logs before it answers is for this client.
		c.forward(msg)
	}
}

func (c *Client) answerInitialize(reply jsonrpc.Message) {
	if reply.Kind == jsonrpc.Result && !c.left {
		c.mux.members[c] = struct{}{}
	}
	c.deliver(reply)
}

// finishInitialize shares the answer to initialize. After a refusal the next client may try again.
func (m *Mux) finishInitialize(reply jsonrpc.Message) {
	if reply.Kind == jsonrpc.Result {
		m.handshake.result = reply.Body.Clone()
	}
	for _, w := range m.handshake.waiting {
		w.client.answerInitialize(reply.WithID(w.id))
	}
	m.handshake.initializing = false
	m.handshake.waiting = nil
}

func (c *Client) initialized(msg jsonrpc.Message) {
	m := c.mux
	c.ready = true
	m.roots.source = c
	if !m.handshake.initialized {
		m.handshake.initialized = true
		m.sendToServer(msg)
	}
	m.renewRoots()
	c.takeWaitingRequests()
}
