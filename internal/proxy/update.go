package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/state/overrides"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// program returns what a local server's command runs in a new session.
func (h Host) program(s server.Spec) *launcher.Program {
	if h.onTrial != nil {
		return h.onTrial
	}
	return launcher.Find(s, h.Home.For(s))
}

// Update asks the registry for the package of a server that runs through npx, if npx would.
// A newer version is installed and tried as the given client, and then serves new sessions.
// What it finds goes to the server's log. After an error the server still runs as it did.
func (h Host) Update(ctx context.Context, s server.Spec, client handshake.Request) error {
	return h.update(ctx, s, client, false)
}

// UpdateIfDue is [Host.Update] for the background: it runs at low priority, and asks once an hour at most.
func (h Host) UpdateIfDue(ctx context.Context, s server.Spec, client handshake.Request) error {
	return h.update(ctx, s, client, true)
}

func (h Host) update(ctx context.Context, s server.Spec, client handshake.Request, background bool) error {
	if h.onTrial != nil {
		return nil
	}
	s, _ = overrides.Apply(s, h.Home)
	learn := func(ctx context.Context, program *launcher.Program) error {
		trial := Host{Home: h.Home, Clients: h.Clients, onTrial: program}
		return trial.learn(ctx, s, client)
	}
	home := h.Home.For(s)
	identity, err := launcher.Update{Server: s, Home: home, Background: background, Learn: learn}.Run(ctx)
	if identity == "" && err == nil {
		return nil
	}
	secrets := s.Secrets()
	record := journal.Open(home, s, secrets, nil)
	defer record.Close()
	if identity != "" {
		record.Eventf("%s is installed, and serves new sessions", identity)
	}
	if err != nil {
		err = errors.New(secrets.Redact(err.Error()))
		record.Eventf("%v", err)
	}
	return err
}

// withUpdates returns a dialer that also starts an update when one is due. It has `preheat restart`
// look for one at once, and any restart take the version that a new session would.
func (h Host) withUpdates(s server.Spec, program *launcher.Program, record *journal.Journal, dial transport.Dialer) transport.Dialer {
	if h.onTrial != nil || h.Checking || launcher.Read(s.Command).Name == "" {
		return dial
	}
	var lastClient atomic.Pointer[handshake.Request]
	lastClient.Store(new(handshake.NewRequest(mcp.LatestLegacy, jsonrpc.EmptyObject, mcp.OwnInfo())))
	record.OnRestart(func(ctx context.Context, reason string) error {
		if reason == journal.RestartAsked {
			_ = h.Update(ctx, s, *lastClient.Load()) // the log has the error, and the version in use is restarted
		}
		program.Renew()
		return nil
	})
	return func(ctx context.Context, client handshake.Request) (transport.Link, error) {
		lastClient.Store(&client)
		link, err := dial(ctx, client)
		if err == nil && program.UpdateDue() {
			go h.startUpdate(record.Context(), s, client)
		}
		return link, err
	}
}

// startUpdate hands the update to a process of its own, which a short session does not interrupt.
// A program that embeds preheat has no binary to start, and does the work itself until ctx ends.
func (h Host) startUpdate(ctx context.Context, s server.Spec, client handshake.Request) {
	request, err := json.Marshal(client)
	if h.Executable == "" || err != nil {
		_ = h.UpdateIfDue(ctx, s, client) // the log has the error
		return
	}
	argv := []string{h.Executable, "update", "--home", string(h.Home.For(s)), "--name", s.Name, "--handshake", string(request)}
	argv = slices.Concat(argv, server.Options{StartTimeout: s.StartTimeout}.Args(), []string{"--"}, s.Command)
	_ = proc.StartDetached(argv, s.Env, s.Dir, nil, nil) // the next start tries again
}
