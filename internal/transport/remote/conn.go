package remote

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	// grace is how long requests on their way get, once the link is ending, to show whether they ran.
	grace = time.Second
	// headStart keeps one request ahead of the next when the server gives no sign of having it.
	headStart = 50 * time.Millisecond
)

var errClosed = errors.New("was disconnected")

// A conn is a link to a remote server: one legacy session, or a run of modern requests.
//
// Each message is a POST of its own. Receive starts them in order, each once the last is on the wire.
type conn struct {
	*client
	started time.Time

	live      context.Context // ends when the link starts to, and its cause says why
	end       context.CancelCauseFunc
	inFlight  context.Context // ends a grace later
	abort     context.CancelFunc
	workers   sync.WaitGroup
	receiver  transport.Receiver
	closeOnce sync.Once

	mu       sync.Mutex
	changed  sync.Cond
	queue    []*exchange
	backlog  int
	open     jsonrpc.Pending[*exchange] // the requests that await a reply
	draining bool                       // nothing more will be sent
	standing standingStream
}

func newConn(e *endpoint, address *url.URL, headers http.Header) *conn {
	c := &conn{client: newClient(e, address, headers), started: time.Now()}
	c.standing.conn = c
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
			c.open.Put(x.ID, x)
		}
		switch {
		case c.live.Err() != nil:
		case x.IsReply(): // it skips the queue, whose first request may be waiting for it
			c.workers.Go(func() { c.post(x) })
		case x.Method == mcp.Cancelled:
			c.cancelRequest(x)
		default:
			x.queued = true
			c.queue = append(c.queue, x)
			c.backlog += len(x.Body)
		}
	})
}

// cancelRequest acts on a cancellation. A request that has not left never will.
func (c *conn) cancelRequest(notice *exchange) {
	x, found := c.open.Take(notice.Body.Get("requestId"))
	if !found {
		notice.cancel()
		return
	}
	x.settled.open()
	if x.modern || x.queued {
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

	why := context.Cause(c.live)
	for {
		// The receiver may send more when it hears of a failure.
		var left []*exchange
		c.update(func() { left = c.open.TakeAll() })
		if len(left) == 0 {
			return c.withOutput(why)
		}
		for _, x := range left {
			r.Failed(c.failure(x, why))
		}
		r.Flush()
	}
}

// next waits for a message to post, and returns nil once the link is ending.
func (c *conn) next() *exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.live.Err() == nil {
		switch {
		case len(c.queue) > 0:
			x := c.queue[0]
			x.queued = false
			c.queue[0] = nil
			c.queue = c.queue[1:]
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
	for x := range c.open.All() {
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

// fail ends one message, while the link goes on.
func (c *conn) fail(x *exchange, err error) {
	if x.Kind != jsonrpc.Request {
		c.warn("could not be sent " + cmp.Or(x.Method, "a reply") + ": it " + c.withOutput(err).Error())
		return
	}
	taken := c.takeOpen(x.ID)
	if taken == nil {
		return
	}
	x.settled.open()
	if withheld(err) != "" && !x.row.DescribesServer() {
		c.warn(c.withOutput(err).Error())
	}
	c.receiver.Failed(c.failure(x, err))
	c.receiver.Flush()
}

// failure words the end of a request. That of a handshake or a list becomes the cause of the server's
// state, which a person reads. That of any other request goes to the model.
func (c *conn) failure(x *exchange, err error) jsonrpc.Failure {
	f := jsonrpc.Failure{ID: x.ID, Err: c.redacted(err)}
	if x.row.DescribesServer() {
		f.Err = c.withOutput(err)
	}
	if !x.mayHaveRun.Load() {
		f.Unsent = &x.Message
	}
	return f
}

// takeOpen ends the wait for the request with this id, and returns it if it was still open.
func (c *conn) takeOpen(id jsonrpc.Value) (x *exchange) {
	c.update(func() { x, _ = c.open.Take(id) })
	return x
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
			token = c.tokens.Close() // a renewal that began now might be cut short by the exit
		}
		if !errors.Is(context.Cause(c.live), transport.ErrSessionLost) {
			c.endSession(token)
		}
		c.pool.CloseIdleConnections()
	})
}
