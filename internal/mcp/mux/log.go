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

// setLevel never makes the server quieter, since others may want what this client does not.
func (c *Client) setLevel(msg jsonrpc.Message) {
	m := c.mux
	if asked := levelOf(msg); asked != 0 {
		c.logLevel = asked
		m.logLevel = min(asked, cmp.Or(m.logLevel, info))
		msg.Body = msg.Body.Set(jsonrpc.String(levels[m.logLevel]), "level")
	}
	c.forward(msg)
}

// wantsLog reports whether a log message reaches the client's own level. Once any client has set
// a level, the server's default is lost, and info stands in for it.
func (c *Client) wantsLog(msg jsonrpc.Message) bool {
	return c.mux.logLevel == 0 || cmp.Or(levelOf(msg), info) >= cmp.Or(c.logLevel, info)
}
