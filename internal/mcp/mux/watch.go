package mux

import (
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// The server holds one subscription to a URI for as long as any client does.

func (c *Client) subscribe(msg jsonrpc.Message) {
	uri := msg.Body.Get("uri").Text()
	if c.watching == nil {
		c.watching = map[string]bool{}
	}
	for other := range c.mux.members {
		if other.watching[uri] {
			c.watching[uri] = true
			c.deliver(jsonrpc.NewResult(msg.ID, jsonrpc.EmptyObject))
			return
		}
	}
	c.watching[uri] = false
	c.forward(msg).uri = uri
}

func (c *Client) confirmWatch(uri string, agreed bool) {
	if _, wanted := c.watching[uri]; wanted && agreed {
		c.watching[uri] = true
	} else {
		delete(c.watching, uri)
	}
}

func (c *Client) unsubscribe(msg jsonrpc.Message) {
	uri := msg.Body.Get("uri").Text()
	if delete(c.watching, uri); c.mux.watched(uri) {
		c.deliver(jsonrpc.NewResult(msg.ID, jsonrpc.EmptyObject))
	} else {
		c.forward(msg)
	}
}

func (m *Mux) watched(uri string) bool {
	for c := range m.members {
		if _, ok := c.watching[uri]; ok {
			return true
		}
	}
	return false
}

// routeUpdate tells the clients that watch a resource, or one that it is a part of.
func (m *Mux) routeUpdate(msg jsonrpc.Message) {
	updated := msg.Body.Get("uri").Text()
	for c := range m.members {
		for uri := range c.watching {
			if updated == uri || strings.HasPrefix(updated, strings.TrimSuffix(uri, "/")+"/") {
				c.deliver(msg)
				break
			}
		}
	}
}
