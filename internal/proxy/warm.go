package proxy

import (
	"context"
	"errors"
	"os"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
)

// WarmOptions say for whom, and for where, a catalogue is learned.
type WarmOptions struct {
	// Anywhere runs the server in an empty scratch folder, so that its catalogue serves in every project.
	Anywhere bool
	// Client is the id of the client whose opening to use, if one is known.
	Client string
}

// Warm boots a server to learn its catalogue, in each era that it has, and stops it again.
// One that is spare or shared is then left ready with the keeper, unless w is for anywhere.
// The error is worded to follow the server's name.
func (h Host) Warm(ctx context.Context, s server.Spec, w WarmOptions) (server.Status, error) {
	if w.Anywhere {
		scratch, err := os.MkdirTemp("", "preheat-warm-")
		if err != nil {
			return server.Status{Server: s.Name}, err
		}
		defer func() { _ = os.RemoveAll(scratch) }()
		s.Dir = scratch
	}
	probe, fallback := openingsOf(w.Client)
	_ = h.Update(ctx, s, fallback) // the log has the error, and the version in use is still to be warmed
	keeper := h.keeper(s)
	if keeper.Keeps(s) {
		keeper.Clear(ctx, s, "the server is being warmed")
	}
	status, err := session.Warm(ctx, func() upstream.Config {
		fresh := s
		fresh.Start = server.Fresh
		parts := h.parts(fresh)
		parts.Store.Anywhere = w.Anywhere
		return parts
	}, probe, fallback)
	if err == nil && keeper.Keeps(s) && !w.Anywhere {
		if err = keeper.Prepare(ctx, s, fallback, probe); err != nil {
			err = errors.New(s.Secrets().Redact(err.Error()))
		}
	}
	return status, err
}

// learn boots a server once for a client, stores its catalogue beside the others, and stops it again.
func (h Host) learn(ctx context.Context, s server.Spec, client handshake.Request) error {
	probe, _ := openingsOf("")
	_, err := session.Warm(ctx, func() upstream.Config {
		parts := h.parts(s)
		parts.Server.Start = server.Fresh
		return parts
	}, client.In(probe.Era), client.In(mcp.Legacy))
	return err
}

// IsWarm reports whether a session would find the server's tools on disk.
func (h Host) IsWarm(s server.Spec) bool {
	shelf := h.shelf(s)
	probe, fallback := openingsOf("")
	for _, opening := range []handshake.Request{fallback, probe} {
		found, _ := shelf.Find(catalog.Query{Opening: opening, Roots: catalog.AnyRoots, AnyVersion: true})
		if found.Lists[mcp.Tools].Known() || found.Opening != nil && !found.Opening.Get("capabilities", "tools").Present() {
			return true
		}
	}
	return false
}

// openingsOf returns a client's two openings, since a server's tools may follow its version and capabilities.
// For a client that is not known they declare nothing, which gets the tools that all clients get.
func openingsOf(client string) (probe, fallback handshake.Request) {
	legacy, capabilities, info := mcp.LatestLegacy, "{}", mcp.OwnInfo()
	switch client {
	case "claude-code":
		capabilities, info = `{"roots":{"listChanged":true},"elicitation":{}}`, info.Set(jsonrpc.String(client), "name")
	case "codex":
		legacy, capabilities = "2025-06-18", `{"elicitation":{"form":{},"url":{}}}`
		info = info.Set(jsonrpc.String("codex-mcp-client"), "name")
	case "gemini-cli":
		capabilities, info = `{"roots":{"listChanged":true}}`, info.Set(jsonrpc.String("gemini-cli-mcp-client"), "name")
	case "opencode":
		capabilities, info = `{"roots":{}}`, info.Set(jsonrpc.String(client), "name")
	}
	return handshake.NewRequest(mcp.LatestModern, jsonrpc.Value(capabilities), info),
		handshake.NewRequest(legacy, jsonrpc.Value(capabilities), info)
}
