package mux

import (
	"cmp"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// A level is a place in levels. Zero means that none was set.
type level int

var levels = [...]string{"", "debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

const info level = 2

func levelOf(msg jsonrpc.Message) level {
	return level(max(slices.Index(levels[:], msg.Body.Get("level").Text()), 0))
}

// setLevel never makes the server quieter: others may want what this client does not.
func (c *Client) setLevel(msg jsonrpc.Message) {
	if m, asked := c.mux, levelOf(msg); asked != 0 {
		c.logLevel, m.logLevel = asked, min(asked, cmp.Or(m.logLevel, info))
		msg.Body = msg.Body.Set(jsonrpc.String(levels[m.logLevel]), "level")
	}
	c.forward(msg)
}

func (m *Mux) routeLog(msg jsonrpc.Message) {
	c := m.cause(msg)
	if c == nil {
		return
	}
	// Once any client has set a level, the server's own choice is lost, and info stands in for it.
	if m.logLevel == 0 || cmp.Or(levelOf(msg), info) >= cmp.Or(c.logLevel, info) {
		c.deliver(msg)
	}
}
