package remote

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/sse"
	"github.com/preheat-mcp/preheat/internal/wire"
)

const (
	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
	headerMethod  = "Mcp-Method"
	headerName    = "Mcp-Name"
	headerParam   = "Mcp-Param-"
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
		r.header.Set(headerSession, s.session)
	}
	if s.version != "" {
		r.header.Set(headerVersion, headerValue(s.version))
	}
	return r
}

// postRequest makes the POST that carries x.
func (c *conn) postRequest(x *exchange) request {
	r := c.sessionRequest(http.MethodPost)
	if x.modern {
		r.header, r.inSession = http.Header{headerVersion: {headerValue(x.version)}}, false
	}
	r.body = x.Bytes()
	r.header.Set("Content-Type", "application/json")
	r.header.Set("Accept", "application/json, "+sse.MediaType)
	if x.IsReply() || r.header.Get(headerVersion) < protocol.LatestModern {
		return r
	}
	r.header.Set(headerMethod, headerValue(x.Method))
	if name := nameOf(x.Message); name.IsString() {
		r.header.Set(headerName, headerValue(name.Text()))
		if x.Method == protocol.CallTool {
			c.tools.mirror(name.Text(), x.Body, r.header)
		}
	}
	return r
}

// nameOf returns what a request is about, for those that must say so in a header.
func nameOf(m wire.Message) wire.Value {
	switch {
	case m.Method == protocol.CallTool || m.Method == protocol.GetPrompt:
		return m.Body.Get("name")
	case m.Method == protocol.ReadResource:
		return m.Body.Get("uri")
	case strings.HasPrefix(m.Method, "tasks/"):
		return m.Body.Get("taskId")
	}
	return nil
}

// headerValue encodes what would not come through a header unchanged.
func headerValue(s string) string {
	const prefix, suffix = "=?base64?", "?="
	unsafe := func(r rune) bool { return r < ' ' || r > '~' }
	if strings.ContainsFunc(s, unsafe) || strings.TrimSpace(s) != s || strings.HasPrefix(s, prefix) && strings.HasSuffix(s, suffix) {
		return prefix + base64.StdEncoding.EncodeToString([]byte(s)) + suffix
	}
	return s
}

// isToken reports whether s can be a header's name.
func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return !isAlphanumeric(r) && !strings.ContainsRune("!#$%&'*+-.^_`|~", r)
	})
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }
