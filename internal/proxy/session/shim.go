package session

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
)

// Shim returns a session in which the client sees one server, unchanged.
func Shim(config upstream.Config, out jsonrpc.Sink) *Session {
	s := newSession(Options{}, out)
	only := &member{}
	s.add(only, config, upstream.Role{BootDelay: bootDelay(1)})
	s.frontend = shim{server: only.server, out: s.out}
	return s
}

// A shim is the frontend that adds nothing to its one upstream.
type shim struct {
	server *upstream.Upstream
	out    *outlet
}

func (s shim) fromClient(m jsonrpc.Message)            { s.server.Send(m) }
func (s shim) fromServer(_ *member, m jsonrpc.Message) { s.out.Send(m) }
func (s shim) start(own handshake.Request)             { s.server.Open(own) }
func (s shim) holdsRequests() bool                     { return s.server.Waiting() }
func (s shim) throttle()                               { s.server.Throttle() }
func (s shim) fatal() <-chan error                     { return s.server.Fatal() }
func (shim) statusChanged(*member, server.Status)      {}
func (shim) close()                                    {}
