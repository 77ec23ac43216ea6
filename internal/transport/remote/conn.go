package remote

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

const (
	// grace is how long requests on their way get, once the link is ending, to show whether they ran.
	grace = time.Second
	// headStart keeps one request ahead of the next when the server gives no sign of having it.
	headStart = 50 * time.Millisecond
)

var errClosed = errors.New("was disconnected")

// A conn is one life of a connection: a legacy session, or a run of modern requests.
//
// Each message is a POST of its own. Receive starts them in order, each once the last is on the wire.
type conn struct {
	*endpoint
	address *url.URL
	headers http.Header // the user's
	pool    *pool
	tokens  *oauth.Tokens // nil if the entry has its own Authorization
	started time.Time
	tools   mcphttp.Tools

	live      context.Context // ends when the link starts to, and its cause says why
	end       context.CancelCauseFunc
	inFlight  context.Context // ends a grace later
	abort     context.CancelFunc
	workers   sync.WaitGroup
	receiver  transport.Receiver
	lastHeard atomic.Int64 // when the server last sent anything, in Unix nanoseconds
	closeOnce sync.Once

	mu       sync.Mutex
	changed  sync.Cond
	queue    []*exchange
	backlog  int
	sent     int                  // how many messages there have been
	open     map[string]*exchange // the requests that await a reply, by id
	draining bool                 // nothing more will be sent
	sessionState
}

func newConn(e *endpoint, address *url.URL, headers http.Header) *conn {
	c := &conn{endpoint: e, address: address, headers: headers, pool: &pool{Transport: e.transport()}, started: time.Now(), open: map[string]*exchange{}}
	if address.User == nil && headers.Get("Authorization") == "" {
		c.tokens = oauth.At(e.home, e.server.URL).Open(c.pool, e.secrets)
	}
	c.changed.L = &c.mu
	c.live, c.end = context.WithCancelCause(context.Background())
	c.inFlight, c.abort = context.WithCancel(context.Background())
	context.AfterFunc(c.live, func() { c.update(func() {}) })
	return c
}

// update changes the guarded fields and wakes whoever waits on them.
func (c *conn) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Broadcast()
}

// Send queues m.
func (c *conn) Send(m jsonrpc.Message) {
	parent := c.inFlight
	if m.Method == mcp.Listen {
		parent = c.live // it has no outcome to wait for
	}
	x := newExchange(parent, m.Clone())
	c.update(func() {
		if x.Kind == jsonrpc.Request {
			c.sent++
			x.order, c.open[string(x.ID)] = c.sent, x
		}
		switch {
		case c.live.Err() != nil:
		case x.IsReply(): // it skips the queue, whose head may be waiting for it
			c.workers.Go(func() { c.post(x) })
		case x.Method == mcp.Cancelled:
			c.cancelRequest(x)
		default:
			c.queue, c.backlog = append(c.queue, x), c.backlog+len(x.Body)
		}
	})
}

// cancelRequest acts on a cancellation. A request that has not left never will.
func (c *conn) cancelRequest(notice *exchange) {
	id := string(notice.Body.Get("requestId"))
	x := c.open[id]
	if x == nil {
		notice.cancel()
		return
	}
	delete(c.open, id)
	x.settled.open()
	if x.modern || slices.Contains(c.queue, x) {
		x.cancel() // in the modern era, hanging up is the cancellation
		notice.cancel()
		return
	}
	c.workers.Go(func() {
		defer x.cancel()
		defer notice.cancel()
		<-x.written.done
		await(x.received.done, headStart)
		if x.mayHaveRun.Load() {
			c.post(notice)
		}
	})
}

// Flush does nothing, since nothing waits for one.
func (*conn) Flush() {}

// Receive posts what is sent and delivers what comes back, until the link ends.
func (c *conn) Receive(r transport.Receiver) error {
	c.receiver = r
	for x := c.next(); x != nil; x = c.next() {
		c.workers.Go(func() { c.post(x) })
		c.waitTurn(x)
		c.update(func() { c.backlog -= len(x.Body) })
	}
	overdue := time.AfterFunc(grace, c.abort)
	c.workers.Wait()
	overdue.Stop()
	c.abort()

	why := c.redacted(context.Cause(c.live))
	for left := c.takeAllOpen(); len(left) > 0; left = c.takeAllOpen() {
		for _, x := range left {
			r.Failed(x.failure(why))
		}
		r.Flush()
	}
	return why
}

// next waits for a message to post, and returns nil once the link is ending.
func (c *conn) next() *exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.live.Err() == nil {
		switch {
		case len(c.queue) > 0:
			x := c.queue[0]
			c.queue[0], c.queue = nil, c.queue[1:]
			return x
		case c.draining && !c.owesReply():
			c.end(errClosed)
		default:
			c.changed.Wait()
		}
	}
	return nil
}

func (c *conn) owesReply() bool {
	for _, x := range c.open {
		if x.Method != mcp.Listen {
			return true
		}
	}
	return false
}

// waitTurn waits until the next message cannot overtake x where that matters.
func (c *conn) waitTurn(x *exchange) {
	turn := x.written
	switch x.Method {
	case mcp.Initialize:
		turn = x.settled // its reply names the session
	case mcp.Initialized:
		turn = x.received // a server may refuse requests until it has taken this in
		defer time.AfterFunc(retryBudget, turn.open).Stop()
	}
	select {
	case <-turn.done:
	case <-c.live.Done():
	}
}

// takeAllOpen removes the open requests, and returns them in the order that they were sent.
func (c *conn) takeAllOpen() (left []*exchange) {
	c.update(func() {
		left = slices.SortedFunc(maps.Values(c.open), func(a, b *exchange) int { return cmp.Compare(a.order, b.order) })
		clear(c.open)
	})
	return left
}

// takeOpen ends the wait for the request with this id, and returns it if it was still open.
func (c *conn) takeOpen(id jsonrpc.Value) (x *exchange) {
	c.update(func() {
		x = c.open[string(id)]
		delete(c.open, string(id))
	})
	return x
}

// fail ends one message, while the link goes on.
func (c *conn) fail(x *exchange, err error) {
	err = c.redacted(err)
	if x.Kind != jsonrpc.Request {
		c.warn("could not be sent " + cmp.Or(x.Method, "a reply") + ": it " + err.Error())
	} else if c.takeOpen(x.ID) != nil {
		x.settled.open()
		c.receiver.Failed(x.failure(err))
		c.receiver.Flush()
	}
}

// warn logs something about the server that no request is failed for.
func (c *conn) warn(what string) {
	c.out.Stderr([]byte(c.secrets.Redact("preheat: " + c.server.Name + " " + what)))
}

// Backlog returns how many bytes wait to be posted.
func (c *conn) Backlog() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.backlog
}

// Vitals knows only when the server last sent something.
func (c *conn) Vitals() (v transport.Vitals) {
	if heard := c.lastHeard.Load(); heard != 0 {
		v.LastOutput = time.Unix(0, heard)
	}
	return v
}

// CloseInput ends the link once every request has its reply, as a process would exit.
func (c *conn) CloseInput() { c.update(func() { c.draining = true }) }

// Close hangs up, and ends the session if there is one.
func (c *conn) Close() {
	c.closeOnce.Do(func() {
		c.end(errClosed)
		c.abort()
		var token string
		if c.tokens != nil {
			token = c.tokens.Last() // a renewal that began now might be cut short by the exit
		}
		c.endSession(token)
		c.pool.CloseIdleConnections()
	})
}
