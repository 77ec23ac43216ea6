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
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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

// A client makes the HTTP requests of one link, with its credentials, session, cookies and connections.
type client struct {
	*endpoint
	address *url.URL
	pool    *pool
	cookies jar
	headers atomic.Pointer[http.Header] // the user's
	tokens  *oauth.Tokens               // nil if the entry has its own Authorization

	tools     mcphttp.Tools
	lastHeard atomic.Int64 // when the server last sent anything, in Unix nanoseconds

	sessionMu sync.Mutex
	state     sessionState
}

func newClient(e *endpoint, address *url.URL, headers http.Header) *client {
	c := &client{endpoint: e, address: address, pool: newPool(e.transport)}
	c.headers.Store(&headers)
	if address.User == nil && headers.Get("Authorization") == "" {
		c.tokens = oauth.At(e.home, e.server.URL).Open(c.pool, e.secrets)
		c.tokens.Helper = e.renewalHelper
	}
	return c
}

// do makes a request with the user's credentials, and renews those that the server rejects.
// Any status but 2xx is a [*statusError].
func (c *client) do(ctx context.Context, r request) (*http.Response, error) {
	sent := c.headers.Load()
	response, err := c.doWithLogin(ctx, r)
	if c.server.HeadersCommand == "" || !isUnauthorized(err) {
		return response, err
	}
	if c.headers.Load() == sent {
		fresh, commandErr := c.userHeaders(ctx)
		if commandErr != nil {
			return nil, loginError{fmt.Errorf("it %w", commandErr)}
		}
		c.headers.Store(&fresh)
	}
	return c.doWithLogin(ctx, r)
}

func (c *client) doWithLogin(ctx context.Context, r request) (*http.Response, error) {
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
		rejected = token.Value
		refused = err
	}
	return nil, refused
}

// isUnauthorized reports whether err is a 401 from the origin that was sent the credentials.
func isUnauthorized(err error) bool {
	refused, ok := errors.AsType[*statusError](err)
	return ok && refused.status == http.StatusUnauthorized && !refused.elsewhere
}

// blamesToken reports whether another token might mend err.
func (c *client) blamesToken(ctx context.Context, r request, err error, token oauth.Token) bool {
	refused, _ := errors.AsType[*statusError](err)
	switch {
	case !isUnauthorized(err) || token.Value == "" || token.Renewed:
		return false
	case !r.inSession || !token.Young || oauth.ChallengeIn(refused.header).Error == "invalid_token":
		return true
	}
	// The token has not expired and no reason is given, so it may be the session that has.
	return r.method == http.MethodPost && c.refusesNewSession(ctx, token.Value)
}

// refusesNewSession reports whether the server refuses a token for a new session too. It asks over a
// link of its own, so that this one's session is still there for a renewed token.
func (c *client) refusesNewSession(ctx context.Context, token string) bool {
	headers := c.headers.Load().Clone()
	headers.Set("Authorization", "Bearer "+token)
	other := newConn(c.endpoint, c.address, headers)
	defer other.Close()
	challenge, _ := other.challenge(ctx)
	return challenge != nil
}

// A loginError is a failure to get credentials. It kept a request from being sent, or from being sent again after a 401.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }

func (c *client) roundTrip(ctx context.Context, r request, token string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "preheat/"+version.String())
	headers := *c.headers.Load()
	maps.Copy(req.Header, headers.Clone())
	maps.Copy(req.Header, r.header)
	if host := headers.Get("Host"); host != "" {
		req.Host = host
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	} else if user := c.address.User; user != nil && headers.Get("Authorization") == "" {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	sender := http.Client{Transport: c.pool, Jar: &c.cookies, CheckRedirect: c.redirect}
	response, err := sender.Do(req)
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
	refused.advice = c.advice(response)
	refused.said = c.explanation(response, body)
	refused.elsewhere = !c.trusts(response.Request.URL)
	refused.credentialed = req.Header.Get("Authorization") != "" || len(headers) > 0
	return nil, refused
}

// redirect follows what keeps the method and does not give up TLS. Another origin is sent
// no credentials, and no session id but its own.
func (c *client) redirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	last := via[len(via)-1]
	if len(via) >= maxRedirects || next.Method != first.Method || last.URL.Scheme == "https" && next.URL.Scheme != "https" {
		return http.ErrUseLastResponse
	}
	headers := *c.headers.Load()
	next.Header = first.Header.Clone()
	// The first request's cookies came from the jar, which will add those of the next origin.
	next.Header["Cookie"] = slices.Clone(headers["Cookie"])
	if origin(next.URL) != c.session().issuer && !c.trusts(next.URL) {
		next.Header.Del(mcphttp.Session)
	}
	if !c.trusts(next.URL) {
		next.Host = ""
		next.Header.Del("Authorization")
		for name := range headers {
			next.Header.Del(name)
		}
	}
	return nil
}

// trusts reports whether u is the configured origin, or the same host moved to TLS.
func (c *client) trusts(u *url.URL) bool {
	here := origin(c.address)
	there := origin(u)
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

// unreachable words the failure of a request that never had a connection.
func (c *client) unreachable(err error) error {
	return fmt.Errorf("cannot be reached at %s: %w", origin(c.address), err)
}
