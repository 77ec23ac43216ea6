// Start with [Dial], then [Client.Open]. Every wait ends with its context or with the server.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// discoverPatience is how long silence may follow server/discover before initialize is sent too.
const discoverPatience = 5 * time.Second

// A Client talks to one server. It answers ping, and roots/list with no roots.
// Once it is open, it is safe for concurrent use.
type Client struct {
	dial    transport.Dialer
	opening handshake.Request
	conn    *conn
}

// A Refusal is a server's JSON-RPC error.
type Refusal struct { //nolint:errname // a refusal is an answer as often as it is a fault
	Method string
	Code   int64
	Text   string // as the server wrote it: neither redacted nor safe for a terminal
	Data   jsonrpc.Value
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("refused %s with error %d: %s", r.Method, r.Code, r.Text)
}

// Opening returns preheat's own opening in an era.
func Opening(era mcp.Era) handshake.Request {
	return inEra(era, jsonrpc.EmptyObject, mcp.OwnInfo())
}

func inEra(era mcp.Era, capabilities, info jsonrpc.Value) handshake.Request {
	if era == mcp.Modern {
		return handshake.NewRequest(mcp.LatestModern, capabilities, info)
	}
	return handshake.NewRequest(mcp.LatestLegacy, capabilities, info)
}

// Dial starts or reaches a server and sends it nothing yet. The caller must Close the client.
func Dial(ctx context.Context, dial transport.Dialer, opening handshake.Request) (*Client, error) {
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
func (c *Client) Open(ctx context.Context) (jsonrpc.Value, error) {
	if c.opening.Era == mcp.Modern {
		return c.openModern(ctx)
	}
	result, err := c.initialize(ctx)
	if _, refused := errors.AsType[*Refusal](err); !refused {
		return result, err
	}
	legacy := c.opening
	c.switchTo(mcp.Modern)
	// A legacy server may meet discover with silence, and its refusal is the better report.
	ctx, cancel := context.WithTimeout(ctx, discoverPatience)
	defer cancel()
	if reply, failure := c.conn.exchange(ctx, mcp.Discover, c.opening.Params); failure == nil && handshake.IsModernAnswer(reply) {
		return resultOf(mcp.Discover, reply)
	}
	c.opening = legacy
	return nil, err
}

func (c *Client) openModern(ctx context.Context) (jsonrpc.Value, error) {
	modern := c.opening
	discover := c.conn.start(mcp.Discover, modern.Params)
	patience, cancel := context.WithTimeout(ctx, discoverPatience)
	defer cancel()
	reply, err := c.conn.await(patience, discover)
	switch {
	case err == nil && handshake.IsModernAnswer(reply):
		return resultOf(mcp.Discover, reply)
	case ctx.Err() != nil, errors.Is(err, transport.ErrNeedsLogin):
		return nil, err
	}
	c.switchTo(mcp.Legacy)
	if c.conn.ended() { // some legacy servers exit on a request before initialize
		c.Close()
		if err := c.connect(ctx); err != nil {
			return nil, err
		}
	}
	result, err := c.initialize(ctx)
	// The silence may have been a slow boot, and then discover was answered first.
	if late, ok := discover.peek(); ok && handshake.IsModernAnswer(late) {
		c.opening = modern
		return resultOf(mcp.Discover, late)
	}
	return result, err
}

func (c *Client) switchTo(era mcp.Era) {
	c.opening = inEra(era, c.opening.Capabilities(), c.opening.ClientInfo())
}

func (c *Client) initialize(ctx context.Context) (jsonrpc.Value, error) {
	result, err := c.Request(ctx, mcp.Initialize, c.opening.Params)
	if err == nil {
		c.conn.push(jsonrpc.NewNotification(mcp.Initialized, nil))
	}
	return result, err
}

// Opening returns the opening that is in force.
func (c *Client) Opening() handshake.Request { return c.opening }

// Request sends a request and returns its result. An error reply is a [*Refusal].
// In the modern era it adds the client's _meta keys to params, which may be nil.
func (c *Client) Request(ctx context.Context, method string, params jsonrpc.Value) (jsonrpc.Value, error) {
	for key, value := range c.opening.BareParams().Get(mcp.Meta).Members() {
		params = params.Set(value, mcp.Meta, key.Text())
	}
	reply, err := c.conn.exchange(ctx, method, params)
	if err != nil {
		return nil, err
	}
	return resultOf(method, reply)
}

func resultOf(method string, reply jsonrpc.Message) (jsonrpc.Value, error) {
	if reply.Kind == jsonrpc.Error {
		return nil, &Refusal{method, reply.Code(), reply.Body.Get("message").Text(), reply.Body.Get("data")}
	}
	return reply.Body, nil
}

// List returns a result that holds every page of a list.
func (c *Client) List(ctx context.Context, list mcp.List) (jsonrpc.Value, error) {
	pages := mcp.Pages{List: list}
	for params := jsonrpc.Value(nil); ; {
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
		params = jsonrpc.Object(jsonrpc.F("cursor", cursor))
	}
}

// Call calls a tool and returns its result, also one that has isError set. The arguments may be nil.
func (c *Client) Call(ctx context.Context, tool string, arguments jsonrpc.Value) (jsonrpc.Value, error) {
	if arguments == nil {
		arguments = jsonrpc.EmptyObject
	}
	return c.Request(ctx, mcp.CallTool, jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(tool)), jsonrpc.F("arguments", arguments)))
}

// Close ends the server and returns once it is gone.
func (c *Client) Close() {
	c.conn.link.Close()
	<-c.conn.done
}
