package remote

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

// Login has the user sign in to a server. Its errors are redacted, and worded to follow the server's name.
func Login(ctx context.Context, s server.Spec, h state.Dir, o oauth.Options) (oauth.Receipt, error) {
	c, err := newEndpoint(s, h, s.Secrets(), nil).connect(ctx)
	if err != nil {
		return oauth.Receipt{}, err
	}
	defer c.Close()
	if c.tokens == nil {
		return oauth.Receipt{}, errors.New("has credentials of its own in its Authorization header or URL, so a login would not be used")
	}
	c.tokens = nil // a request without a token is told where to sign in
	o.Entry = s.OAuth
	challenge, err := c.challenge(ctx)
	if err != nil {
		return oauth.Receipt{}, c.withOutput(err)
	}
	receipt, err := oauth.At(h, s.URL).Login(ctx, c.pool, c.secrets, challenge, o)
	if err != nil {
		return oauth.Receipt{}, c.withOutput(err)
	}
	return receipt, nil
}

// challenge returns the header of the 401 with which the server meets a handshake, or nil if it does not.
func (c *conn) challenge(ctx context.Context) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	first := handshake.NewRequest(mcp.LatestLegacy, jsonrpc.EmptyObject, mcp.OwnInfo())
	x := newExchange(ctx, first.Message(jsonrpc.Int(1)))
	defer x.cancel()
	response, err := c.submit(x)
	if suggestsOtherProtocol(err, x) {
		response, err = c.get(ctx, "") // the old transport opens with this
	}
	refused, isStatus := errors.AsType[*statusError](err)
	switch {
	case err == nil:
		c.joinSession(response) // for Close to end
		return nil, response.Body.Close()
	case isStatus && (refused.elsewhere || refused.status/100 != 4 || refused.busy()):
		return nil, err
	case isStatus && refused.status == http.StatusUnauthorized:
		return refused.header, nil
	case isStatus || errors.Is(err, errNoStream):
		return nil, nil
	}
	return nil, c.unreachable(err)
}
