package httpfront

import (
	"context"
	"net/http"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/bridge"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/mcp/mux"
)

// A pool is the one session that all modern requests share. To the mux each request is a client.
type pool struct {
	Session
	mux      *mux.Mux
	mirrors  mirrors
	draining context.Context
}

func newPool(draining context.Context, open func(pooled bool, out jsonrpc.Sink) Session) *pool {
	p := &pool{draining: draining}
	p.mux = mux.New(p)
	p.Session = open(true, p.mux)
	p.Start()
	p.mirrors.first = make(chan struct{})
	go func() {
		defer close(p.mirrors.first)
		p.mirrors.learn(p.ask(draining, mcp.Tools.Method()).Body)
	}()
	return p
}

// ask sends a request of the front's own. The reply is empty if ctx ends first.
func (p *pool) ask(ctx context.Context, method string) jsonrpc.Message {
	replies := make(chan jsonrpc.Message, 1)
	self := p.mux.Join(jsonrpc.SinkFunc(func(m jsonrpc.Message) {
		if m.IsReply() {
			replies <- m.Clone()
		}
	}))
	defer self.Leave()
	self.Send(jsonrpc.NewRequest(jsonrpc.Int(1), method, handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, mcp.OwnInfo()).Params))
	self.Flush()
	select {
	case reply := <-replies:
		return reply
	case <-ctx.Done():
		return jsonrpc.Message{}
	}
}

func (p *pool) post(w http.ResponseWriter, r *http.Request, m jsonrpc.Message) {
	switch m.Kind {
	case jsonrpc.Request:
		if refusal, ok := p.check(r, m); ok {
			p.relay(w, r, m)
		} else {
			writeMessage(w, statusOf(refusal.Code(), http.StatusBadRequest), refusal)
		}
	case jsonrpc.Notification: // there is none that could be tied to a request: closing its stream is what cancels one
		w.WriteHeader(http.StatusAccepted)
	default:
		refuse(w, http.StatusBadRequest, nil, "without a session, the body must be one request or notification")
	}
}

func (p *pool) check(r *http.Request, m jsonrpc.Message) (refusal jsonrpc.Message, ok bool) {
	params := paramsOf(m)
	if refusal, ok = bridge.CheckMeta(m, params.meta); !ok {
		return refusal, false
	}
	if err := p.mirrors.check(r, m.Method, params); err != nil {
		return jsonrpc.NewError(m.ID, mcp.CodeHeaderMismatch, err.Error(), nil), false
	}
	return bridge.CheckServed(m, params.meta)
}

func (p *pool) relay(w http.ResponseWriter, r *http.Request, m jsonrpc.Message) {
	out := newStream(1)
	client := p.mux.Join(out)
	defer client.Leave() // cancels the request, if it is still open
	client.Send(m)
	client.Flush()
	if m.Method == mcp.Listen {
		over := mcp.Listener{ID: m.ID}.Tag(jsonrpc.NewResult(m.ID.Clone(), mcp.Modern.Finish(jsonrpc.EmptyObject)))
		defer context.AfterFunc(p.draining, func() { out.Send(over) })()
	}
	if !out.await(r.Context()) { // the client has gone, or a drain has run out of time
		out.Send(cutShort(m.ID))
	}
	lastIfDraining(p.draining, w)
	reply, code, whole := out.reply()
	switch {
	case !whole:
		if out.pour(r.Context(), w); out.isOpen() {
			out.Send(cutShort(m.ID))
			out.pour(r.Context(), w)
		}
	case code == jsonrpc.CodeMethodNotFound && (m.Method == mcp.Discover || p.ask(r.Context(), mcp.Discover).Code() == code):
		// A client falls back to initialize on a 400 that holds none of the modern errors.
		refuse(w, http.StatusBadRequest, m.ID, "a server here speaks only the legacy protocol and is not shared: "+
			"send initialize, or start preheat with --start shared")
	default:
		if m.Method == mcp.Tools.Method() {
			p.mirrors.learn(jsonrpc.Value(reply).Get("result"))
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
