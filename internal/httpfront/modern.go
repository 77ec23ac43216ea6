package httpfront

import (
	"context"
	"net/http"

	"github.com/preheat-mcp/preheat/internal/era"
	"github.com/preheat-mcp/preheat/internal/mux"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/version"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// A pool is the one session that all modern requests share. To the mux each request is a client.
type pool struct {
	Session
	mux      *mux.Mux
	mirrors  mirrors
	draining context.Context
}

func newPool(draining context.Context, open func(pooled bool, out wire.Sink) Session) *pool {
	p := &pool{draining: draining}
	p.mux = mux.New(p)
	p.Session = open(true, p.mux)
	p.Start()
	p.mirrors.first = make(chan struct{})
	go func() {
		defer close(p.mirrors.first)
		p.mirrors.learn(p.ask(draining, protocol.Tools.Method()).Body)
	}()
	return p
}

// ask sends a request of the front's own. The reply is empty if ctx ends first.
func (p *pool) ask(ctx context.Context, method string) wire.Message {
	replies := make(chan wire.Message, 1)
	self := p.mux.Join(wire.SinkFunc(func(m wire.Message) {
		if m.IsReply() {
			replies <- m.Clone()
		}
	}))
	defer self.Leave()
	self.Send(wire.NewRequest(wire.Int(1), method, protocol.NewOpening(protocol.LatestModern, wire.EmptyObject, version.Info()).Params))
	self.Flush()
	select {
	case reply := <-replies:
		return reply
	case <-ctx.Done():
		return wire.Message{}
	}
}

func (p *pool) post(w http.ResponseWriter, r *http.Request, m wire.Message) {
	switch m.Kind {
	case wire.Request:
		if refusal, ok := p.check(r, m); ok {
			p.relay(w, r, m)
		} else {
			writeMessage(w, statusOf(refusal.Code(), http.StatusBadRequest), refusal)
		}
	case wire.Notification: // there is none that could be tied to a request: closing its stream is what cancels one
		w.WriteHeader(http.StatusAccepted)
	default:
		refuse(w, http.StatusBadRequest, nil, "without a session, the body must be one request or notification")
	}
}

func (p *pool) check(r *http.Request, m wire.Message) (refusal wire.Message, ok bool) {
	params := paramsOf(m)
	if refusal, ok = era.CheckMeta(m, params.meta); !ok {
		return refusal, false
	}
	if err := p.mirrors.check(r, m.Method, params); err != nil {
		return wire.NewError(m.ID, protocol.CodeHeaderMismatch, err.Error(), nil), false
	}
	return era.CheckServed(m, params.meta)
}

func (p *pool) relay(w http.ResponseWriter, r *http.Request, m wire.Message) {
	out := newStream(1)
	client := p.mux.Join(out)
	defer client.Leave() // cancels the request, if it is still open
	client.Send(m)
	client.Flush()
	if m.Method == protocol.Listen {
		over := protocol.Listener{ID: m.ID}.Tag(wire.NewResult(m.ID.Clone(), protocol.Modern.Finish(wire.EmptyObject)))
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
	case code == wire.CodeMethodNotFound && (m.Method == protocol.Discover || p.ask(r.Context(), protocol.Discover).Code() == code):
		// A client falls back to initialize on a 400 that holds none of the modern errors.
		refuse(w, http.StatusBadRequest, m.ID, "a server here speaks only the legacy protocol and is not shared: "+
			"send initialize, or start preheat with --start shared")
	default:
		if m.Method == protocol.Tools.Method() {
			p.mirrors.learn(wire.Value(reply).Get("result"))
		}
		writeJSON(w, statusOf(code, http.StatusOK), reply)
	}
}

// statusOf returns the HTTP status that the modern era gives an error code.
func statusOf(code int64, otherwise int) int {
	switch code {
	case wire.CodeMethodNotFound:
		return http.StatusNotFound
	case protocol.CodeHeaderMismatch, protocol.CodeMissingCapability, protocol.CodeUnsupportedVersion:
		return http.StatusBadRequest
	}
	return otherwise
}
