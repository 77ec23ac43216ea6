package upstream

import (
	"strconv"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A question is a request that the client owes an answer to.
type question struct {
	id       jsonrpc.Value // as the client has it
	serverID jsonrpc.Value // as the server wrote it
	token    jsonrpc.Value // the server's progress token, if the client has the id in its place
	method   string
	then     func(jsonrpc.Message) // takes the answer to a question of preheat's own
}

// questionsAsked numbers the questions of all servers, so that ids never mix in a gateway.
var questionsAsked atomic.Int64

func newQuestionID() jsonrpc.Value {
	return jsonrpc.String("preheat-" + strconv.FormatInt(questionsAsked.Add(1), 10))
}

// question relays a server's request.
func (u *Upstream) question(m jsonrpc.Message) {
	capability := mcp.Lookup(m.Method).Capability
	switch {
	case m.Method == mcp.Ping && (u.role.Member || u.life.phase != serving):
		u.life.write(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
		return
	case capability != "" && (u.role.Member || u.life.phase != serving) && !u.opening.Capabilities().Get(capability).Present():
		// A client that did not declare it may never answer, and the boot would hang.
		u.life.write(jsonrpc.NewError(m.ID, jsonrpc.CodeMethodNotFound, "The client does not support "+m.Method, nil))
		return
	}
	q := &question{serverID: m.ID.Clone(), method: m.Method}
	// Its own id will do while no other server, and no earlier life of this one, can have used it.
	if q.id = q.serverID; u.role.Member || u.lives > 1 {
		q.id = newQuestionID()
		if q.token = m.Body.Get(mcp.Meta, mcp.MetaProgressToken).Clone(); q.token != nil {
			m.Body = m.Body.Set(q.id, mcp.Meta, mcp.MetaProgressToken)
		}
	}
	u.pose(q, m)
}

func (u *Upstream) pose(q *question, m jsonrpc.Message) {
	if u.questions == nil {
		u.questions = map[string]*question{}
	}
	u.questions[q.id.Key()] = q
	u.tell(m.WithID(q.id))
}

// Answer takes the client's reply to a request, and reports whether this server made it.
// Follow it with [Upstream.Flush].
func (u *Upstream) Answer(m jsonrpc.Message) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	key := m.ID.Key()
	q := u.questions[key]
	if q == nil {
		return false
	}
	delete(u.questions, key)
	u.unflushed.Store(true)
	if q.then != nil {
		q.then(m)
		return true
	}
	u.life.write(m.WithID(q.serverID))
	if q.method == mcp.ListRoots {
		u.rootsGiven(m)
	}
	return true
}

// awaitsRoots reports whether the server has asked for roots and not had them.
func (u *Upstream) awaitsRoots() bool {
	for _, q := range u.questions {
		if q.method == mcp.ListRoots {
			return true
		}
	}
	return false
}

// clientProgress passes on the client's progress with a server's request.
func (u *Upstream) clientProgress(m jsonrpc.Message) {
	if q := u.questions[m.Body.Get(mcp.MetaProgressToken).Key()]; q != nil && q.token != nil {
		m.Body = m.Body.Set(q.token, mcp.MetaProgressToken)
		u.life.write(m)
	} else if !u.role.Member && u.life != nil {
		u.life.write(m)
	}
}

func (u *Upstream) serverCancelled(m jsonrpc.Message) {
	requestID := m.Body.Get("requestId")
	for key, q := range u.questions {
		if q.then == nil && q.serverID.Key() == requestID.Key() {
			delete(u.questions, key)
			m.Body = m.Body.Set(q.id, "requestId")
			u.client.Send(m)
			return
		}
	}
	if l := u.listenerAt(requestID); l != nil {
		u.settle(l.serverID)
		u.listenEnded(l, jsonrpc.NewResult(nil, mcp.Modern.Finish(jsonrpc.EmptyObject)))
	}
}

// abandonQuestions withdraws what a server that is gone had asked, so that no dialog stays open for it.
func (u *Upstream) abandonQuestions() {
	for key, q := range u.questions {
		if q.then == nil {
			delete(u.questions, key)
			u.tell(mcp.Cancel(q.id, "the server has stopped"))
		}
	}
}
