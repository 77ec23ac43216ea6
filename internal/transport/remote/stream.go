package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/preheat-mcp/preheat/internal/backoff"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

const (
	// maxReconnects is how many connections in a row may bring nothing before a stream is given up.
	maxReconnects = 5
	// maxStreamRefusals is how often a server must refuse the standing stream to be taken for one that has none.
	maxStreamRefusals = 2
	// minRetry is the shortest pause that a server may ask for again and again.
	minRetry = 250 * time.Millisecond
	// stableAfter is how long a connection or a session must last to count as a good one.
	stableAfter = 10 * time.Second
)

var (
	errNoStream    = errors.New("answered without an event stream")
	errStreamEnded = errors.New("it was closed")
)

// betweenConnections is the pause before a stream is opened again, unless the server asks for one of its own.
var betweenConnections = backoff.Policy{First: 100 * time.Millisecond, Longest: 3200 * time.Millisecond}

// A pacer spaces the connections of one stream.
type pacer struct {
	empty int       // how many in a row have brought nothing
	since time.Time // when the last was tried
}

// record notes that a connection has ended, and whether it brought anything new.
func (p *pacer) record(progressed bool) {
	p.empty++
	if progressed || !p.since.IsZero() && time.Since(p.since) > stableAfter {
		p.empty = 0
	}
}

// exhausted reports whether so many connections have brought nothing that the stream should be given up.
func (p *pacer) exhausted() bool { return p.empty > maxReconnects }

// wait sleeps until the next connection is due, and reports false if ctx ends first.
func (p *pacer) wait(ctx context.Context, retry time.Duration) bool {
	if retry < minRetry {
		retry = max(retry, betweenConnections.Pause(p.empty+1))
	}
	due := sleep(ctx, retry)
	p.since = time.Now()
	return due
}

// get opens an event stream, or with a lastID resumes one.
func (c *client) get(ctx context.Context, lastID string) (*http.Response, error) {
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
	var pace pacer
	for {
		events := mcphttp.NewReader(body, c.limit)
		events.Cursor = cursor
		_, err := c.readEvents(events, func(m jsonrpc.Message) { each(x.claim(m)) })
		_ = body.Close()
		if x.settled.isOpen() {
			return nil
		}
		pace.record(events.Cursor.LastID != cursor.LastID)
		cursor = events.Cursor
		// A server that names a pause and ends the stream cleanly wants to be polled, for as long as the call takes.
		polled := cursor.Retry > 0 && errors.Is(err, io.EOF)
		if x.modern || cursor.LastID == "" || pace.exhausted() && !polled || !pace.wait(x.ctx, cursor.Retry) {
			return dropped(err)
		}
		response, err := c.get(x.ctx, cursor.LastID) //nolint:bodyclose // the next round closes it
		if err != nil {
			return replyError{fmt.Errorf("%w, and could not resume (%w)", errDropped, err)}
		}
		body = response.Body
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
		for _, list := range mcp.AnnouncedLists {
			if change := jsonrpc.NewNotification(list.Changed(), nil); listener.Wants(change) {
				c.deliver(listener.Tag(change))
			}
		}
	}
	pace := pacer{since: time.Now()}
	for {
		response, err := c.submit(x)
		if err == nil {
			err = c.read(x, response, each)
		}
		refused, isStatus := errors.AsType[*statusError](err)
		_, isLogin := errors.AsType[loginError](err)
		if err == nil || !acknowledged || isLogin || isStatus && refused.status < http.StatusInternalServerError {
			return err
		}
		pace.record(false)
		if pace.exhausted() || !pace.wait(x.ctx, 0) {
			return err
		}
	}
}
