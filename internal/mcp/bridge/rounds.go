package bridge

import (
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// maxRounds is how often one request may ask for input. The official SDKs stop there too.
const maxRounds = 10

// A call is one request of a legacy client, which may take several rounds with a modern server.
type call struct {
	id     jsonrpc.Value // as the client knows it
	method string
	params jsonrpc.Value // kept only if there may be a retry

	rounds     int
	lastID     string // its key in calls while the client is being asked
	state      jsonrpc.Value
	answers    jsonrpc.Value
	unanswered int

	token          jsonrpc.Value
	progress, base float64 // the last value passed on, and where this round began
}

// A question is a request to the client on behalf of a call.
type question struct {
	call        *call
	key, method string
}

// ask turns a result that requires input into the requests that a legacy server would have sent.
func (b *legacyClient) ask(c *call, m jsonrpc.Message) {
	c.lastID, c.state, c.answers = string(m.ID), m.Body.Get(requestState).Clone(), nil
	if c.rounds++; c.rounds > maxRounds {
		b.fail(c, fmt.Sprintf("the server asked for input more than the limit of %d times", maxRounds))
		return
	}
	var requests []jsonrpc.Message
	for key, request := range m.Body.Get(inputRequests).Members() {
		id, method, params := b.newID(), request.Get("method").Text(), request.Get("params")
		if needs := mcp.Lookup(method).Capability; !b.meta.Get(mcp.MetaCapabilities, needs).Present() {
			b.fail(c, fmt.Sprintf("the server needs %q, which this client does not offer", method))
			return
		}
		if method == mcp.Elicit && params.Get("mode").Is("url") {
			params = params.Set(id, "elicitationId")
		}
		b.questions[string(id)] = question{c, key.Text(), method}
		requests = append(requests, jsonrpc.NewRequest(id, method, params))
	}
	if c.unanswered = len(requests); c.unanswered == 0 {
		b.retry(c)
	}
	for _, request := range requests {
		b.toClient(request)
	}
}

func (b *legacyClient) answered(m jsonrpc.Message) {
	q, asked := b.questions[string(m.ID)]
	if !asked {
		return
	}
	delete(b.questions, string(m.ID))
	if m.Kind == jsonrpc.Error {
		b.fail(q.call, fmt.Sprintf("the server needs %q, which the client refused: %s", q.method, m.Body.Get("message").Text()))
		return
	}
	q.call.answers = q.call.answers.Set(m.Body, q.key)
	if q.call.unanswered--; q.call.unanswered == 0 {
		b.retry(q.call)
	}
}

func (b *legacyClient) retry(c *call) {
	id := b.newID()
	delete(b.calls, c.lastID)
	b.calls[string(id)], c.base = c, c.progress
	if !c.state.Present() {
		c.state = nil
	}
	b.toServer(jsonrpc.NewRequest(id, c.method, c.params.Set(c.answers, inputResponses).Set(c.state, requestState)))
}

func (b *legacyClient) fail(c *call, why string) {
	delete(b.calls, c.lastID)
	b.withdraw(c)
	b.refuse(c.id, jsonrpc.CodeInternal, why)
}

// withdraw takes back the questions of a call that is over.
func (b *legacyClient) withdraw(c *call) {
	for id, q := range b.questions {
		if q.call != c {
			continue
		}
		if delete(b.questions, id); c.unanswered > 0 { // else it was never sent
			b.toClient(mcp.Cancel(jsonrpc.Value(id), "the request that needed this is over"))
		}
	}
}

func (b *legacyClient) cancel(m jsonrpc.Message) {
	cancelled := m.Body.Get("requestId")
	for id, c := range b.calls {
		if !c.id.Equal(cancelled) {
			continue
		}
		if delete(b.calls, id); c.unanswered > 0 {
			b.withdraw(c)
		} else {
			m.Body = m.Body.Set(jsonrpc.Value(id), "requestId")
			b.toServer(m)
		}
		return
	}
}

// rising shifts progress above that of earlier rounds: the server counts each from the start.
func (b *legacyClient) rising(m jsonrpc.Message) jsonrpc.Message {
	token := m.Body.Get(mcp.MetaProgressToken)
	for _, c := range b.calls {
		if !c.token.Equal(token) {
			continue
		}
		progress, _ := m.Body.Get("progress").Float()
		if c.base > 0 && progress == 0 {
			c.base++
		}
		if c.progress = c.base + progress; c.base > 0 {
			m.Body = m.Body.Set(jsonrpc.Float(c.progress), "progress")
			if total, known := m.Body.Get("total").Float(); known {
				m.Body = m.Body.Set(jsonrpc.Float(c.base+total), "total")
			}
		}
		break
	}
	return m
}
