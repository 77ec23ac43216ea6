package mux

import (
	"cmp"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

func levelOf(msg jsonrpc.Message) mcp.LogLevel { return mcp.LogLevelOf(msg.Body.Get("level")) }

// setLevel never makes the server quieter, since others may want what this client does not.
func (c *Client) setLevel(msg jsonrpc.Message) {
	m := c.mux
	if asked := levelOf(msg); asked != 0 {
		c.logLevel = asked
		m.logLevel = min(asked, cmp.Or(m.logLevel, mcp.LevelInfo))
		msg.Body = msg.Body.Set(jsonrpc.String(m.logLevel.String()), "level")
	}
	c.forward(msg)
}

// wantsLog reports whether a log message reaches the client's own level. Once any client has set
// a level, the server's default is lost, and info stands in for it.
func (c *Client) wantsLog(msg jsonrpc.Message) bool {
	return c.mux.logLevel == 0 || cmp.Or(levelOf(msg), mcp.LevelInfo) >= cmp.Or(c.logLevel, mcp.LevelInfo)
}
