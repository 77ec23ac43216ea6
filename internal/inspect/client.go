package inspect

import (
	"context"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A Client is a small MCP client for one server. Get one from [Dial], and then call [Client.Open].
// Once it is open, it is safe for concurrent use. Every wait ends with its context or with the server.
type Client struct {
	dial      transport.Dialer
	handshake handshake.Request
	conn      *conn
}

// A Refusal is a server's JSON-RPC error. Its text quotes the server, and so is neither redacted nor safe for a terminal.
type Refusal struct { //nolint:errname // a refusal is an answer as often as it is a fault
	Code  int64
	Data  jsonrpc.Value
	cause error
}

func newRefusal(reply jsonrpc.Message, cause error) *Refusal {
	return &Refusal{Code: reply.Code(), Data: reply.Body.Get("data"), cause: cause}
}

func (r *Refusal) Error() string { return r.cause.Error() }

// OwnHandshake returns the request with which preheat introduces itself in an era.
func OwnHandshake(era mcp.Era) handshake.Request {
	return handshake.NewRequest(mcp.LatestLegacy, jsonrpc.EmptyObject, mcp.OwnInfo()).In(era)
}

// Dial starts or reaches a server and sends it nothing yet. The caller must close the client.
func Dial(ctx context.Context, dial transport.Dialer, request handshake.Request) (*Client, error) {
	c := &Client{dial: dial, handshake: request}
	err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) connect(ctx context.Context) error {
	link, err := c.dial(ctx, c.handshake)
	if err != nil {
		return err
	}
	c.conn = newConn(link)
	return nil
}

// Handshake returns the request that the server has accepted, or else the one that is to be sent.
func (c *Client) Handshake() handshake.Request { return c.handshake }

// Request sends a request and returns its result. An error reply is a [*Refusal].
// In the modern era it adds the client's _meta keys to params, which may be nil.
func (c *Client) Request(ctx context.Context, method string, params jsonrpc.Value) (jsonrpc.Value, error) {
	for key, value := range c.handshake.BareParams().Get(mcp.Meta).Members() {
		params = params.Set(value, mcp.Meta, key.Text())
	}
	reply, err := c.conn.call(ctx, method, params)
	if err != nil {
		return nil, err
	}
	if reply.Kind == jsonrpc.Error {
		return nil, newRefusal(reply, handshake.Refusal(method, reply))
	}
	return reply.Body, nil
}

// List returns a result that holds every page of a list.
func (c *Client) List(ctx context.Context, list mcp.List) (jsonrpc.Value, error) {
	pages := mcp.Pages{List: list}
	var params jsonrpc.Value
	for {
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
func (c *Client) Close() { c.conn.close() }
