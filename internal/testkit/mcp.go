package testkit

import (
	"strings"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// raw takes JSON as a test writes it, where "" is none.
func raw(json string) wire.Value {
	if json == "" {
		return nil
	}
	return wire.Value(json)
}

// Post sends a request without waiting, and returns its id for [Client.Reply].
func (c *Client) Post(method, params string) (id string) {
	c.t.Helper()
	body := raw(params)
	for key, value := range c.meta.Members() {
		body = body.Set(value, protocol.Meta, key.Text())
	}
	c.lastID++
	number := wire.Int(c.lastID)
	c.Send(string(wire.NewRequest(number, method, body).Bytes()))
	return string(number)
}

// Request sends a request and returns its reply.
func (c *Client) Request(method, params string) wire.Message {
	c.t.Helper()
	return c.Reply(c.Post(method, params))
}

// Result sends a request and returns its result. An error reply fails the test.
func (c *Client) Result(method, params string) wire.Value {
	c.t.Helper()
	reply := c.Request(method, params)
	if reply.Kind != wire.Result {
		c.t.Fatalf("%s was refused: %s", method, reply.Body)
	}
	return reply.Body
}

// Notify sends a notification.
func (c *Client) Notify(method, params string) {
	c.t.Helper()
	c.Send(string(wire.NewNotification(method, raw(params)).Bytes()))
}

// Answer replies to a request from the server.
func (c *Client) Answer(request wire.Message, result string) {
	c.t.Helper()
	c.Send(string(wire.NewResult(request.ID, raw(result)).Bytes()))
}

// Opening returns the opening of a test client at a version, which declares the named capabilities.
func Opening(version string, capabilities ...string) protocol.Opening {
	declared := wire.EmptyObject
	for _, name := range capabilities {
		declared = declared.Set(wire.EmptyObject, name)
	}
	return protocol.NewOpening(version, declared, wire.Value(`{"name":"testkit","version":"1"}`))
}

// Initialize does the legacy handshake, declaring capabilities such as "roots", and returns its result.
func (c *Client) Initialize(capabilities ...string) wire.Value {
	c.t.Helper()
	result := c.Result(protocol.Initialize, string(Opening(protocol.LatestLegacy, capabilities...).Params))
	c.Notify(protocol.Initialized, "")
	return result
}

// Discover opens in the modern era and returns the reply. If that is a result, later requests are modern too.
func (c *Client) Discover(capabilities ...string) wire.Message {
	c.t.Helper()
	params := Opening(protocol.LatestModern, capabilities...).Params
	reply := c.Request(protocol.Discover, string(params))
	if reply.Kind == wire.Result {
		c.meta = params.Get(protocol.Meta)
	}
	return reply
}

// List returns a result that holds every page of a list.
func (c *Client) List(list protocol.List) wire.Value {
	c.t.Helper()
	pages := protocol.Pages{List: list}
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
	for tool := range c.List(protocol.Tools).Get("tools").Items() {
		names = append(names, tool.Get("name").Text())
	}
	return names
}

// CallParams returns the params that call a tool, for [Client.Post].
func CallParams(tool, arguments string) string {
	return string(wire.Object(wire.F("name", wire.String(tool)), wire.F("arguments", raw(arguments))))
}

// Call calls a tool and returns its result, also one that has isError set.
func (c *Client) Call(tool, arguments string) wire.Value {
	c.t.Helper()
	return c.Result(protocol.CallTool, CallParams(tool, arguments))
}

// Text returns the texts in a tool's result, joined by newlines.
func Text(result wire.Value) string {
	var texts []string
	for block := range result.Get("content").Items() {
		texts = append(texts, block.Get("text").Text())
	}
	return strings.Join(texts, "\n")
}
