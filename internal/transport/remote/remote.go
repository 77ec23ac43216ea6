// Package remote reaches a server over HTTP: Streamable HTTP in both eras, or the old HTTP+SSE.
//
// Start with [Host.Dialer], whose links behave like those to a local process. A request is sent again
// only if it provably did not run or changes nothing, and credentials go only to the origin that
// they were given for.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

// A Host is the surroundings of a link.
type Host struct {
	Home state.Dir
	// Executable is the preheat binary, which renews logins. Without it this process does.
	Executable string
}

// Dialer returns the way to the server at s.URL. Its errors hold none of secrets, to which it adds
// the tokens that it uses. What it leaves out of the conversation is told to out.
func (h Host) Dialer(s server.Spec, secrets *secret.Set, out transport.Output) transport.Dialer {
	e := newEndpoint(s, h.Home, secrets, out)
	e.renewalHelper = renewalHelper(h.Executable)
	return e.dial
}

// Identity is a digest of who we are to the server: its headers, and the login if there is one.
// It changes when the user signs in or out, and not when a token is renewed.
func Identity(s server.Spec, h state.Dir) string {
	var headers []string
	for _, header := range s.Headers {
		headers = append(headers, strings.ToLower(header.Name)+":"+header.Value)
	}
	slices.Sort(headers)
	if s.HeadersCommand != "" {
		// What the command prints is not known before it runs, and may depend on where it does.
		headers = append(headers, s.HeadersCommand, s.Dir)
	}
	return server.Digest(append(headers, s.URL, oauth.At(h, s.URL).ID())...)
}

// An endpoint is a server, and what one link to it leaves for the next.
type endpoint struct {
	server        server.Spec
	home          state.Dir
	secrets       *secret.Set
	out           transport.Output
	transport     func() *http.Transport
	renewalHelper oauth.Helper
	limit         int // for one message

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
	c, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (e *endpoint) connect(ctx context.Context) (*conn, error) {
	if !server.IsWebURL(e.server.URL) {
		return nil, fmt.Errorf("%w: its URL is no http:// or https:// address", transport.ErrCannotStart)
	}
	address, _ := url.Parse(e.server.URL)
	headers, err := e.userHeaders(ctx)
	if err != nil {
		return nil, err
	}
	return newConn(e, address, headers), nil
}

// warn logs something about the server that is not for the model.
func (e *endpoint) warn(what string) { e.log("preheat: " + e.server.Name + " " + what) }

func (e *endpoint) log(line string) {
	if e.out != nil {
		e.out.Stderr([]byte(e.secrets.Redact(line)))
	}
}

// A redactedError has its secrets masked, and still tells errors.Is what it wraps.
type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string        { return e.text }
func (e redactedError) Is(target error) bool { return errors.Is(e.cause, target) }

// redacted returns err in words that the model may read.
func (e *endpoint) redacted(err error) error {
	return redactedError{e.secrets.Redact(err.Error()), err}
}

// withOutput returns err for a person: with what the server's response said, if that was left out.
func (e *endpoint) withOutput(err error) error {
	said := withheld(err)
	if said == "" {
		return e.redacted(err)
	}
	return redactedError{e.secrets.Redact(err.Error()) + server.OutputMark + said, err}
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
