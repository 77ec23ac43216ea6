package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

const (
	// maxReconnects is how many connections in a row may bring nothing before a stream is given up.
	maxReconnects = 5
	// stableAfter is how long a connection or a session must last to count as a good one.
	stableAfter = 10 * time.Second
)

var errNoStream = errors.New("answered without an event stream")

// A backoff paces the connections of one stream.
type backoff struct {
	failures int
	since    time.Time // when the last connection was tried
}

// wait sleeps until the next connection is due, and reports false if there is to be none.
func (b *backoff) wait(ctx context.Context, progressed bool, retry time.Duration) bool {
	if b.failures++; progressed || !b.since.IsZero() && time.Since(b.since) > stableAfter {
		b.failures = 0
	}
	due := b.failures <= maxReconnects && sleep(ctx, cmp.Or(retry, 100*time.Millisecond<<b.failures))
	b.since = time.Now()
	return due
}

// get opens an event stream, or with a lastID resumes one.
func (c *conn) get(ctx context.Context, lastID string) (*http.Response, error) {
	r := c.sessionRequest(http.MethodGet)
	r.header.Set("Accept", mcphttp.MediaType)
	if lastID != "" {
		r.header.Set("Last-Event-ID", lastID)
	}
	response, err := c.do(ctx, r)
	if err == nil && mediaType(response.Header) != mcphttp.MediaType {
		_ = response.Body.Close()
		return nil, errNoStream
	}
	return response, err
}

// follow reads the stream that answers x. A legacy stream with event ids is resumed if it breaks,
// which fetches the rest of the answer and runs nothing twice.
func (c *conn) follow(x *exchange, body io.ReadCloser, each func(jsonrpc.Message)) error {
	// A stream should end after its reply. One that does not is cut.
	defer x.settled.after(func() { time.AfterFunc(grace, x.cancel) })()
	var cursor mcphttp.Cursor
	var pace backoff
	for {
		events := mcphttp.NewReader(body, c.limit)
		events.Cursor = cursor
		_, err := c.readEvents(events, func(m jsonrpc.Message) { each(x.claim(m)) })
		_ = body.Close()
		if x.settled.isOpen() {
			return nil
		}
		progressed := events.Cursor.LastID != cursor.LastID || events.Cursor.Retry > 0 && errors.Is(err, io.EOF)
		if cursor = events.Cursor; x.modern || cursor.LastID == "" || !pace.wait(x.ctx, progressed, cursor.Retry) {
			return dropped(err)
		}
		response, err := c.get(x.ctx, cursor.LastID) //nolint:bodyclose // the next round closes it
		if err != nil {
			return replyError{fmt.Errorf("%w, and could not resume (%w)", errDropped, err)}
		}
		body = response.Body
	}
}

// listen opens the stream on which a legacy server speaks outside any request, unless it is open
// or the server has none. The latch opens once the server has answered.
func (c *conn) listen() latch {
	answered := newLatch()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listening || c.postTo != nil || c.streamRefusals >= 2 || c.live.Err() != nil {
		answered.open()
		return answered
	}
	c.listening = true
	c.workers.Go(func() {
		refusals := c.keepListening(answered)
		c.update(func() { c.listening, c.streamRefusals = false, c.streamRefusals+refusals })
	})
	return answered
}

// keepListening keeps the standing stream open. When it gives up, the next reply starts it again, so
// nothing polls a server that is away. It returns how much the end counts against another try.
func (c *conn) keepListening(answered latch) (refusals int) {
	var cursor mcphttp.Cursor
	pace := backoff{since: time.Now()}
	for {
		response, err := c.get(c.live, cursor.LastID)
		answered.open()
		refused, isStatus := errors.AsType[*statusError](err)
		var progressed bool
		switch {
		case err == nil:
			events := mcphttp.NewReader(response.Body, c.limit)
			events.Cursor = cursor
			count, _ := c.readEvents(events, c.deliver)
			progressed, cursor = count > 0 || events.Cursor.LastID != cursor.LastID, events.Cursor
			_ = response.Body.Close()
		case isStatus && refused.status == http.StatusMethodNotAllowed:
			return 2
		case isStatus && refused.misaddressed() || errors.Is(err, errNoStream):
			return 1 // some servers refuse it only until they are initialized
		case isStatus && (refused.busy() || refused.status == http.StatusUnauthorized):
			return 0
		}
		if pace.wait(c.live, progressed, cursor.Retry) {
			continue
		}
		if err == nil {
			return 1 // it opens streams only to close them
		}
		return 0
	}
}

// subscribe keeps a modern listen open. Asking to be told of changes has no effect, so a broken
// stream is opened again; since a change may have been missed, each list is then announced.
func (c *conn) subscribe(x *exchange) error {
	var acknowledged bool
	each := func(m jsonrpc.Message) {
		if m.Method != mcp.Acknowledged || !acknowledged {
			acknowledged = acknowledged || m.Method == mcp.Acknowledged
			c.deliver(m)
			return
		}
		listener := mcp.Listener{ID: x.ID, Filter: m.Body.Get("notifications")}
		for list := range mcp.Templates {
			if change := jsonrpc.NewNotification(list.Changed(), nil); listener.Wants(change) {
				c.deliver(listener.Tag(change))
			}
		}
	}
	pace := backoff{since: time.Now()}
	for {
		response, err := c.submit(x)
		if err == nil {
			err = c.read(x, response, each)
		}
		refused, isStatus := errors.AsType[*statusError](err)
		_, isLogin := errors.AsType[loginError](err)
		if err == nil || !acknowledged || isLogin || isStatus && refused.status < 500 || !pace.wait(x.ctx, false, 0) {
			return err
		}
	}
}
