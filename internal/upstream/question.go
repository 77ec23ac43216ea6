package upstream

import (
	"strconv"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// A question is a request that the client owes an answer to.
type question struct {
	id       wire.Value // as the client has it
	serverID wire.Value // as the server wrote it
	token    wire.Value // the server's progress token, if the client has the id in its place
	method   string
	then     func(wire.Message) // takes the answer to a question of preheat's own
}

// questionsAsked numbers the questions of all servers, so that ids never mix in a gateway.
var questionsAsked atomic.Int64

func newQuestionID() wire.Value {
	return wire.String("preheat-" + strconv.FormatInt(questionsAsked.Add(1), 10))
}

// question relays a server's request.
func (u *Upstream) question(m wire.Message) {
	capability := protocol.CapabilityFor(m.Method)
	switch {
	case m.Method == protocol.Ping && (u.role.Member || u.life.phase != serving):
		u.life.write(wire.NewResult(m.ID, wire.EmptyObject))
		return
	case capability != "" && (u.role.Member || u.life.phase != serving) && !u.opening.Capabilities().Get(capability).Present():
		// A client that did not declare it may never answer, and the boot would hang.
		u.life.write(wire.NewError(m.ID, wire.CodeMethodNotFound, "The client does not support "+m.Method, nil))
		return
	}
	q := &question{serverID: m.ID.Clone(), method: m.Method}
	// Its own id will do while no other server, and no earlier life of this one, can have used it.
	if q.id = q.serverID; u.role.Member || u.lives > 1 {
		q.id = newQuestionID()
		if q.token = m.Body.Get(protocol.Meta, protocol.MetaProgressToken).Clone(); q.token != nil {
			m.Body = m.Body.Set(q.id, protocol.Meta, protocol.MetaProgressToken)
		}
	}
	u.pose(q, m)
}

func (u *Upstream) pose(q *question, m wire.Message) {
	if u.questions == nil {
		u.questions = map[string]*question{}
	}
	u.questions[q.id.Key()] = q
	u.tell(m.WithID(q.id))
}

// Answer takes the client's reply to a request, and reports whether this server made it.
// Follow it with [Upstream.Flush].
func (u *Upstream) Answer(m wire.Message) bool {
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
	if q.method == protocol.ListRoots {
		u.rootsGiven(m)
	}
	return true
}

// awaitsRoots reports whether the server has asked for roots and not had them.
func (u *Upstream) awaitsRoots() bool {
	for _, q := range u.questions {
		if q.method == protocol.ListRoots {
			return true
		}
	}
	return false
}

// clientProgress passes on the client's progress with a server's request.
func (u *Upstream) clientProgress(m wire.Message) {
	if q := u.questions[m.Body.Get(protocol.MetaProgressToken).Key()]; q != nil && q.token != nil {
		m.Body = m.Body.Set(q.token, protocol.MetaProgressToken)
		u.life.write(m)
	} else if !u.role.Member && u.life != nil {
		u.life.write(m)
	}
}

func (u *Upstream) serverCancelled(m wire.Message) {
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
		u.listenEnded(l, wire.NewResult(nil, protocol.Modern.Finish(wire.EmptyObject)))
	}
}

// abandonQuestions withdraws what a server that is gone had asked, so that no dialog stays open for it.
func (u *Upstream) abandonQuestions() {
	for key, q := range u.questions {
		if q.then == nil {
			delete(u.questions, key)
			u.tell(protocol.Cancel(q.id, "the server has stopped"))
		}
	}
}
