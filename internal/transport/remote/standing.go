package remote

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

// A standingStream is the one on which a legacy server speaks outside any request.
type standingStream struct {
	conn *conn

	// The link's mutex guards these.
	listening bool
	refusals  int
}

// listen opens the stream, unless it is open or the server has none.
// The latch opens once the server has answered.
func (s *standingStream) listen() latch {
	c := s.conn
	answered := newLatch()
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.listening || c.session().postTo != nil || s.refusals >= maxStreamRefusals || c.live.Err() != nil {
		answered.open()
		return answered
	}
	s.listening = true
	c.workers.Go(func() {
		refusals, err := s.keepListening(answered)
		c.update(func() {
			s.listening = false
			s.refusals += refusals
		})
		s.failAccepted(err)
	})
	return answered
}

// keepListening keeps the standing stream open. When it gives up, the next reply starts it again, so
// nothing polls a server that is away. It returns how much the end counts against another try, and its cause.
func (s *standingStream) keepListening(answered latch) (refusals int, cause error) {
	c := s.conn
	var cursor mcphttp.Cursor
	pace := pacer{since: time.Now()}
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
			_ = response.Body.Close()
			progressed = count > 0 || events.Cursor.LastID != cursor.LastID
			cursor = events.Cursor
			if cursor.LastID == "" && c.session().id == "" {
				s.failAccepted(errStreamEnded) // nothing could tie the next stream to this one
			}
		case isStatus && refused.status == http.StatusMethodNotAllowed:
			return maxStreamRefusals, err
		case isStatus && refused.misaddressed() || errors.Is(err, errNoStream):
			return 1, err // some servers refuse it only until they are initialized
		case isStatus && (refused.busy() || refused.status == http.StatusUnauthorized):
			return 0, err
		}
		pace.record(progressed)
		if !pace.exhausted() && pace.wait(c.live, cursor.Retry) {
			continue
		}
		if err == nil {
			return 1, errStreamEnded // it opens streams only to close them
		}
		return 0, err
	}
}

// expect notes that a request which the server has accepted with 202 will be answered on the
// standing stream, as some servers do. It reports false if there is no such stream.
func (s *standingStream) expect(x *exchange) bool {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	x.accepted = s.listening
	return x.accepted
}

// failAccepted ends the requests whose replies can no longer come, since the standing stream is lost.
func (s *standingStream) failAccepted(cause error) {
	c := s.conn
	if c.live.Err() != nil {
		return // the end of the link fails them, with its own cause
	}
	var accepted []*exchange
	c.mu.Lock()
	for x := range c.open.All() {
		if x.accepted {
			accepted = append(accepted, x)
		}
	}
	c.mu.Unlock()
	for _, x := range accepted {
		c.fail(x, fmt.Errorf("accepted the request, but the stream for its reply is lost (%w)", cause))
	}
}
