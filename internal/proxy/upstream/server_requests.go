package upstream

import (
	"strconv"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// serverRequests are the requests that the client owes an answer to: the server's, and preheat's own.
type serverRequests struct {
	*core
	events rootsEvents

	pending jsonrpc.Pending[*serverRequest] // by the id that the client has
	// idsMayRepeat means that an earlier instance has used ids that the client may yet answer.
	idsMayRepeat bool
}

// rootsEvents are told of the one request of a server's that its lists and its calls depend on.
type rootsEvents interface {
	rootsAsked()
	rootsGiven(result jsonrpc.Value)
}

type serverRequest struct {
	id       jsonrpc.Value // as the client has it
	serverID jsonrpc.Value // as the server wrote it
	token    jsonrpc.Value // the server's progress token, if the client has the id in its place
	method   string
	then     func(jsonrpc.Message) // takes the answer to a request of preheat's own
}

// lastRequestID numbers the requests of all servers, so that ids never mix in a gateway.
var lastRequestID atomic.Int64

func newRequestID() jsonrpc.Value {
	return jsonrpc.String("preheat-" + strconv.FormatInt(lastRequestID.Add(1), 10))
}

// relay passes a server's request to the client.
func (rs *serverRequests) relay(m jsonrpc.Message) {
	// A client may never answer what it did not declare. That would hang a boot, or one server among many.
	mustNotHang := rs.role.Member || !rs.instance.ready
	capability := mcp.Lookup(m.Method).Capability
	switch {
	case mustNotHang && m.Method == mcp.Ping:
		rs.sendToServer(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
		return
	case mustNotHang && capability != "" && !rs.terms.request.Capabilities().Get(capability).Present():
		rs.sendToServer(jsonrpc.NewError(m.ID, jsonrpc.CodeMethodNotFound, "The client does not support "+m.Method, nil))
		return
	}
	r := &serverRequest{id: m.ID.Clone(), serverID: m.ID.Clone(), method: m.Method}
	if rs.role.Member || rs.idsMayRepeat {
		r.id = newRequestID()
		r.token = m.Body.Get(mcp.Meta, mcp.MetaProgressToken).Clone()
	}
	if r.token != nil {
		m.Body = m.Body.Set(r.id, mcp.Meta, mcp.MetaProgressToken)
	}
	if m.Method == mcp.ListRoots {
		rs.events.rootsAsked()
	}
	rs.send(r, m)
}

// ask sends the client a request of preheat's own.
func (rs *serverRequests) ask(method string, then func(jsonrpc.Message)) {
	rs.send(&serverRequest{id: newRequestID(), then: then}, jsonrpc.NewRequest(nil, method, nil))
}

func (rs *serverRequests) send(r *serverRequest, m jsonrpc.Message) {
	rs.pending.Put(r.id, r)
	rs.sendToClient(m.WithID(r.id))
}

// answer takes the client's reply, and reports whether it belongs to one of these requests.
func (rs *serverRequests) answer(reply jsonrpc.Message) bool {
	r, found := rs.pending.Take(reply.ID)
	if !found {
		return false
	}
	if r.then != nil {
		r.then(reply)
		return true
	}
	rs.sendToServer(reply.WithID(r.serverID))
	if r.method == mcp.ListRoots {
		rs.events.rootsGiven(reply.Body)
	}
	return true
}

// progress passes on the client's progress with a server's request.
func (rs *serverRequests) progress(m jsonrpc.Message) {
	r, found := rs.pending.Get(m.Body.Get(mcp.MetaProgressToken))
	switch {
	case found && r.token != nil:
		m.Body = m.Body.Set(r.token, mcp.MetaProgressToken)
		rs.sendToServer(m)
	case !rs.role.Member && rs.instance != nil:
		rs.sendToServer(m)
	}
}

// cancel passes on the server's cancellation, and reports whether it was of one of these requests.
func (rs *serverRequests) cancel(m jsonrpc.Message) bool {
	key := m.Body.Get("requestId").Key()
	for r := range rs.pending.All() {
		if r.then == nil && r.serverID.Key() == key {
			rs.pending.Take(r.id)
			m.Body = m.Body.Set(r.id, "requestId")
			rs.sendToClient(m)
			return true
		}
	}
	return false
}

// awaits reports whether the server waits for the answer to a request that matches.
func (rs *serverRequests) awaits(matches func(method string) bool) bool {
	for r := range rs.pending.All() {
		if r.then == nil && matches(r.method) {
			return true
		}
	}
	return false
}

// abandon withdraws what a process that is gone had asked, so that no dialog stays open for it.
func (rs *serverRequests) abandon() {
	rs.idsMayRepeat = true
	for r := range rs.pending.All() {
		if r.then == nil {
			rs.pending.Take(r.id)
			rs.sendToClient(mcp.Cancel(r.id, "the server has stopped"))
		}
	}
}
