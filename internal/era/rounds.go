package era

import (
	"fmt"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// maxRounds is how often one request may ask for input. The official SDKs stop there too.
const maxRounds = 10

// A call is one request of a legacy client, which may take several rounds with a modern server.
type call struct {
	id     wire.Value // as the client knows it
	method string
	params wire.Value // kept only if there may be a retry

	rounds     int
	lastID     string // its key in calls while the client is being asked
	state      wire.Value
	answers    wire.Value
	unanswered int

	token          wire.Value
	progress, base float64 // the last value passed on, and where this round began
}

// A question is a request to the client on behalf of a call.
type question struct {
	call        *call
	key, method string
}

// ask turns a result that requires input into the requests that a legacy server would have sent.
func (b *legacyClient) ask(c *call, m wire.Message) {
	c.lastID, c.state, c.answers = string(m.ID), m.Body.Get(requestState).Clone(), nil
	if c.rounds++; c.rounds > maxRounds {
		b.fail(c, fmt.Sprintf("the server asked for input more than the limit of %d times", maxRounds))
		return
	}
	var requests []wire.Message
	for key, request := range m.Body.Get(inputRequests).Members() {
		id, method, params := b.newID(), request.Get("method").Text(), request.Get("params")
		if needs := protocol.CapabilityFor(method); !b.meta.Get(protocol.MetaCapabilities, needs).Present() {
			b.fail(c, fmt.Sprintf("the server needs %q, which this client does not offer", method))
			return
		}
		if method == protocol.Elicit && params.Get("mode").Is("url") {
			params = params.Set(id, "elicitationId")
		}
		b.questions[string(id)] = question{c, key.Text(), method}
		requests = append(requests, wire.NewRequest(id, method, params))
	}
	if c.unanswered = len(requests); c.unanswered == 0 {
		b.retry(c)
	}
	for _, request := range requests {
		b.toClient(request)
	}
}

func (b *legacyClient) answered(m wire.Message) {
	q, asked := b.questions[string(m.ID)]
	if !asked {
		return
	}
	delete(b.questions, string(m.ID))
	if m.Kind == wire.Error {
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
	b.toServer(wire.NewRequest(id, c.method, c.params.Set(c.answers, inputResponses).Set(c.state, requestState)))
}

func (b *legacyClient) fail(c *call, why string) {
	delete(b.calls, c.lastID)
	b.withdraw(c)
	b.refuse(c.id, wire.CodeInternal, why)
}

// withdraw takes back the questions of a call that is over.
func (b *legacyClient) withdraw(c *call) {
	for id, q := range b.questions {
		if q.call != c {
			continue
		}
		if delete(b.questions, id); c.unanswered > 0 { // else it was never sent
			b.toClient(protocol.Cancel(wire.Value(id), "the request that needed this is over"))
		}
	}
}

func (b *legacyClient) cancel(m wire.Message) {
	cancelled := m.Body.Get("requestId")
	for id, c := range b.calls {
		if !c.id.Equal(cancelled) {
			continue
		}
		if delete(b.calls, id); c.unanswered > 0 {
			b.withdraw(c)
		} else {
			m.Body = m.Body.Set(wire.Value(id), "requestId")
			b.toServer(m)
		}
		return
	}
}

// rising shifts progress above that of earlier rounds: the server counts each from the start.
func (b *legacyClient) rising(m wire.Message) wire.Message {
	token := m.Body.Get(protocol.MetaProgressToken)
	for _, c := range b.calls {
		if !c.token.Equal(token) {
			continue
		}
		progress, _ := m.Body.Get("progress").Float()
		if c.base > 0 && progress == 0 {
			c.base++
		}
		if c.progress = c.base + progress; c.base > 0 {
			m.Body = m.Body.Set(wire.Float(c.progress), "progress")
			if total, known := m.Body.Get("total").Float(); known {
				m.Body = m.Body.Set(wire.Float(c.base+total), "total")
			}
		}
		break
	}
	return m
}
