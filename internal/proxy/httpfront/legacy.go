package httpfront

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

// What may wait for a client that has no stream open. Past either, the oldest message goes.
const maxUnsent, maxUnsentBytes = 256, 1 << 20

// A client is one legacy HTTP session. As the [jsonrpc.Sink] for what its servers send, it puts
// each message on exactly one of the client's open responses.
type client struct {
	id      string
	owner   *sessions
	session Session
	lease

	mu      sync.Mutex
	waiting map[string]*stream // by request id
	posts   []*stream          // the open responses that can carry anything, oldest first
	get     *stream
	unsent  []jsonrpc.Message
	closed  bool
}

func newClient(id string, owner *sessions) *client {
	c := &client{id: id, owner: owner, waiting: map[string]*stream{}}
	c.session = owner.config.Open(false, c)
	return c
}

func (c *client) Send(m jsonrpc.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !m.IsReply() {
		c.route(m)
	} else if out := c.waiting[string(m.ID)]; out != nil {
		delete(c.waiting, string(m.ID))
		out.Send(m)
	}
}

// Flush has nothing to do, as the streams need none.
func (*client) Flush() {}

// route finds a stream for what is no reply. Nothing in such a message says which request caused
// it, a progress token aside, so it goes with the newest, unless it is news of the session as a whole.
func (c *client) route(m jsonrpc.Message) {
	var out *stream
	for _, post := range slices.Backward(c.posts) {
		if m.Method == mcp.Progress && post.token.Equal(m.Body.Get(mcp.MetaProgressToken)) && post.isOpen() {
			post.Send(m)
			return
		}
		if out == nil && post.isOpen() {
			out = post
		}
	}
	_, isChange := mcp.ChangeOf(m.Method)
	if c.get != nil && c.get.isOpen() && (out == nil || isChange || m.Method == mcp.ResourceUpdated) {
		out = c.get
	}
	if out != nil {
		out.Send(m)
	} else {
		c.keep(m)
	}
}

func (c *client) keep(m jsonrpc.Message) {
	c.unsent = append(c.unsent, m.Clone())
	size := 0
	for _, kept := range c.unsent {
		size += len(kept.Body)
	}
	for len(c.unsent) > maxUnsent || len(c.unsent) > 1 && size > maxUnsentBytes {
		i := max(slices.IndexFunc(c.unsent, isChatter), 0)
		size -= len(c.unsent[i].Body)
		c.unsent = slices.Delete(c.unsent, i, i+1)
	}
}

// isChatter reports whether m is missed less than a change, or a question that a server waits on.
func isChatter(m jsonrpc.Message) bool {
	return m.Method == mcp.LogMessage || m.Method == mcp.Progress
}

func (c *client) catchUp(out *stream) {
	for _, m := range c.unsent {
		out.Send(m)
	}
	c.unsent = nil
}

func (c *client) post(w http.ResponseWriter, r *http.Request, body jsonrpc.Message) {
	messages, ok := split(body)
	if !ok {
		refuse(w, http.StatusBadRequest, nil, "a batch must hold only JSON-RPC messages, and no initialize")
		return
	}
	out, ok := c.expect(messages)
	if !ok {
		refuse(w, http.StatusBadRequest, body.ID, "a request with this id is still open")
		return
	}
	for _, m := range messages {
		if c.session.Send(m); m.Method == mcp.Cancelled {
			c.cancelled(m.Body.Get("requestId"))
		}
	}
	if c.session.Flush(); out == nil {
		lastIfDraining(c.owner.draining, w)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	defer c.forget(out, messages) // a dropped response is no cancellation in this era
	present := out.await(r.Context())
	reply, code, whole := out.reply()
	if body.Method == mcp.Initialize && (code != 0 || !present) {
		w.Header().Del(mcphttp.Session)
		c.owner.end(c)
	}
	lastIfDraining(c.owner.draining, w)
	if whole && body.Kind != jsonrpc.Batch {
		writeJSON(w, http.StatusOK, reply)
	} else {
		out.pour(r.Context(), w)
	}
}

func split(body jsonrpc.Message) (messages []jsonrpc.Message, ok bool) {
	if body.Kind != jsonrpc.Batch {
		return []jsonrpc.Message{body}, true
	}
	for item := range body.Body.Items() {
		m, err := jsonrpc.Parse(item)
		if err != nil || m.Kind == jsonrpc.Batch || m.Method == mcp.Initialize {
			return nil, false
		}
		messages = append(messages, m)
	}
	return messages, true
}

// expect returns the stream for the replies to messages, or nil if none is due.
func (c *client) expect(messages []jsonrpc.Message) (out *stream, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range messages {
		if m.Kind != jsonrpc.Request {
			continue
		}
		if c.waiting[string(m.ID)] != nil {
			c.unwait(out, messages)
			return nil, false
		}
		if out == nil {
			out = newStream(0)
			out.token = m.Body.Get(mcp.Meta, mcp.MetaProgressToken)
		}
		out.awaited++
		c.waiting[string(m.ID)] = out
	}
	if out != nil && messages[0].Method != mcp.Initialize {
		c.posts = append(c.posts, out)
		c.catchUp(out)
	}
	if c.closed {
		c.failWaiting()
	}
	return out, true
}

func (c *client) cancelled(id jsonrpc.Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if out := c.waiting[string(id)]; out != nil {
		delete(c.waiting, string(id))
		out.forgo()
	}
}

func (c *client) forget(out *stream, messages []jsonrpc.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unwait(out, messages)
	c.posts = slices.DeleteFunc(c.posts, func(post *stream) bool { return post == out })
}

func (c *client) unwait(out *stream, messages []jsonrpc.Message) {
	for _, m := range messages {
		if c.waiting[string(m.ID)] == out {
			delete(c.waiting, string(m.ID))
		}
	}
}

// listen serves a GET. A new one replaces the old, which may be a connection that died unnoticed.
func (c *client) listen(w http.ResponseWriter, r *http.Request) {
	out := newStream(1)
	c.mu.Lock()
	c.endListen()
	c.get = out
	if c.catchUp(out); c.closed {
		c.endListen()
	}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.get == out {
			c.get = nil
		}
	}()
	defer context.AfterFunc(c.owner.draining, out.forgo)()
	lastIfDraining(c.owner.draining, w)
	out.pour(r.Context(), w)
}

func (c *client) endListen() {
	if c.get != nil {
		c.get.forgo()
		c.get = nil
	}
}

// leave serves a DELETE.
func (c *client) leave(w http.ResponseWriter, _ *http.Request) {
	c.owner.end(c)
	w.WriteHeader(http.StatusNoContent)
}

func (c *client) close() {
	c.mu.Lock()
	c.closed = true
	c.failWaiting()
	c.endListen()
	c.mu.Unlock()
	c.session.Close()
}

func (c *client) failWaiting() {
	for id, out := range c.waiting {
		out.Send(cutShort(jsonrpc.Value(id)))
	}
	clear(c.waiting)
}

func cutShort(id jsonrpc.Value) jsonrpc.Message {
	return jsonrpc.NewError(id, jsonrpc.CodeInternal, "preheat closed this session before the server answered. Whether the request ran is unknown.", nil)
}
