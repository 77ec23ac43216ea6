package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// sessionState is what the handshake has settled.
type sessionState struct {
	version  string   // for messages that do not name one
	id       string   // the Mcp-Session-Id
	issuer   string   // the origin that gave it
	postTo   *url.URL // set if the server speaks the old HTTP+SSE transport
	otherEra bool     // a handshake was refused in a way that suggests the other era
}

func (s sessionState) inSession() bool { return s.id != "" || s.postTo != nil }

// session returns a copy of the state.
func (c *client) session() sessionState {
	c.sessionMu.Lock()
	defer c.sessionMu.Unlock()
	return c.state
}

func (c *client) changeSession(change func(*sessionState)) {
	c.sessionMu.Lock()
	defer c.sessionMu.Unlock()
	change(&c.state)
}

// discover probes for a modern server.
func (c *conn) discover(x *exchange) error {
	if s := c.session(); s.postTo != nil || c.server.SSE && !s.otherEra {
		c.deliver(mcp.NoSuchMethod(x.ID))
		return nil
	}
	err := c.postAndRead(x)
	if _, noReply := errors.AsType[replyError](err); noReply && !errors.Is(err, errDropped) || suggestsOtherProtocol(err, x) {
		return c.suggestOtherEra(x, err)
	}
	return err
}

// initialize opens a legacy session, over whichever transport the URL turns out to speak.
func (c *conn) initialize(x *exchange) error {
	c.changeSession(func(s *sessionState) {
		s.version = ""
		s.id = ""
	})
	if c.server.SSE {
		if err := c.openOldTransport(); err != nil && !suggestsOtherProtocol(err, x) {
			return err
		}
	}
	err := c.postAndRead(x)
	if !suggestsOtherProtocol(err, x) || c.session().postTo != nil {
		return err
	}
	oldErr := c.openOldTransport()
	if suggestsOtherProtocol(oldErr, x) {
		return c.suggestOtherEra(x, err)
	}
	if oldErr != nil {
		return oldErr
	}
	return c.postAndRead(x)
}

func (c *client) joinSession(response *http.Response) {
	c.changeSession(func(s *sessionState) {
		s.id = response.Header.Get(mcphttp.Session)
		s.issuer = origin(response.Request.URL)
	})
}

// suggestsOtherProtocol reports whether err refuses a handshake without answering it.
func suggestsOtherProtocol(err error, first *exchange) bool {
	refused, ok := errors.AsType[*statusError](err)
	if !ok {
		return errors.Is(err, errNoStream)
	}
	reply, _ := refused.reply()
	return refused.misaddressed() && !isModernError(reply) && !refused.answers(first.ID)
}

// suggestOtherEra answers the first handshake that HTTP refuses as a process of the other era would.
// If both are refused, the URL is no MCP server.
func (c *conn) suggestOtherEra(x *exchange, why error) error {
	var again bool
	c.changeSession(func(s *sessionState) {
		again = s.otherEra
		s.otherEra = true
	})
	if again {
		return replyError{fmt.Errorf("%w; is the URL right?", why)}
	}
	if x.Method == mcp.Initialize && withheld(why) != "" {
		c.warn(c.withOutput(why).Error())
	}
	c.deliver(jsonrpc.NewError(x.ID, jsonrpc.CodeMethodNotFound, "the server "+c.redacted(why).Error(), nil))
	return nil
}

// openOldTransport opens the stream of the HTTP+SSE transport, which begins with the address to post to.
func (c *conn) openOldTransport() error {
	ctx, hangUp := context.WithCancel(c.live)
	silent := awake.AfterFunc(stableAfter, hangUp)
	response, err := c.get(ctx, "")
	var events *mcphttp.Reader
	var postTo *url.URL
	if err == nil {
		events = mcphttp.NewReader(response.Body, c.limit)
		postTo, err = c.readPostAddress(events, response.Request.URL)
	}
	silent.Stop()
	if ctx.Err() != nil && c.live.Err() == nil {
		err = errNoStream
	}
	if err != nil {
		hangUp()
		return err
	}
	c.changeSession(func(s *sessionState) { s.postTo = postTo })
	c.workers.Go(func() {
		defer hangUp()
		defer response.Body.Close()
		_, err := c.readEvents(events, c.deliver)
		c.loseSession("", fmt.Errorf("closed its event stream (%w)", err))
	})
	return nil
}

func (c *client) readPostAddress(events *mcphttp.Reader, base *url.URL) (*url.URL, error) {
	event, err := events.Next()
	if err != nil || event.Type != "endpoint" {
		return nil, errNoStream
	}
	postTo, err := base.Parse(string(event.Data))
	if err != nil || !c.trusts(postTo) {
		return nil, replyError{errors.New("asked for messages at another origin than its own, which is refused")}
	}
	return postTo, nil
}

// A sessionLoss is the end of a session that the server brought about.
type sessionLoss struct {
	method string // of the message that met it
	cause  error
}

func sessionLost(cause error) error { return fmt.Errorf("%w: %w", transport.ErrSessionLost, cause) }

// loseSession ends the link so that a new session is tried, unless this one was that try.
func (c *conn) loseSession(method string, cause error) {
	if c.live.Err() != nil {
		return
	}
	if c.previousLoss() != nil {
		c.end(fmt.Errorf("%w, in a new session too", cause))
		return
	}
	c.endpoint.mu.Lock()
	defer c.endpoint.mu.Unlock()
	if c.live.Err() == nil {
		c.lost = &sessionLoss{method, cause}
		c.end(sessionLost(fmt.Errorf("it %w", cause)))
	}
}

// previousLoss returns the sessionLoss that this link was made to mend, if it has yet to do so.
func (c *conn) previousLoss() *sessionLoss {
	c.endpoint.mu.Lock()
	defer c.endpoint.mu.Unlock()
	if c.live.Err() != nil || time.Since(c.started) > stableAfter {
		return nil
	}
	return c.lost
}

// served notes that the server has answered x, so it is within reach and the session holds.
func (c *conn) served(x *exchange) {
	if x.row.Kind == mcp.KindHandshake {
		return
	}
	c.endpoint.mu.Lock()
	if c.lost != nil && c.lost.method == x.Method && c.live.Err() == nil {
		c.lost = nil
	}
	c.endpoint.mu.Unlock()
	if !x.modern {
		c.standing.listen()
	}
}

// endSession lets the server free what it holds for us.
func (c *client) endSession(token string) {
	if c.session().id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	response, err := c.roundTrip(ctx, c.sessionRequest(http.MethodDelete), token)
	if err == nil {
		_ = response.Body.Close()
	}
}
