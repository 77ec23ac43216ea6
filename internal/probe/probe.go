// Package probe is a small MCP client for looking at a server: it opens, lists and calls, and decodes nothing.
//
// Start with [Dial], then [Client.Open]. Every wait ends with its context or with the server.
package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/link"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/version"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// discoverPatience is how long silence may follow server/discover before initialize is sent too.
const discoverPatience = 5 * time.Second

// A Client talks to one server. It answers ping, and roots/list with no roots.
// Once it is open, it is safe for concurrent use.
type Client struct {
	dial    link.Dialer
	opening protocol.Opening
	conn    *conn
}

// A Refusal is a server's JSON-RPC error.
type Refusal struct { //nolint:errname // a refusal is an answer as often as it is a fault
	Method string
	Code   int64
	Text   string // as the server wrote it: neither redacted nor safe for a terminal
	Data   wire.Value
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("refused %s with error %d: %s", r.Method, r.Code, r.Text)
}

// Opening returns preheat's own opening in an era.
func Opening(era protocol.Era) protocol.Opening {
	return inEra(era, wire.EmptyObject, version.Info())
}

func inEra(era protocol.Era, capabilities, info wire.Value) protocol.Opening {
	if era == protocol.Modern {
		return protocol.NewOpening(protocol.LatestModern, capabilities, info)
	}
	return protocol.NewOpening(protocol.LatestLegacy, capabilities, info)
}

// Dial starts or reaches a server and sends it nothing yet. The caller must Close the client.
func Dial(ctx context.Context, dial link.Dialer, opening protocol.Opening) (*Client, error) {
	c := &Client{dial: dial, opening: opening}
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) connect(ctx context.Context) error {
	l, err := c.dial(ctx, c.opening)
	if err == nil {
		c.conn = newConn(l)
	}
	return err
}

// Open does the handshake and returns the server's answer to it. If the server lacks the
// opening's era, it tries the other; [Client.Opening] then tells which one holds.
// Errors are worded to follow the server's name.
func (c *Client) Open(ctx context.Context) (wire.Value, error) {
	if c.opening.Era == protocol.Modern {
		return c.openModern(ctx)
	}
	result, err := c.initialize(ctx)
	if _, refused := errors.AsType[*Refusal](err); !refused {
		return result, err
	}
	legacy := c.opening
	c.switchTo(protocol.Modern)
	// A legacy server may meet discover with silence, and its refusal is the better report.
	ctx, cancel := context.WithTimeout(ctx, discoverPatience)
	defer cancel()
	if reply, failure := c.conn.exchange(ctx, protocol.Discover, c.opening.Params); failure == nil && protocol.IsModernAnswer(reply) {
		return resultOf(protocol.Discover, reply)
	}
	c.opening = legacy
	return nil, err
}

func (c *Client) openModern(ctx context.Context) (wire.Value, error) {
	modern := c.opening
	discover := c.conn.start(protocol.Discover, modern.Params)
	patience, cancel := context.WithTimeout(ctx, discoverPatience)
	defer cancel()
	reply, err := c.conn.await(patience, discover)
	switch {
	case err == nil && protocol.IsModernAnswer(reply):
		return resultOf(protocol.Discover, reply)
	case ctx.Err() != nil, errors.Is(err, link.ErrNeedsLogin):
		return nil, err
	}
	c.switchTo(protocol.Legacy)
	if c.conn.ended() { // some legacy servers exit on a request before initialize
		c.Close()
		if err := c.connect(ctx); err != nil {
			return nil, err
		}
	}
	result, err := c.initialize(ctx)
	// The silence may have been a slow boot, and then discover was answered first.
	if late, ok := discover.peek(); ok && protocol.IsModernAnswer(late) {
		c.opening = modern
		return resultOf(protocol.Discover, late)
	}
	return result, err
}

func (c *Client) switchTo(era protocol.Era) {
	c.opening = inEra(era, c.opening.Capabilities(), c.opening.ClientInfo())
}

func (c *Client) initialize(ctx context.Context) (wire.Value, error) {
	result, err := c.Request(ctx, protocol.Initialize, c.opening.Params)
	if err == nil {
		c.conn.push(wire.NewNotification(protocol.Initialized, nil))
	}
	return result, err
}

// Opening returns the opening that is in force.
func (c *Client) Opening() protocol.Opening { return c.opening }

// Request sends a request and returns its result. An error reply is a [*Refusal].
// In the modern era it adds the client's _meta keys to params, which may be nil.
func (c *Client) Request(ctx context.Context, method string, params wire.Value) (wire.Value, error) {
	for key, value := range c.opening.BareParams().Get(protocol.Meta).Members() {
		params = params.Set(value, protocol.Meta, key.Text())
	}
	reply, err := c.conn.exchange(ctx, method, params)
	if err != nil {
		return nil, err
	}
	return resultOf(method, reply)
}

func resultOf(method string, reply wire.Message) (wire.Value, error) {
	if reply.Kind == wire.Error {
		return nil, &Refusal{method, reply.Code(), reply.Body.Get("message").Text(), reply.Body.Get("data")}
	}
	return reply.Body, nil
}

// List returns a result that holds every page of a list.
func (c *Client) List(ctx context.Context, list protocol.List) (wire.Value, error) {
	pages := protocol.Pages{List: list}
	for params := wire.Value(nil); ; {
		page, err := c.Request(ctx, list.Method(), params)
		if err != nil {
			return nil, err
		}
		cursor, err := pages.Add(page)
		if err != nil {
			return nil, err
		}
		if cursor == nil {
			return pages.Result(), nil
		}
		params = wire.Object(wire.F("cursor", cursor))
	}
}

// Call calls a tool and returns its result, also one that has isError set. The arguments may be nil.
func (c *Client) Call(ctx context.Context, tool string, arguments wire.Value) (wire.Value, error) {
	if arguments == nil {
		arguments = wire.EmptyObject
	}
	return c.Request(ctx, protocol.CallTool, wire.Object(wire.F("name", wire.String(tool)), wire.F("arguments", arguments)))
}

// Close ends the server and returns once it is gone.
func (c *Client) Close() {
	c.conn.link.Close()
	<-c.conn.done
}
