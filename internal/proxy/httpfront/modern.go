package httpfront

import (
	"context"
	"net/http"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/bridge"
)

// postModern serves a POST that belongs to no session.
func (f *Front) postModern(w http.ResponseWriter, r *http.Request, m jsonrpc.Message) {
	if m.Kind == jsonrpc.Notification {
		// None can be tied to a request. A client cancels one by closing its stream.
		w.WriteHeader(http.StatusAccepted)
		return
	}
	if m.Kind != jsonrpc.Request {
		refuse(w, http.StatusBadRequest, nil, "without a session, the body must be one request or notification")
		return
	}
	session := f.pool.acquire(recheckAfter)
	if session == nil {
		refuseModern(w, m)
		return
	}
	defer f.pool.release(session)
	refusal, ok := session.check(r, m)
	if !ok {
		writeMessage(w, statusOf(refusal.Code(), http.StatusBadRequest), refusal)
		return
	}
	session.relay(f.draining, w, r, m)
}

// refuseModern sends a client back to initialize, which it tries after a 400 that holds none of the modern errors.
func refuseModern(w http.ResponseWriter, m jsonrpc.Message) {
	refuse(w, http.StatusBadRequest, m.ID, "a server here speaks only the legacy protocol and is not shared: "+
		"send initialize, or start preheat with --start shared")
}

// check makes the checks of a modern request in the order that the specification gives them.
func (s *pooledSession) check(r *http.Request, m jsonrpc.Message) (refusal jsonrpc.Message, ok bool) {
	params := paramsOf(m)
	refusal, ok = bridge.CheckMeta(m, params.meta)
	if !ok {
		return refusal, false
	}
	if err := s.headers.check(r, m.Method, params); err != nil {
		return jsonrpc.NewError(m.ID, mcp.CodeHeaderMismatch, err.Error(), nil), false
	}
	return bridge.CheckServed(m, params.meta)
}

// relay sends a request to the servers, and writes what comes back for it.
func (s *pooledSession) relay(draining context.Context, w http.ResponseWriter, r *http.Request, m jsonrpc.Message) {
	out := newStream(1)
	client := s.mux.Join(out)
	defer client.Leave() // This cancels the request if it is still open.
	client.Send(m)
	client.Flush()
	if m.Method == mcp.Listen {
		ending := mcp.Listener{ID: m.ID}.Tag(jsonrpc.NewResult(m.ID.Clone(), mcp.Modern.Finish(jsonrpc.EmptyObject)))
		stop := context.AfterFunc(draining, func() { out.Send(ending) })
		defer stop()
	}
	// The request's context ends when the client has gone, or when a drain has run out of time.
	inTime := out.await(r.Context())
	if !inTime {
		out.Send(cutShort(m.ID))
	}
	lastIfDraining(draining, w)
	reply, code, alone := out.loneReply()
	switch {
	case !alone:
		out.writeEvents(r.Context(), w)
		if out.isOpen() {
			out.Send(cutShort(m.ID))
			out.writeEvents(r.Context(), w)
		}
	case code == jsonrpc.CodeMethodNotFound && (m.Method == mcp.Discover || s.refusesModern(r.Context())):
		refuseModern(w, m)
	default:
		if m.Method == mcp.Tools.Method() {
			s.headers.learn(jsonrpc.Value(reply).Get("result"))
		}
		writeJSON(w, statusOf(code, http.StatusOK), reply)
	}
}

// statusOf returns the HTTP status that the modern era gives an error code.
func statusOf(code int64, otherwise int) int {
	switch code {
	case jsonrpc.CodeMethodNotFound:
		return http.StatusNotFound
	case mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion:
		return http.StatusBadRequest
	}
	return otherwise
}
