package session

import (
	"context"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
)

// Warm has a server's catalogue learned for a client that probes with one opening and falls back
// to the other. That takes one boot, and a second for a server that has both eras.
func Warm(ctx context.Context, newServer func() upstream.Config, probe, fallback handshake.Request) (server.Status, error) {
	var modern bool
	status, err := learn(ctx, newServer(), func(server *upstream.Upstream) {
		answer := server.Ask(probe.Message(nil))
		server.Flush()
		select {
		case reply := <-answer:
			if modern = reply.Kind == jsonrpc.Result; modern {
				return
			}
		case <-time.After(handshake.DiscoverTimeout):
		case <-ctx.Done():
			return
		}
		server.Ask(fallback.Message(nil))
		server.Send(jsonrpc.NewNotification(mcp.Initialized, nil))
		server.Flush()
		if server.AwaitCatalogue(ctx) == nil {
			select {
			case reply := <-answer: // the server was only slow
				if reply.Kind == jsonrpc.Result {
					fallback, modern = probe, true
				}
			default:
			}
		}
	})
	if err != nil || !modern {
		return status, err
	}
	return learn(ctx, newServer(), func(server *upstream.Upstream) {
		server.Open(fallback)
	})
}

func learn(ctx context.Context, parts upstream.Config, open func(*upstream.Upstream)) (server.Status, error) {
	parts.Checking, parts.Server.Required = true, false
	s := Shim(parts, jsonrpc.SinkFunc(func(jsonrpc.Message) {}))
	defer s.Close()
	server := s.members[0].server
	open(server)
	err := server.AwaitCatalogue(ctx)
	return server.Status(), err
}
