package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
	"github.com/preheat-mcp/preheat/internal/version"
)

const maxRedirects = 10

// A request is one HTTP request, short of credentials.
type request struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	// inSession is whether the server needs to remember us in order to serve it.
	inSession bool
}

// do makes a request with the user's credentials, renewing a token that the server rejects.
// Any status but 2xx is a [*statusError].
func (c *conn) do(ctx context.Context, r request) (*http.Response, error) {
	if c.tokens == nil {
		return c.roundTrip(ctx, r, "")
	}
	var rejected string
	var refused error
	// The second token may be another process's, and as stale as the first.
	for range 3 {
		token, err := c.tokens.Get(ctx, rejected)
		if err != nil {
			return nil, loginError{err}
		}
		if refused != nil && token.Value == rejected {
			break
		}
		response, err := c.roundTrip(ctx, r, token.Value)
		if !c.blamesToken(ctx, r, err, token) {
			return response, err
		}
		rejected, refused = token.Value, err
	}
	return nil, refused
}

// blamesToken reports whether another token might mend err.
func (c *conn) blamesToken(ctx context.Context, r request, err error, token oauth.Token) bool {
	refused, ok := errors.AsType[*statusError](err)
	switch {
	case !ok || refused.status != http.StatusUnauthorized || refused.elsewhere || token.Value == "" || token.Renewed:
		return false
	case !r.inSession || !token.Young || oauth.ChallengeIn(refused.header).Error == "invalid_token":
		return true
	}
	// A token in its prime, refused for no stated reason: it may be the session that has expired.
	return r.method == http.MethodPost && c.refusesAnyway(ctx, token.Value)
}

// refusesAnyway reports whether the server refuses a token for a new session too. It asks over a
// link of its own, so that this one's session is still there for a renewed token.
func (c *conn) refusesAnyway(ctx context.Context, token string) bool {
	headers := c.headers.Clone()
	headers.Set("Authorization", "Bearer "+token)
	aside := newConn(c.endpoint, c.address, headers)
	defer aside.Close()
	challenge, _ := aside.challenge(ctx)
	return challenge != nil
}

// A loginError kept a request from being sent, or from being sent again after a 401.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }

func (c *conn) roundTrip(ctx context.Context, r request, token string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "preheat/"+version.String())
	maps.Copy(req.Header, c.headers)
	maps.Copy(req.Header, r.header)
	if host := c.headers.Get("Host"); host != "" {
		req.Host = host
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	} else if user := c.address.User; user != nil && c.headers.Get("Authorization") == "" {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	client := http.Client{Transport: c.pool, CheckRedirect: c.redirect}
	response, err := client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // without the URL, which may hold a secret
	}
	if err != nil {
		return nil, err
	}
	c.lastHeard.Store(time.Now().UnixNano())
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	defer time.AfterFunc(grace, func() { _ = response.Body.Close() }).Stop() // the status has said enough
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	refused := &statusError{status: response.StatusCode, header: response.Header, body: body, inSession: r.inSession}
	refused.detail = c.detail(response, body)
	refused.elsewhere = !c.trusts(response.Request.URL)
	refused.credentialed = req.Header.Get("Authorization") != "" || len(c.headers) > 0
	return nil, refused
}

// redirect follows what keeps the method and does not give up TLS. Another origin is sent
// no credentials, and no session id but its own.
func (c *conn) redirect(next *http.Request, via []*http.Request) error {
	first, last := via[0], via[len(via)-1]
	if len(via) >= maxRedirects || next.Method != first.Method || last.URL.Scheme == "https" && next.URL.Scheme != "https" {
		return http.ErrUseLastResponse
	}
	next.Header = first.Header.Clone()
	if origin(next.URL) != c.snapshot().issuer && !c.trusts(next.URL) {
		next.Header.Del(mcphttp.Session)
	}
	if !c.trusts(next.URL) {
		next.Host = ""
		next.Header.Del("Authorization")
		for name := range c.headers {
			next.Header.Del(name)
		}
	}
	return nil
}

// trusts reports whether u is the configured origin, or the same host moved to TLS.
func (c *conn) trusts(u *url.URL) bool {
	here, there := origin(c.address), origin(u)
	return here == there || c.address.Port() == "" && there == "https"+strings.TrimPrefix(here, "http")
}

// origin spells out scheme, host and port, leaving out a default port.
func origin(u *url.URL) string {
	defaultPort := ":80"
	if u.Scheme == "https" {
		defaultPort = ":443"
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

func mediaType(header http.Header) string {
	media, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return media
}

// A redactedError has its secrets masked, and still tells errors.Is what it wraps.
type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string        { return e.text }
func (e redactedError) Is(target error) bool { return errors.Is(e.cause, target) }

func (c *conn) redacted(err error) error { return redactedError{c.secrets.Redact(err.Error()), err} }

// unreachable words the failure of a request that never had a connection.
func (c *conn) unreachable(err error) error {
	return fmt.Errorf("cannot be reached at %s: %w", origin(c.address), err)
}
