package remote

import (
	"net/http"

	"github.com/preheat-mcp/preheat/internal/header"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/sse"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// versionOf returns the version that a modern request names, or "" for any other message.
func versionOf(m wire.Message) string {
	if m.Kind != wire.Request || m.Method == protocol.Initialize {
		return ""
	}
	return m.Body.Get(protocol.Meta, protocol.MetaVersion).Text()
}

// sessionRequest starts a request with what the opening has settled.
func (c *conn) sessionRequest(method string) request {
	s := c.snapshot()
	r := request{method: method, url: c.address, header: http.Header{}, inSession: s.inSession()}
	if s.postTo != nil && method == http.MethodPost {
		r.url = s.postTo
	}
	if s.session != "" {
		r.header.Set(header.Session, s.session)
	}
	if s.version != "" {
		r.header.Set(header.Version, header.Encode(s.version))
	}
	return r
}

// postRequest makes the POST that carries x.
func (c *conn) postRequest(x *exchange) request {
	r := c.sessionRequest(http.MethodPost)
	if x.modern {
		r.header, r.inSession = http.Header{header.Version: {header.Encode(x.version)}}, false
	}
	r.body = x.Bytes()
	r.header.Set("Content-Type", "application/json")
	r.header.Set("Accept", "application/json, "+sse.MediaType)
	if x.IsReply() || r.header.Get(header.Version) < protocol.LatestModern {
		return r
	}
	r.header.Set(header.Method, header.Encode(x.Method))
	key := header.NameKey(x.Method)
	name := x.Body.Get(key)
	if key != "" && name.IsString() {
		r.header.Set(header.Name, header.Of(name))
	}
	if x.Method == protocol.CallTool {
		for param, value := range c.tools.Mirrored(name, x.Body.Get("arguments")) {
			if value != nil {
				r.header.Set(param, header.Of(value))
			}
		}
	}
	return r
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }
