package mux

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// maxAsks bounds the requests that a server may have open.
const maxServerRequests = 1024

// An ask is a request from the server. It keeps its id, since no other server numbers beside it.
type serverRequest struct {
	request jsonrpc.Message
	client  *Client // nil while it waits for one
}

func (m *Mux) routeRequest(msg jsonrpc.Message) {
	msg = msg.Clone()
	if msg.Method == mcp.Ping {
		m.replyToServer(jsonrpc.NewResult(msg.ID, jsonrpc.EmptyObject))
		return
	}
	client := m.cause(msg)
	if client == nil && msg.Method == mcp.ListRoots {
		client = m.rootsSource()
	}
	switch {
	case len(m.serverRequests) >= maxServerRequests:
		m.replyToServer(refusal(msg, "too many requests to the client are open"))
	case client == nil && msg.Method != mcp.ListRoots:
		m.replyToServer(refusal(msg, "this server is shared, and it is not certain which client the request is for"))
	default:
		m.serverRequests[string(msg.ID)] = serverRequest{msg, client}
		client.deliver(msg)
	}
}

func refusal(request jsonrpc.Message, why string) jsonrpc.Message {
	return jsonrpc.NewError(request.ID, jsonrpc.CodeInternal, "preheat did not pass "+request.Method+" on: "+why, nil)
}

// rootsSource returns a client to ask for roots. Any will do, as all work in the same folder,
// but one that announced a change knows best.
func (m *Mux) rootsSource() *Client {
	if m.rootsOwner != nil && !m.rootsOwner.left {
		return m.rootsOwner
	}
	for c := range m.members {
		if c.ready {
			return c
		}
	}
	return nil
}

// answer passes on the client's reply, if it was the one asked.
func (c *Client) answer(reply jsonrpc.Message) {
	if m := c.mux; m.serverRequests[string(reply.ID)].client == c {
		if m.serverRequests[string(reply.ID)].request.Method == mcp.ListRoots {
			m.rootsGiver = c
		}
		delete(m.serverRequests, string(reply.ID))
		m.sendToServer(reply)
	}
}

// passRootsOn has the server ask again if its roots are those of a client that has left.
func (m *Mux) passRootsOn() {
	if m.rootsChange && m.rootsGiver != nil && m.rootsGiver.left && m.rootsSource() != nil {
		m.rootsGiver = nil
		m.sendToServer(jsonrpc.NewNotification(mcp.RootsChanged, nil))
	}
}

func (c *Client) wasAskedWith(token jsonrpc.Value) bool {
	for _, a := range c.mux.serverRequests {
		if a.client == c && a.request.Body.Get(mcp.Meta, mcp.MetaProgressToken).Equal(token) {
			return true
		}
	}
	return false
}

// takeWaitingAsks gives the client the requests for roots that came while there was nobody to ask.
func (c *Client) takeWaitingRequests() {
	for id, a := range c.mux.serverRequests {
		if a.client == nil {
			c.mux.serverRequests[id] = serverRequest{a.request, c}
			c.deliver(a.request)
		}
	}
}

// returnAsks settles what a leaving client was asked and has not answered.
func (c *Client) returnRequests() {
	m := c.mux
	for id, a := range m.serverRequests {
		switch {
		case a.client != c:
		case a.request.Method == mcp.ListRoots:
			a.client = m.rootsSource()
			m.serverRequests[id] = a
			a.client.deliver(a.request)
		default:
			delete(m.serverRequests, id)
			m.sendToServer(refusal(a.request, "the client has left"))
		}
	}
}
