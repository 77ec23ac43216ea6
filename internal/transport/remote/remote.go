// Package remote reaches a server over HTTP: Streamable HTTP in both eras, or the old HTTP+SSE.
//
// Start with [Dialer], whose links behave like those to a local process. A request is sent again
// only if it provably did not run or changes nothing, and credentials go only to the origin that
// they were given for.
package remote

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

// Dialer returns the way to the server at s.URL. Its errors hold none of secrets, to which it adds
// the tokens that it uses. What it leaves out of the conversation is told to out.
func Dialer(s server.Spec, h state.Dir, secrets *secret.Set, out transport.Output) transport.Dialer {
	return newEndpoint(s, h, secrets, out).dial
}

// Identity is a digest of who we are to the server: its headers, and the login if there is one.
// It changes when the user signs in or out, and not when a token is renewed.
func Identity(s server.Spec, h state.Dir) string {
	var headers []string
	for _, header := range s.Headers {
		headers = append(headers, strings.ToLower(header.Name)+":"+header.Value)
	}
	slices.Sort(headers)
	return server.Digest(append(headers, s.URL, oauth.At(h, s.URL).ID())...)
}

// An endpoint is a server, and what one link to it leaves for the next.
type endpoint struct {
	server    server.Spec
	home      state.Dir
	secrets   *secret.Set
	out       transport.Output
	transport func() *http.Transport
	limit     int // for one message

	mu        sync.Mutex
	notBefore time.Time    // from the Retry-After of a refused handshake
	lost      *sessionLoss // how the last session ended, until the next has done better
}

func newEndpoint(s server.Spec, h state.Dir, secrets *secret.Set, out transport.Output) *endpoint {
	return &endpoint{server: s, home: h, secrets: secrets, out: out, transport: newTransport, limit: jsonrpc.MaxMessage}
}

func (e *endpoint) dial(ctx context.Context, _ handshake.Request) (transport.Link, error) {
	e.mu.Lock()
	wait := min(time.Until(e.notBefore), retryBudget)
	e.mu.Unlock()
	if !sleep(ctx, wait) {
		return nil, ctx.Err()
	}
	c, err := e.connect()
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (e *endpoint) connect() (*conn, error) {
	if !server.IsWebURL(e.server.URL) {
		return nil, fmt.Errorf("%w: its URL is no http:// or https:// address", transport.ErrCannotStart)
	}
	address, _ := url.Parse(e.server.URL)
	headers := http.Header{}
	for _, h := range e.server.Headers {
		value := strings.TrimSpace(h.Value)
		if !mcphttp.IsToken(h.Name) || strings.ContainsFunc(value, isControl) {
			return nil, fmt.Errorf("%w: one of its headers has a character that HTTP does not allow", transport.ErrCannotStart)
		}
		headers.Add(h.Name, value)
	}
	for _, ours := range []string{"Accept", "Accept-Encoding", "Content-Type"} {
		headers.Del(ours)
	}
	return newConn(e, address, headers), nil
}

// sleep waits for d, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		await(ctx.Done(), d)
	}
	return ctx.Err() == nil
}

// await waits for done, but no longer than limit.
func await(done <-chan struct{}, limit time.Duration) {
	select {
	case <-done:
	case <-time.After(limit):
	}
}
