package proxy

import (
	"context"
	"errors"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
)

// PrepareSpare has the keeper boot a spare for the next legacy session, opened as the server's last
// client opened it. The error is worded to follow the server's name.
func (h Host) PrepareSpare(ctx context.Context, s server.Spec) error {
	keeper := h.keeper(s)
	if s.Broken != nil || !keeper.Keeps(s) {
		return nil
	}
	own := handshake.NewRequest(mcp.LatestLegacy, jsonrpc.EmptyObject, mcp.OwnInfo())
	if err := keeper.Prepare(ctx, s, own); err != nil {
		return errors.New(s.Secrets().Redact(err.Error()))
	}
	return nil
}
