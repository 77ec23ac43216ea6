package session

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A member is one server of a session. It is that upstream's [upstream.Client], so its methods
// run under the upstream's lock.
type member struct {
	session  *Session
	server   *upstream.Upstream
	name     string
	prefix   string // of its names in a gateway
	optional bool
}

func (m *member) Send(message jsonrpc.Message) {
	s := m.session
	switch {
	case !s.attended.Load():
		if message.Kind == jsonrpc.Request {
			go m.standInForClient(message.Clone())
		}
	case s.gateway != nil:
		s.gateway.fromMember(m, message)
	default:
		s.out.Send(message)
	}
}

func (m *member) Flush()     { m.session.out.Flush() }
func (m *member) FlushSoon() { m.session.out.FlushSoon() }

func (m *member) Changed(status server.Status) {
	if m.session.gateway != nil {
		m.session.gateway.statusChanged(m, status)
	}
	if watch := m.session.options.Watch; watch != nil {
		watch(status)
	}
}

// standInForClient answers a server that asks something while there is no client to ask.
func (m *member) standInForClient(request jsonrpc.Message) {
	reply := jsonrpc.NewError(request.ID, jsonrpc.CodeInternal, "No client is connected yet", nil)
	switch request.Method {
	case mcp.Ping:
		reply = jsonrpc.NewResult(request.ID, jsonrpc.EmptyObject)
	case mcp.ListRoots:
		root := jsonrpc.Object(jsonrpc.F("uri", jsonrpc.String(catalog.FileURI(m.server.Server.Dir))))
		reply = jsonrpc.NewResult(request.ID, jsonrpc.Object(jsonrpc.F("roots", jsonrpc.Array(root))))
	}
	m.server.Answer(reply)
	m.server.Flush()
}

// declares reports whether the server is known to have a capability.
func (m *member) declares(capability string) bool {
	return m.server.HandshakeResult().Get("capabilities", capability).Present()
}
