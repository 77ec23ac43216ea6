package mux

import (
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// The server holds one subscription to a URI for as long as any client does.

func (c *Client) subscribe(msg jsonrpc.Message) {
	uri := msg.Body.Get("uri").Text()
	if c.subscriptions == nil {
		c.subscriptions = map[string]bool{}
	}
	for other := range c.mux.members {
		if other.subscriptions[uri] {
			c.subscriptions[uri] = true
			c.deliver(jsonrpc.NewResult(msg.ID, jsonrpc.EmptyObject))
			return
		}
	}
	c.subscriptions[uri] = false
	c.forward(msg).uri = uri
}

func (c *Client) confirmSubscription(uri string, agreed bool) {
	if _, wanted := c.subscriptions[uri]; wanted && agreed {
		c.subscriptions[uri] = true
	} else {
		delete(c.subscriptions, uri)
	}
}

func (c *Client) unsubscribe(msg jsonrpc.Message) {
	uri := msg.Body.Get("uri").Text()
	delete(c.subscriptions, uri)
	if c.mux.subscribed(uri) {
		c.deliver(jsonrpc.NewResult(msg.ID, jsonrpc.EmptyObject))
	} else {
		c.forward(msg)
	}
}

func (m *Mux) subscribed(uri string) bool {
	for c := range m.members {
		if _, ok := c.subscriptions[uri]; ok {
			return true
		}
	}
	return false
}

// routeUpdate tells the clients that subscribed to a resource, or to one that it is a part of.
func (m *Mux) routeUpdate(msg jsonrpc.Message) {
	updated := msg.Body.Get("uri").Text()
	for c := range m.members {
		for uri := range c.subscriptions {
			if updated == uri || strings.HasPrefix(updated, strings.TrimSuffix(uri, "/")+"/") {
				c.deliver(msg)
				break
			}
		}
	}
}
