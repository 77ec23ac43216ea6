package config

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/server"
)

// addRemote gives spec the address, the headers and the sign-in of a remote entry.
func addRemote(spec *server.Spec, e Entry, x *expander) {
	if x.dialect.has(ownEnvInRequests) {
		x.dialect = braced | bare | keepsUnset
		x.env = spec.Env
	}
	spec.URL = x.expand(e.URL)
	spec.SSE = e.Transport == SSE
	spec.Headers = headersOf(e, x)
	spec.OAuth = oauthOf(e, x)
	// Clients run this command only once the user trusts the project that names it.
	if helper := e.keys.First("headersHelper", "http_headers_helper").Text(); helper != "" && e.Trusted() {
		spec.HeadersCommand = helper
		for name, value := range x.given {
			spec.HeadersCommand = strings.ReplaceAll(spec.HeadersCommand, "${"+name+"}", value)
		}
	}
}

// CachedByClient reports whether the entry's client keeps its catalogue by itself, and whether it could
// but has not been told either way.
func (e Entry) CachedByClient() (on, unset bool) {
	if e.Client.RemoteCache == "" || e.Transport != HTTP && e.Transport != SSE {
		return false, false
	}
	value, set := newExpander(e).lookup(e.Client.RemoteCache)
	return value == "1" || strings.EqualFold(value, "true"), !set
}

func headersOf(e Entry, x *expander) []server.Header {
	var headers []server.Header
	written := cmp.Or(e.launch().First("headers", "http_headers"), e.keys.Get("requestOptions", "headers"))
	for _, header := range written.Members() {
		headers = append(headers, server.Header{Name: header.Name, Value: x.expand(header.Text())})
	}
	// Codex names variables in keys of their own.
	for _, header := range e.keys.Get("env_http_headers").Members() {
		value := x.variable(header.Text(), "")
		if value != "" {
			headers = append(headers, server.Header{Name: header.Name, Value: value})
		}
	}
	if name := e.keys.Get("bearer_token_env_var").Text(); name != "" {
		token := x.variable(name, "")
		if token != "" {
			headers = append(headers, server.Header{Name: "Authorization", Value: "Bearer " + token})
		}
	}
	return headers
}

// oauthOf reads how to sign in to the entry's server, in any client's spelling.
func oauthOf(e Entry, x *expander) server.OAuth {
	block := e.keys.First("oauth", "auth")
	// setting looks in the block, then in the entry, and then at the top of the file, where Codex has some.
	setting := func(keys ...string) *document.Node {
		topLevel := e.File.merged(true, func(layer *File) *document.Node { return layer.root().First(keys...) })
		return cmp.Or(block.First(keys...), e.keys.First(keys...), topLevel)
	}
	value := func(keys ...string) string { return x.expand(setting(keys...).Text()) }
	scopes := setting("scopes", "scope", "oauthScopes")
	oauth := server.OAuth{
		ClientID:     value("clientId", "client_id", "CLIENT_ID", "oauthClientId"),
		ClientSecret: value("clientSecret", "client_secret", "CLIENT_SECRET"),
		Scopes:       x.expandAll(slices.Concat(scopes.Texts(), strings.Fields(scopes.Text()))),
		RedirectURL:  value("redirectUri", "callback_url", "mcp_oauth_callback_url"),
		MetadataURL:  value("authServerMetadataUrl"),
		Resource:     value("oauth_resource"),
	}
	// A client that was registered beforehand is tied to the address that its agent client uses.
	port := value("callbackPort", "callback_port", "mcp_oauth_callback_port")
	if oauth.RedirectURL == "" && (oauth.ClientID != "" || port != "") {
		oauth.RedirectURL = withPort(e.Client.redirect, port)
	}
	return oauth
}

// withPort returns a redirect address with another port, or as it is if port is empty.
func withPort(redirect, port string) string {
	address, err := url.Parse(cmp.Or(redirect, "http://localhost/callback"))
	if err != nil || port == "" {
		return redirect
	}
	address.Host = net.JoinHostPort(address.Hostname(), port)
	return address.String()
}
