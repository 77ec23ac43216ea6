package oauth

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// entryMetadata is the address under which the SDK is shown what a config entry says. Nothing is sent there.
const entryMetadata = "https://preheat.invalid/entry"

// An entryTransport makes the SDK's discovery find what a config entry has fixed, for which the SDK has no option.
type entryTransport struct {
	next        http.RoundTripper
	provider    provider
	metadataURL *url.URL // of the authorization server, if the entry names it
}

func (t entryTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	switch {
	case r.URL.String() == entryMetadata:
		body, err := json.Marshal(oauthex.ProtectedResourceMetadata{Resource: t.provider.resource, AuthorizationServers: []string{t.provider.issuer}})
		if err != nil {
			return nil, err
		}
		header := http.Header{"Content-Type": {"application/json"}}
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(body)), Request: r}, nil
	case t.metadataURL != nil && r.Method == http.MethodGet && r.Response == nil && strings.Contains(r.URL.Path, "/.well-known/"):
		r = r.Clone(r.Context())
		r.URL = t.metadataURL
		r.Host = ""
	}
	return t.next.RoundTrip(r)
}
