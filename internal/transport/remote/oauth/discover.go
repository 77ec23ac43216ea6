package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// ErrNoLogin means that a server shows no sign of using OAuth.
var ErrNoLogin = errors.New("does not offer a login")

// A site is where the login to a server takes place.
type site struct {
	resource   string // the server, as its tokens name it
	metadata   string // where it says so; empty for a server of 2025-03-26
	issuer     string
	scopes     []string // to ask for
	authMethod string   // to register with
}

// locate looks ahead of the SDK's flow, which then checks the same documents. The SDK does not tell
// the issuer, does not insist on PKCE, and passes over metadata for another resource in silence.
func locate(ctx context.Context, client *http.Client, server *url.URL, asked Challenge, challenged bool) (site, error) {
	if !isPrivate(server) {
		return site{}, errors.New("cannot be signed in to over plain http://, where its token could be read; use https://")
	}
	root := server.Scheme + "://" + server.Host
	s := site{resource: root + server.EscapedPath(), issuer: root, scopes: asked.Scopes, authMethod: "none"}
	wellKnown := root + "/.well-known/oauth-protected-resource"
	for _, address := range slices.Compact([]string{asked.Metadata, wellKnown + strings.TrimSuffix(server.EscapedPath(), "/"), wellKnown}) {
		described, found := describe(ctx, client, address)
		if !found {
			continue
		}
		if !covers(described.Resource, server) {
			return site{}, fmt.Errorf("asks for a token for %q, which is another server", described.Resource)
		}
		s.resource, s.metadata, s.issuer = described.Resource, address, described.AuthorizationServers[0]
		if len(s.scopes) == 0 {
			s.scopes = described.ScopesSupported
		}
		break
	}
	issuer, err := auth.GetAuthServerMetadata(ctx, s.issuer, client)
	switch {
	case err != nil && (challenged || s.metadata != ""):
		return site{}, fmt.Errorf("has an authorization server that cannot be used: %w", err)
	case issuer == nil && !challenged:
		return site{}, ErrNoLogin
	case issuer == nil: // the SDK falls back to the fixed paths of 2025-03-26
		return s, nil
	case !slices.Contains(issuer.CodeChallengeMethodsSupported, "S256"):
		return site{}, fmt.Errorf("has an authorization server, %s, that does not declare PKCE with S256", s.issuer)
	}
	s.issuer = issuer.Issuer
	if slices.Contains(issuer.ScopesSupported, "offline_access") {
		s.scopes = append(s.scopes, "offline_access")
	}
	for _, method := range []string{"none", "client_secret_post", "client_secret_basic"} {
		if slices.Contains(issuer.TokenEndpointAuthMethodsSupported, method) {
			s.authMethod = method
			break
		}
	}
	return s, nil
}

// describe fetches a server's metadata, if it is at this address.
func describe(ctx context.Context, client *http.Client, address string) (m oauthex.ProtectedResourceMetadata, found bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || !isPrivate(request.URL) {
		return m, false
	}
	response, err := client.Do(request)
	if err != nil {
		return m, false
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&m)
	return m, err == nil && response.StatusCode == http.StatusOK && len(m.AuthorizationServers) > 0
}

// covers reports whether a token for resource is one for server: the same origin, and the same path or one above.
func covers(resource string, server *url.URL) bool {
	named, err := url.Parse(resource)
	return err == nil && sameOrigin(named, server) && strings.HasPrefix(server.Path+"/", strings.TrimSuffix(named.Path, "/")+"/")
}

// isPrivate reports whether what goes to u is hidden from the network.
func isPrivate(u *url.URL) bool {
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost")
}

// stayAtOrigin keeps a request, whose body may hold a secret, from following a redirect elsewhere.
func stayAtOrigin(next *http.Request, via []*http.Request) error {
	first := via[0]
	readsMetadata := first.Method == http.MethodGet && next.URL.Scheme == "https"
	if len(via) >= 5 || next.Method != first.Method || !sameOrigin(next.URL, first.URL) && !readsMetadata {
		return errors.New("it was redirected elsewhere")
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

func newClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, Timeout: patience, CheckRedirect: stayAtOrigin}
}
