package remote

import (
	"net/http"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

// versionOf returns the version that a modern request names, or "" for any other message.
func versionOf(m jsonrpc.Message) string {
	if m.Kind != jsonrpc.Request || m.Method == mcp.Initialize {
		return ""
	}
	return m.Body.Get(mcp.Meta, mcp.MetaVersion).Text()
}

// sessionRequest starts a request with what the handshake has settled.
func (c *client) sessionRequest(method string) request {
	s := c.session()
	r := request{method: method, url: c.address, header: http.Header{}, inSession: s.inSession()}
	if s.postTo != nil && method == http.MethodPost {
		r.url = s.postTo
	}
	if s.id != "" {
		r.header.Set(mcphttp.Session, s.id)
	}
	if s.version != "" {
		r.header.Set(mcphttp.Version, mcphttp.Encode(s.version))
	}
	return r
}

// postRequest makes the POST that carries x.
func (c *client) postRequest(x *exchange) request {
	r := c.sessionRequest(http.MethodPost)
	if x.modern {
		r.header = http.Header{mcphttp.Version: {mcphttp.Encode(x.version)}}
		r.inSession = false
	}
	r.body = x.Bytes()
	r.header.Set("Content-Type", "application/json")
	r.header.Set("Accept", "application/json, "+mcphttp.MediaType)
	if x.IsReply() || r.header.Get(mcphttp.Version) < mcp.LatestModern {
		return r
	}
	r.header.Set(mcphttp.Method, mcphttp.Encode(x.Method))
	key := mcp.Lookup(x.Method).Header
	name := x.Body.Get(key)
	if key != "" && name.IsString() {
		r.header.Set(mcphttp.Name, mcphttp.Of(name))
	}
	if x.Method == mcp.CallTool {
		for param, value := range c.tools.Mirrored(name, x.Body.Get("arguments")) {
			if value != nil {
				r.header.Set(param, mcphttp.Of(value))
			}
		}
	}
	return r
}
