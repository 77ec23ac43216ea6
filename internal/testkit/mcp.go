package testkit

import (
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// raw takes JSON as a test writes it, where "" is none.
func raw(json string) jsonrpc.Value {
	if json == "" {
		return nil
	}
	return jsonrpc.Value(json)
}

// Post sends a request without waiting, and returns its id for [Client.Reply].
func (c *Client) Post(method, params string) (id string) {
	c.t.Helper()
	body := raw(params)
	for key, value := range c.meta.Members() {
		body = body.Set(value, mcp.Meta, key.Text())
	}
	c.lastID++
	number := jsonrpc.Int(c.lastID)
	c.Send(string(jsonrpc.NewRequest(number, method, body).Bytes()))
	return string(number)
}

// Request sends a request and returns its reply.
func (c *Client) Request(method, params string) jsonrpc.Message {
	c.t.Helper()
	return c.Reply(c.Post(method, params))
}

// Result sends a request and returns its result. An error reply fails the test.
func (c *Client) Result(method, params string) jsonrpc.Value {
	c.t.Helper()
	reply := c.Request(method, params)
	if reply.Kind != jsonrpc.Result {
		c.t.Fatalf("%s was refused: %s", method, reply.Body)
	}
	return reply.Body
}

// Notify sends a notification.
func (c *Client) Notify(method, params string) {
	c.t.Helper()
	c.Send(string(jsonrpc.NewNotification(method, raw(params)).Bytes()))
}

// Answer replies to a request from the server.
func (c *Client) Answer(request jsonrpc.Message, result string) {
	c.t.Helper()
	c.Send(string(jsonrpc.NewResult(request.ID, raw(result)).Bytes()))
}

// Handshake returns the handshake of a test client at a version, which declares the named capabilities.
func Handshake(version string, capabilities ...string) handshake.Request {
	declared := jsonrpc.EmptyObject
	for _, name := range capabilities {
		declared = declared.Set(jsonrpc.EmptyObject, name)
	}
	return handshake.NewRequest(version, declared, jsonrpc.Value(`{"name":"testkit","version":"1"}`))
}

// Initialize does the legacy handshake, declaring capabilities such as "roots", and returns its result.
func (c *Client) Initialize(capabilities ...string) jsonrpc.Value {
	c.t.Helper()
	result := c.Result(mcp.Initialize, string(Handshake(mcp.LatestLegacy, capabilities...).Params))
	c.Notify(mcp.Initialized, "")
	return result
}

// Discover opens in the modern era and returns the reply. If that is a result, later requests are modern too.
func (c *Client) Discover(capabilities ...string) jsonrpc.Message {
	c.t.Helper()
	params := Handshake(mcp.LatestModern, capabilities...).Params
	reply := c.Request(mcp.Discover, string(params))
	if reply.Kind == jsonrpc.Result {
		c.meta = params.Get(mcp.Meta)
	}
	return reply
}

// List returns a result that holds every page of a list.
func (c *Client) List(list mcp.List) jsonrpc.Value {
	c.t.Helper()
	pages := mcp.Pages{List: list}
	for params := ""; ; {
		cursor, err := pages.Add(c.Result(list.Method(), params))
		if err != nil {
			c.t.Fatal(err)
		}
		if cursor == nil {
			return pages.Result()
		}
		params = `{"cursor":` + string(cursor) + `}`
	}
}

// Tools returns the names of all tools.
func (c *Client) Tools() (names []string) {
	c.t.Helper()
	for tool := range c.List(mcp.Tools).Get("tools").Items() {
		names = append(names, tool.Get("name").Text())
	}
	return names
}

// CallParams returns the params that call a tool, for [Client.Post].
func CallParams(tool, arguments string) string {
	return string(jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(tool)), jsonrpc.F("arguments", raw(arguments))))
}

// Call calls a tool and returns its result, also one that has isError set.
func (c *Client) Call(tool, arguments string) jsonrpc.Value {
	c.t.Helper()
	return c.Result(mcp.CallTool, CallParams(tool, arguments))
}

// Text returns the texts in a tool's result, joined by newlines.
func Text(result jsonrpc.Value) string {
	var texts []string
	for block := range result.Get("content").Items() {
		texts = append(texts, block.Get("text").Text())
	}
	return strings.Join(texts, "\n")
}
