package oauth

import (
	"cmp"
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

	"github.com/preheat-mcp/preheat/internal/server"
)

// ErrNoLogin means that a server shows no sign of using OAuth.
var ErrNoLogin = errors.New("does not offer a login")

// A provider is where the login to a server takes place.
type provider struct {
	resource   string // the server, as its tokens name it
	metadata   string // where it says so; empty for a server of 2025-03-26
	issuer     string
	scopes     []string // that the server asks for
	offline    bool     // the issuer gives refresh tokens for the scope offline_access
	authMethod string   // to register with

	client *http.Client // for the rest of the login
}

// OffersLogin reports whether a server that asked for no bearer token still has the metadata for a
// login. Faulty metadata counts, since a login will name the fault.
func (t *Tokens) OffersLogin(ctx context.Context) bool {
	_, err := t.account.discover(ctx, newClient(t.transport), Challenge{}, server.OAuth{})
	return !errors.Is(err, ErrNoLogin) && !errors.Is(err, errPlainHTTP)
}

var errPlainHTTP = errors.New("cannot be signed in to over plain http://, where its token could be read; use https://")

// discover looks ahead of the SDK's flow, which then checks the same documents. The SDK does not tell
// the issuer, does not insist on PKCE, and passes over metadata for another resource in silence.
func (a Account) discover(ctx context.Context, client *http.Client, asked Challenge, entry server.OAuth) (provider, error) {
	address, err := url.Parse(a.url)
	if err != nil {
		return provider{}, err
	}
	if !isPrivate(address) {
		return provider{}, errPlainHTTP
	}
	p := discoverResource(ctx, client, address, asked)
	if entry.Resource == "" && !covers(p.resource, address) {
		return provider{}, fmt.Errorf("asks for a token for %q, which is another server", p.resource)
	}
	if err := p.applyEntry(ctx, entry); err != nil {
		return provider{}, err
	}
	issuer, err := auth.GetAuthServerMetadata(ctx, p.issuer, p.client)
	switch {
	case err != nil && (asked.Bearer || p.metadata != ""):
		return provider{}, fmt.Errorf("has an authorization server that cannot be used: %w", err)
	case issuer == nil && !asked.Bearer:
		return provider{}, ErrNoLogin
	case issuer == nil: // the SDK falls back to the fixed paths of 2025-03-26
		return p, nil
	case !slices.Contains(issuer.CodeChallengeMethodsSupported, "S256"):
		return provider{}, fmt.Errorf("has an authorization server, %s, that does not declare PKCE with S256", p.issuer)
	}
	p.issuer = issuer.Issuer
	p.offline = slices.Contains(issuer.ScopesSupported, offlineScope)
	for _, method := range []string{"none", "client_secret_post", "client_secret_basic"} {
		if slices.Contains(issuer.TokenEndpointAuthMethodsSupported, method) {
			p.authMethod = method
			break
		}
	}
	return p, nil
}

// discoverResource reads what the server says of itself. One that says nothing is its own issuer.
func discoverResource(ctx context.Context, client *http.Client, address *url.URL, asked Challenge) provider {
	root := address.Scheme + "://" + address.Host
	p := provider{resource: root + address.EscapedPath(), issuer: root, scopes: asked.Scopes, authMethod: "none", client: client}
	wellKnown := root + "/.well-known/oauth-protected-resource"
	for _, place := range slices.Compact([]string{asked.Metadata, wellKnown + strings.TrimSuffix(address.EscapedPath(), "/"), wellKnown}) {
		described, err := fetchJSON[oauthex.ProtectedResourceMetadata](ctx, client, place)
		if err != nil || len(described.AuthorizationServers) == 0 {
			continue
		}
		p.resource = described.Resource
		p.metadata = place
		p.issuer = described.AuthorizationServers[0]
		if len(p.scopes) == 0 {
			p.scopes = described.ScopesSupported
		}
		break
	}
	return p
}

// applyEntry puts the resource and the authorization server that an entry names in place of those that were found.
func (p *provider) applyEntry(ctx context.Context, entry server.OAuth) error {
	if entry.Resource == "" && entry.MetadataURL == "" {
		return nil
	}
	var metadataURL *url.URL
	if entry.MetadataURL != "" {
		described, err := fetchJSON[oauthex.AuthServerMeta](ctx, p.client, entry.MetadataURL)
		if err != nil {
			return fmt.Errorf("has an entry that names an authorization server whose metadata cannot be read: %w", err)
		}
		p.issuer = described.Issuer
		metadataURL, _ = url.Parse(entry.MetadataURL) // it has just been fetched
	}
	p.resource = cmp.Or(entry.Resource, p.resource)
	p.metadata = entryMetadata
	p.client = newClient(entryTransport{p.client.Transport, *p, metadataURL})
	return nil
}

func fetchJSON[T any](ctx context.Context, client *http.Client, address string) (document T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || !isPrivate(request.URL) {
		return document, errors.New("it is not at an https:// address")
	}
	response, err := client.Do(request)
	if err != nil {
		return document, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return document, fmt.Errorf("HTTP %d", response.StatusCode)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&document)
	return document, err
}

// covers reports whether a token for resource is one for address: the same origin, and the same path or one above.
func covers(resource string, address *url.URL) bool {
	named, err := url.Parse(resource)
	return err == nil && sameOrigin(named, address) && strings.HasPrefix(address.Path+"/", strings.TrimSuffix(named.Path, "/")+"/")
}

// isPrivate reports whether what goes to u is hidden from the network.
func isPrivate(u *url.URL) bool {
	return u.Scheme == "https" || isLoopback(u)
}

// isLoopback reports whether u is plain HTTP on this machine.
func isLoopback(u *url.URL) bool {
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost")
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
	return &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: stayAtOrigin}
}
