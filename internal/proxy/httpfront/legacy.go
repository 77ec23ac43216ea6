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

// These limit what waits for a client that has no stream open. Past either, the oldest message goes.
const (
	maxUnsent      = 256
	maxUnsentBytes = 1 << 20
)

// A client is one legacy HTTP session. As the [jsonrpc.Sink] for what its servers send, it puts
// each message on exactly one of the client's open responses.
type client struct {
	id      string
	owner   *sessions
	session Session
	lease

	mu      sync.Mutex
	waiting jsonrpc.Pending[openRequest]
	posts   []*stream // the open responses that can carry anything, oldest first
	get     *stream
	unsent  unsent
	closed  bool
}

// An openRequest is a request, and the response that waits for its reply.
type openRequest struct {
	id  jsonrpc.Value // it points into the body of the POST
	out *stream
}

func newClient(id string, owner *sessions) *client {
	c := &client{id: id, owner: owner}
	c.waiting.Exact = true
	c.session = owner.open(c)
	return c
}

// Send takes what a server has for the client. A reply whose response has been dropped is lost.
func (c *client) Send(m jsonrpc.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.IsReply() {
		request, found := c.waiting.Take(m.ID)
		if found {
			request.out.Send(m)
		}
		return
	}
	if out := c.streamFor(m); out != nil {
		out.Send(m)
	} else {
		c.unsent.add(m)
	}
}

// Flush has nothing to do, as the streams need none.
func (*client) Flush() {}

// streamFor finds a stream for a message that is no reply. Only a progress token says which request
// caused one. So any other goes with the newest request, unless it is news of the session as a whole.
func (c *client) streamFor(m jsonrpc.Message) *stream {
	var token string
	if m.Method == mcp.Progress {
		token = m.Body.Get(mcp.MetaProgressToken).Key()
	}
	var newest *stream
	for _, post := range slices.Backward(c.posts) {
		switch {
		case !post.isOpen():
		case token != "" && post.progressToken == token:
			return post
		case newest == nil:
			newest = post
		}
	}
	isNews := mcp.Lookup(m.Method).Kind == mcp.KindListChanged || m.Method == mcp.ResourceUpdated
	if c.get != nil && c.get.isOpen() && (newest == nil || isNews) {
		return c.get
	}
	return newest
}

// post serves a POST.
func (c *client) post(w http.ResponseWriter, r *http.Request, body jsonrpc.Message) {
	messages, ok := messagesOf(body)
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
		c.session.Send(m)
		if m.Method == mcp.Cancelled {
			c.cancelled(m.Body.Get("requestId"))
		}
	}
	c.session.Flush()
	if out == nil {
		lastIfDraining(c.owner.draining, w)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	defer c.forget(out, messages) // A dropped response is no cancellation in this era.
	stillThere := out.await(r.Context())
	reply, code, alone := out.loneReply()
	if body.Method == mcp.Initialize && (code != 0 || !stillThere) {
		w.Header().Del(mcphttp.Session)
		c.owner.end(c)
	}
	lastIfDraining(c.owner.draining, w)
	if alone && body.Kind != jsonrpc.Batch {
		writeJSON(w, http.StatusOK, reply)
	} else {
		out.writeEvents(r.Context(), w)
	}
}

// messagesOf returns the messages in a body, and reports whether a session may take them.
func messagesOf(body jsonrpc.Message) (messages []jsonrpc.Message, ok bool) {
	if body.Kind != jsonrpc.Batch {
		return []jsonrpc.Message{body}, true
	}
	messages, bad := jsonrpc.Split(body)
	initializes := slices.ContainsFunc(messages, func(m jsonrpc.Message) bool { return m.Method == mcp.Initialize })
	return messages, bad == nil && !initializes
}

// expect returns the stream for the replies to messages, which is nil if none is due.
// It reports false if one of their ids is in use.
func (c *client) expect(messages []jsonrpc.Message) (out *stream, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range messages {
		if m.Kind != jsonrpc.Request {
			continue
		}
		if _, inUse := c.waiting.Get(m.ID); inUse {
			c.stopWaiting(out, messages)
			return nil, false
		}
		if out == nil {
			out = newStream(0)
			out.progressToken = m.Body.Get(mcp.Meta, mcp.MetaProgressToken).Key()
		}
		out.awaited++
		c.waiting.Put(m.ID, openRequest{m.ID, out})
	}
	if out != nil && messages[0].Method != mcp.Initialize {
		c.posts = append(c.posts, out)
		c.unsent.moveTo(out)
	}
	if c.closed {
		c.failWaiting()
	}
	return out, true
}

func (c *client) cancelled(id jsonrpc.Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	request, found := c.waiting.Take(id)
	if found {
		request.out.forgoReply()
	}
}

// forget drops a response that has ended, with those of its requests that are still open.
func (c *client) forget(out *stream, messages []jsonrpc.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopWaiting(out, messages)
	c.posts = slices.DeleteFunc(c.posts, func(post *stream) bool { return post == out })
}

func (c *client) stopWaiting(out *stream, messages []jsonrpc.Message) {
	for _, m := range messages {
		if request, found := c.waiting.Get(m.ID); found && request.out == out {
			c.waiting.Take(m.ID)
		}
	}
}

// listen serves a GET. A new one replaces the old, which may be a connection that died unnoticed.
func (c *client) listen(w http.ResponseWriter, r *http.Request) {
	out := c.beginListen()
	defer c.forgetListen(out)
	stop := context.AfterFunc(c.owner.draining, out.forgoReply)
	defer stop()
	lastIfDraining(c.owner.draining, w)
	out.writeEvents(r.Context(), w)
}

func (c *client) beginListen() *stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endListen()
	out := newStream(1) // No reply ever comes, so it lasts until that is forgone.
	c.get = out
	c.unsent.moveTo(out)
	if c.closed {
		c.endListen()
	}
	return out
}

func (c *client) forgetListen(out *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.get == out {
		c.get = nil
	}
}

func (c *client) endListen() {
	if c.get != nil {
		c.get.forgoReply()
		c.get = nil
	}
}

// leave serves a DELETE.
func (c *client) leave(w http.ResponseWriter) {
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
	for _, request := range c.waiting.TakeAll() {
		request.out.Send(cutShort(request.id))
	}
}

func cutShort(id jsonrpc.Value) jsonrpc.Message {
	return jsonrpc.NewError(id, jsonrpc.CodeInternal, "preheat closed this session before the server answered. Whether the request ran is unknown.", nil)
}

// unsent are the messages that wait for a client to open a stream.
type unsent struct {
	messages []jsonrpc.Message
	bytes    int
}

func (u *unsent) add(m jsonrpc.Message) {
	u.messages = append(u.messages, m.Clone())
	u.bytes += len(m.Body)
	for len(u.messages) > maxUnsent || len(u.messages) > 1 && u.bytes > maxUnsentBytes {
		dropped := max(slices.IndexFunc(u.messages, isExpendable), 0)
		u.bytes -= len(u.messages[dropped].Body)
		u.messages = slices.Delete(u.messages, dropped, dropped+1)
	}
}

func (u *unsent) moveTo(out *stream) {
	for _, m := range u.messages {
		out.Send(m)
	}
	*u = unsent{}
}

// isExpendable reports whether m is missed less than a change, or a request that a server waits on.
func isExpendable(m jsonrpc.Message) bool {
	return m.Method == mcp.LogMessage || m.Method == mcp.Progress
}
