package bridge

import (
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A modern server sends no requests. It answers a call by asking for input, and the client makes
// the call again with that input. The bridge does this for a legacy client, which sees only the
// requests that a legacy server would have sent.

// maxRounds is how often one request may ask for input. The official SDKs stop there too.
const maxRounds = 10

// A call is one request of a legacy client, which may take several rounds with a modern server.
type call struct {
	clientID jsonrpc.Value
	serverID jsonrpc.Value // of the present round; nil while the client is asked for input
	method   string
	params   jsonrpc.Value // kept only if there may be another round

	rounds   int
	state    jsonrpc.Value   // what the server wants back with the input
	inputIDs []jsonrpc.Value // of this round's requests to the client
	inputs   jsonrpc.Value   // the client's results so far, by the server's keys
	missing  int             // how many are still to come

	progressToken string  // as a key, or "" if it has none
	progress      float64 // the last value that was passed on
	progressBase  float64 // where this round began
}

// A serverRequest is a request to the client on behalf of a call.
type serverRequest struct {
	call        *call
	key, method string
}

// requestInput turns a result that asks for input into requests to the client.
func (b *legacyClient) requestInput(c *call, result jsonrpc.Value) {
	c.rounds++
	if c.rounds > maxRounds {
		b.fail(c, fmt.Sprintf("the server asked for input more than the limit of %d times", maxRounds))
		return
	}
	wanted := result.Get(inputRequests)
	for _, request := range wanted.Members() {
		method := request.Get("method").Text()
		if !b.meta.Get(mcp.MetaCapabilities, mcp.Lookup(method).Capability).Present() {
			b.fail(c, fmt.Sprintf("the server needs %q, which this client does not offer", method))
			return
		}
	}
	c.state = nil
	if state := result.Get(requestState); state.Present() {
		c.state = state.Clone()
	}
	c.inputs = nil
	c.inputIDs = nil
	var requests []jsonrpc.Message
	for key, wish := range wanted.Members() {
		request := jsonrpc.NewRequest(b.newID(), wish.Get("method").Text(), wish.Get("params"))
		if request.Method == mcp.Elicit && request.Body.Get("mode").Is("url") {
			request.Body = request.Body.Set(request.ID, "elicitationId")
		}
		b.serverRequests.Put(request.ID, serverRequest{c, key.Text(), request.Method})
		c.inputIDs = append(c.inputIDs, request.ID)
		requests = append(requests, request)
	}
	c.missing = len(requests)
	if c.missing == 0 {
		b.nextRound(c)
	}
	for _, request := range requests {
		b.toClient(request)
	}
}

func (b *legacyClient) clientReplied(m jsonrpc.Message) {
	request, found := b.serverRequests.Take(m.ID)
	if !found {
		return
	}
	c := request.call
	if m.Kind == jsonrpc.Error {
		b.fail(c, fmt.Sprintf("the server needs %q, which the client refused: %s", request.method, m.Body.Get("message").Text()))
		return
	}
	c.inputs = c.inputs.Set(m.Body, request.key)
	c.missing--
	if c.missing == 0 {
		b.nextRound(c)
	}
}

func (b *legacyClient) nextRound(c *call) {
	c.serverID = b.newID()
	c.progressBase = c.progress
	b.byServerID.Put(c.serverID, c)
	b.toServer(jsonrpc.NewRequest(c.serverID, c.method, c.params.Set(c.inputs, inputResponses).Set(c.state, requestState)))
}

// begin notes a request of the client's that goes to the server under the same id.
func (b *legacyClient) begin(m jsonrpc.Message) {
	id := m.ID.Clone()
	c := &call{clientID: id, serverID: id, method: m.Method}
	if mcp.Lookup(m.Method).MayAskForInput {
		c.params = m.Body
		c.progressToken = m.Body.Get(mcp.Meta, mcp.MetaProgressToken).Key()
	}
	b.byClientID.Put(id, c)
	b.byServerID.Put(id, c)
	if c.progressToken != "" {
		b.byProgressToken[c.progressToken] = c
	}
}

// end forgets a call, and takes back what the client was still being asked for it.
func (b *legacyClient) end(c *call) {
	b.byClientID.Take(c.clientID)
	delete(b.byProgressToken, c.progressToken)
	for _, id := range c.inputIDs {
		_, open := b.serverRequests.Take(id)
		if open {
			b.toClient(mcp.Cancel(id, "the request that needed this is over"))
		}
	}
}

func (b *legacyClient) fail(c *call, why string) {
	b.end(c)
	b.refuse(c.clientID, jsonrpc.CodeInternal, why)
}

func (b *legacyClient) cancel(m jsonrpc.Message) {
	c, found := b.byClientID.Get(m.Body.Get("requestId"))
	if !found {
		return
	}
	b.end(c)
	if c.serverID != nil {
		b.byServerID.Take(c.serverID)
		m.Body = m.Body.Set(c.serverID, "requestId")
		b.toServer(m)
	}
}

// shiftProgress moves progress above that of earlier rounds. It must rise for the client, and the
// server counts each round from the start.
func (b *legacyClient) shiftProgress(m jsonrpc.Message) jsonrpc.Message {
	c := b.byProgressToken[m.Body.Get(mcp.MetaProgressToken).Key()]
	if c == nil {
		return m
	}
	progress, _ := m.Body.Get("progress").Float()
	if c.progressBase > 0 && progress == 0 {
		c.progressBase++
	}
	c.progress = c.progressBase + progress
	if c.progressBase == 0 {
		return m
	}
	m.Body = m.Body.Set(jsonrpc.Float(c.progress), "progress")
	if total, known := m.Body.Get("total").Float(); known {
		m.Body = m.Body.Set(jsonrpc.Float(c.progressBase+total), "total")
	}
	return m
}
