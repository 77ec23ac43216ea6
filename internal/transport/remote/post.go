package remote

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/preheat-mcp/preheat/internal/backoff"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

// A request that may be sent again is sent so often, and waits so long in all.
const (
	maxRetries  = 3
	retryBudget = 20 * time.Second
)

// The pauses before a request is sent again, where the server names none. Those after a fault are
// short, since it may be there to stay.
var (
	afterFault = backoff.Policy{First: 100 * time.Millisecond, Longest: retryBudget}
	afterBusy  = backoff.Policy{First: 500 * time.Millisecond, Longest: retryBudget}
)

var errCancelled = errors.New("was not sent a cancelled request")

// post takes one message to the server and sees it through.
func (c *conn) post(x *exchange) {
	defer x.cancel()
	defer x.received.open()
	defer x.written.open()
	var err error
	switch x.Method {
	case mcp.Initialize:
		err = c.initialize(x)
	case mcp.Discover:
		err = c.discover(x)
	case mcp.Initialized:
		await(c.standing.listen().done, headStart) // the server may ask for roots at once, on that stream
		err = c.postAndRead(x)
	case mcp.Listen:
		err = c.subscribe(x)
	case mcp.CallTool:
		err = c.call(x)
	default:
		err = c.postAndRead(x)
	}
	if err != nil && x.ctx.Err() == nil && !x.settled.isOpen() {
		c.handleFailure(x, err)
	}
}

// postAndRead posts x and delivers what comes back.
func (c *conn) postAndRead(x *exchange) error {
	response, err := c.submit(x)
	if err != nil {
		return err
	}
	if x.Method == mcp.Initialize {
		c.joinSession(response)
	}
	return c.read(x, response, c.deliver)
}

// submit posts x until the server takes it, for as long as no harm can come of that.
func (c *conn) submit(x *exchange) (*http.Response, error) {
	ctx := httptrace.WithClientTrace(x.ctx, &httptrace.ClientTrace{
		GetConn:      func(string) { x.mayHaveRun.Store(false) },
		GotConn:      func(httptrace.GotConnInfo) { x.mayHaveRun.Store(true) },
		WroteRequest: func(httptrace.WroteRequestInfo) { x.written.open() },
	})
	r := c.postRequest(x)
	deadline := time.Now().Add(retryBudget)
	for retries := 0; !x.settled.isOpen(); retries++ {
		response, err := c.do(ctx, r)
		if err == nil {
			x.received.open()
			return response, nil
		}
		refused, ok := errors.AsType[*statusError](err)
		if _, unsent := errors.AsType[loginError](err); unsent || ok && refused.didNotRun() {
			x.mayHaveRun.Store(false)
		}
		wait, again := retryIn(x, err, retries)
		if !again || retries == maxRetries || time.Until(deadline) < wait {
			return nil, err
		}
		x.written.open()
		select {
		case <-time.After(wait):
		case <-x.settled.done:
		case <-c.live.Done():
			return nil, err
		}
	}
	return nil, errCancelled
}

// retryIn says whether x may be sent again after err, and when. That is so if the server turned it
// away for now, or if x changes nothing and met what may be a passing fault.
func retryIn(x *exchange, err error, retries int) (wait time.Duration, again bool) {
	wait = afterFault.Pause(retries + 1)
	refused, isStatus := errors.AsType[*statusError](err)
	harmless := x.row.DescribesServer() || x.Method == mcp.Initialized
	switch {
	case !isStatus:
		return wait, harmless && x.mayHaveRun.Load() && x.ctx.Err() == nil
	case refused.busy():
		wait = afterBusy.Pause(retries + 1)
	case !harmless || !refused.isServerFault(x.ID):
		return 0, false
	}
	if asked, given := refused.retryAfter(); given {
		wait = asked
	}
	return wait, true
}

// handleFailure decides what a message's failure means: an answer, the end of that message, or of the link.
func (c *conn) handleFailure(x *exchange, err error) {
	refused, isStatus := errors.AsType[*statusError](err)
	_, isLogin := errors.AsType[loginError](err)
	_, isBroken := errors.AsType[replyError](err)
	switch {
	case isStatus && !isBroken:
		c.handleStatus(x, refused)
	case isBroken:
		c.fail(x, err)
	case errors.Is(err, oauth.ErrChanged):
		c.end(sessionLost(err))
	case errors.Is(err, oauth.ErrUnusable):
		c.end(c.needsLogin(err))
	case isLogin:
		c.fail(x, fmt.Errorf("was not asked, because %w", err))
	case x.mayHaveRun.Load():
		c.fail(x, dropped(err))
	case c.hasSomethingToLose():
		c.fail(x, c.unreachable(err))
	default:
		c.end(c.unreachable(err))
	}
}

// hasSomethingToLose reports whether ending the link over a failed connection would lose anything:
// a session that may outlast the outage, or a reply on its way.
func (c *conn) hasSomethingToLose() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for x := range c.open.All() {
		if x.mayHaveRun.Load() && x.Method != mcp.Listen {
			return true
		}
	}
	return c.session().inSession()
}

func (c *conn) handleStatus(x *exchange, r *statusError) {
	reply, hasReply := r.reply()
	switch {
	case r.elsewhere && r.status == http.StatusUnauthorized:
		c.fail(x, r)
	case r.status == http.StatusUnauthorized:
		c.unauthorized(x, r)
	case r.status == http.StatusForbidden && c.tokens != nil && !r.elsewhere && oauth.ChallengeIn(r.header).Error == "insufficient_scope":
		c.insufficientScope(x, r)
	case r.forgotSession(x.ID):
		c.loseSession(x.Method, r)
	case x.row.Kind == mcp.KindHandshake && !r.misaddressed():
		if wait, given := r.retryAfter(); given {
			c.delayNextDial(wait)
		}
		c.fail(x, r)
	case x.Kind == jsonrpc.Request && hasReply && (reply.ID.IsID(x.ID) || reply.ID == nil && r.misaddressed()):
		c.deliver(reply.WithID(x.ID))
	default:
		r.isAnswer = x.Kind == jsonrpc.Request && !x.row.DescribesServer() && r.status/100 == 4
		c.fail(x, r)
	}
}

func (e *endpoint) delayNextDial(wait time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.notBefore = time.Now().Add(wait)
}

// A replyError is a response that began well and brought no reply.
type replyError struct{ error }

func (e replyError) Unwrap() error { return e.error }

var errDropped = errors.New("dropped the connection before it replied")

func dropped(err error) error { return replyError{fmt.Errorf("%w (%w)", errDropped, err)} }
