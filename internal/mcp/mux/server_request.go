package mux

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// maxServerRequests bounds the requests that a server may have open.
const maxServerRequests = 1024

// A serverRequest is a request from the server. It keeps its id, since there is only one server.
type serverRequest struct {
	message jsonrpc.Message
	client  *Client // nil while it waits for one
}

// sharedRoots tells whose roots the server has. It has one set, however many clients there are.
type sharedRoots struct {
	canChange bool    // The server was told to expect word of changed roots.
	changer   *Client // The server has yet to ask for the roots that this client has changed.
	source    *Client // This client was active last, so it is the least likely to be paused.
	giver     *Client // The server has this client's roots.
}

func (m *Mux) routeRequest(msg jsonrpc.Message) {
	msg = msg.Clone()
	if msg.Method == mcp.Ping {
		m.replyToServer(jsonrpc.NewResult(msg.ID, jsonrpc.EmptyObject))
		return
	}
	client := m.causeOfRequest(msg)
	if client == nil && msg.Method == mcp.ListRoots {
		client = m.rootsSource()
		m.roots.changer = nil
	}
	switch {
	case m.serverRequests.Len() >= maxServerRequests:
		m.replyToServer(refusal(msg, "too many requests to the client are open"))
	case client == nil && msg.Method != mcp.ListRoots:
		m.replyToServer(refusal(msg, "this server is shared, and it is not certain which client the request is for"))
	default:
		m.serverRequests.Put(msg.ID, &serverRequest{msg, client})
		client.deliver(msg)
	}
}

func refusal(request jsonrpc.Message, why string) jsonrpc.Message {
	return jsonrpc.NewError(request.ID, jsonrpc.CodeInternal, "preheat did not pass "+request.Method+" on: "+why, nil)
}

// rootsSource returns a client to ask for roots, or nil. Any will do, as all work in the same
// folder, but one that announced a change knows best.
func (m *Mux) rootsSource() *Client {
	for _, c := range []*Client{m.roots.changer, m.roots.source} {
		if c != nil && !c.left {
			return c
		}
	}
	for c := range m.members {
		if c.ready {
			return c
		}
	}
	return nil
}

// renewRoots has the server ask again if its roots are those of a client that has left.
func (m *Mux) renewRoots() {
	if m.roots.canChange && m.roots.giver != nil && m.roots.giver.left && m.rootsSource() != nil {
		m.roots.giver = nil
		m.sendToServer(jsonrpc.NewNotification(mcp.RootsChanged, nil))
	}
}

// answer passes on the client's reply, if it was the one asked.
func (c *Client) answer(reply jsonrpc.Message) {
	m := c.mux
	request, open := m.serverRequests.Get(reply.ID)
	if !open || request.client != c {
		return
	}
	if request.message.Method == mcp.ListRoots {
		m.roots.giver = c
	}
	m.serverRequests.Take(reply.ID)
	m.sendToServer(reply)
}

// wasAskedWith reports whether the client has an open request from the server with this progress token.
func (c *Client) wasAskedWith(token jsonrpc.Value) bool {
	for request := range c.mux.serverRequests.All() {
		if request.client == c && request.message.Body.Get(mcp.Meta, mcp.MetaProgressToken).Key() == token.Key() {
			return true
		}
	}
	return false
}

// takeWaitingRequests gives the client the requests for roots that came while there was nobody to ask.
func (c *Client) takeWaitingRequests() {
	for request := range c.mux.serverRequests.All() {
		if request.client == nil {
			request.client = c
			c.deliver(request.message)
		}
	}
}

// returnRequests settles what a leaving client was asked and has not answered.
func (c *Client) returnRequests() {
	m := c.mux
	for request := range m.serverRequests.All() {
		switch {
		case request.client != c:
		case request.message.Method == mcp.ListRoots:
			request.client = m.rootsSource()
			request.client.deliver(request.message)
		default:
			m.serverRequests.Take(request.message.ID)
			m.sendToServer(refusal(request.message, "the client has left"))
		}
	}
}
