package proxy

import (
	"context"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// LearnFrom is the [keeper.LearnFunc]. It stays for the catalogue that a client has left without,
// and goes on with the handshake as that client would have.
func (h Host) LearnFrom(ctx context.Context, s server.Spec, sent []handshake.Request, dial func(*journal.Journal) transport.Dialer) error {
	h.Checking = true
	config := h.assemble(s)
	if dial != nil {
		config.Dial = dial(config.Journal)
	}
	var probe, fallback handshake.Request
	for _, request := range sent {
		if request.Era == mcp.Modern {
			probe = request
		} else {
			fallback = request
		}
	}
	if fallback.Era == 0 {
		fallback = h.fallbackOf(probe)
	}
	_, _, err := session.Learn(ctx, config, probe, fallback)
	return err
}

// fallbackOf returns the initialize that a client sends when its probe is refused.
func (h Host) fallbackOf(probe handshake.Request) handshake.Request {
	client := h.Clients.Named(probe.Client())
	if client.Version == "" {
		return probe.In(mcp.Legacy)
	}
	return handshake.NewRequest(client.Version, jsonrpc.Value(client.Capabilities), probe.ClientInfo())
}
