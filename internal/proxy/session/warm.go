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

// Warm has a server's catalogue learned for a client that sends probe, and fallback if that is refused.
// That takes one boot, and a second for a server that has both eras.
func Warm(ctx context.Context, newServer func() upstream.Config, probe, fallback handshake.Request) (server.Status, error) {
	first := learn(ctx, newServer(), probe, fallback)
	if first.err != nil || !first.modern {
		return first.status, first.err
	}
	otherEra := fallback
	if first.fellBack { // The server was only slow to answer the probe.
		otherEra = probe
	}
	second := learn(ctx, newServer(), handshake.Request{}, otherEra)
	return second.status, second.err
}

// Learn boots a server once for its catalogue, and reports whether it accepted the probe.
// With a zero probe it sends only the fallback.
func Learn(ctx context.Context, config upstream.Config, probe, fallback handshake.Request) (status server.Status, modern bool, err error) {
	outcome := learn(ctx, config, probe, fallback)
	return outcome.status, outcome.modern, outcome.err
}

// learned is what came of one boot.
type learned struct {
	status   server.Status
	modern   bool
	fellBack bool
	err      error
}

func learn(ctx context.Context, config upstream.Config, probe, fallback handshake.Request) learned {
	config.Checking = true
	config.Server.Required = false
	s := Shim(config, jsonrpc.SinkFunc(func(jsonrpc.Message) {}))
	defer s.Close()
	client := warmingClient{server: s.members[0].server, fallback: fallback}
	err := client.converse(ctx, probe)
	return learned{client.server.Status(), client.negotiation.Modern(), client.fellBack, err}
}

// A warmingClient plays a client towards an upstream. A [handshake.Negotiation] tells it when to fall back.
type warmingClient struct {
	server   *upstream.Upstream
	fallback handshake.Request

	negotiation handshake.Negotiation
	probeReply  <-chan jsonrpc.Message
	timeout     <-chan time.Time
	fellBack    bool
}

// converse returns when the server's catalogue is stored, or it is clear that there will be none.
func (c *warmingClient) converse(ctx context.Context, probe handshake.Request) error {
	if probe.Era == 0 {
		c.server.Open(c.fallback)
		return c.server.AwaitCatalogue(ctx)
	}
	c.negotiation.StaysModern = true
	c.negotiation.Open(probe, false)
	c.carryOut(c.negotiation.Started())

	done := make(chan error, 1)
	go func() { done <- c.server.AwaitCatalogue(ctx) }()
	for {
		select {
		case reply := <-c.probeReply:
			c.carryOut(c.negotiation.Answered(handshake.Probe, reply))
		case <-c.timeout:
			c.carryOut(c.negotiation.TimedOut())
		case err := <-done:
			if len(c.probeReply) > 0 {
				c.negotiation.Answered(handshake.Probe, <-c.probeReply)
			}
			return err
		}
	}
}

// carryOut sends what the negotiation asks for. All else that it may ask is the upstream's own work.
func (c *warmingClient) carryOut(actions []handshake.Action) {
	for _, action := range actions {
		switch {
		case action.Kind == handshake.StartTimer:
			c.timeout = time.After(handshake.DiscoverTimeout)
		case action.Kind == handshake.Send && action.Step == handshake.Probe:
			c.probeReply = c.server.Ask(action.Request.Message(nil))
		case action.Kind == handshake.Send && c.server.Status().State != server.Failed:
			c.fallBack()
		}
	}
	c.server.Flush()
}

func (c *warmingClient) fallBack() {
	if !c.fellBack {
		c.fellBack = true
		c.server.Ask(c.fallback.Message(nil))
		c.server.Send(jsonrpc.NewNotification(mcp.Initialized, nil))
	}
}
