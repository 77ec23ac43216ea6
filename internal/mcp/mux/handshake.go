package mux

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A sharedHandshake is the one initialize that the server sees.
type sharedHandshake struct {
	initializing bool
	waiting      []waiter      // for the answer to another client's initialize
	result       jsonrpc.Value // that answer
	confirmed    bool          // the server has been sent initialized
	discovered   bool          // the server has answered server/discover as a modern one
	rootsChange  bool          // it was told to expect word of changed roots
}

type waiter struct {
	client *Client
	id     jsonrpc.Value
}

// Opened reports whether the server has accepted an opening of either era.
func (m *Mux) Opened() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.result != nil || m.discovered
}

// Initializing reports whether the server has yet to answer an initialize.
func (m *Mux) Initializing() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.initializing
}

// probe returns an open server/discover, which some legacy servers refuse without naming it.
func (m *Mux) probe() *call {
	for _, c := range m.calls {
		if c.method == mcp.Discover {
			return c
		}
	}
	return nil
}

func (c *Client) initialize(msg jsonrpc.Message) {
	switch m := c.mux; {
	case m.result != nil:
		c.answerInitialize(jsonrpc.NewResult(msg.ID, m.result))
	case m.initializing:
		m.waiting = append(m.waiting, waiter{c, msg.ID.Clone()})
	default:
		m.initializing, m.rootsChange = true, msg.Body.Get("capabilities", "roots", "listChanged").IsTrue()
		m.members[c] = struct{}{} // what the server logs before it answers is for this client
		c.forward(msg)
	}
}

func (c *Client) answerInitialize(reply jsonrpc.Message) {
	if reply.Kind == jsonrpc.Result && !c.left {
		c.mux.members[c] = struct{}{}
	}
	c.deliver(reply)
}

// finishHandshake shares the answer to initialize. After a refusal the next client may try again.
func (m *Mux) finishHandshake(reply jsonrpc.Message) {
	if reply.Kind == jsonrpc.Result {
		m.result = reply.Body.Clone()
	}
	for _, w := range m.waiting {
		w.client.answerInitialize(reply.WithID(w.id))
	}
	m.initializing, m.waiting = false, nil
}

func (c *Client) initialized(msg jsonrpc.Message) {
	m := c.mux
	if c.ready = true; !m.confirmed {
		m.confirmed, m.rootsOwner = true, c
		m.sendToServer(msg)
	}
	m.passRootsOn()
	c.takeWaitingRequests()
}
