package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/preheat-mcp/preheat/internal/secret"
)

// A Client is how preheat is known to an authorization server.
type Client struct {
	ID     string `json:"id"` // an https URL stands for a client ID metadata document
	Secret string `json:"secret,omitempty"`
	Port   int    `json:"port,omitempty"` // of the redirect address, if it is fixed
}

func (c Client) isDocument() bool { return strings.HasPrefix(c.ID, "https://") && c.Secret == "" }

// Options say how a login goes.
type Options struct {
	Client    Client   // without an ID: the one given last time, else preheat registers itself
	Scopes    []string // besides those that the server asks for
	NoKeyring bool

	// Visit sends the user to an address. It must not wait for them.
	Visit func(address string)
	// Pasted yields where the user's browser ended up, when that is on another machine.
	Pasted <-chan string
	// Mistake is told why something pasted is of no use. The login goes on waiting.
	Mistake func(error)
}

// A Receipt tells how a login turned out.
type Receipt struct {
	Issuer string
	Scopes []string
	File   string // that holds the tokens, or "" if the keyring does
}

// Login has the user sign in, and replaces the account's login if that succeeds. challenge is the
// header of the server's 401, or nil if it gave none. Errors are worded to follow the server's name.
func (a Account) Login(ctx context.Context, transport http.RoundTripper, secrets *secret.Set, challenge http.Header, o Options) (Receipt, error) {
	server, err := url.Parse(a.url)
	if err != nil {
		return Receipt{}, err
	}
	asked := ChallengeIn(challenge)
	noted, wasAsked := a.noted()
	if challenge == nil {
		asked = noted // the server lets anyone connect, and refused a later request
	}
	client := newClient(transport)
	at, err := locate(ctx, client, server, asked, challenge != nil || wasAsked)
	if err != nil {
		return Receipt{}, err
	}
	if noted.Error == "insufficient_scope" {
		o.Scopes = slices.Concat(o.Scopes, noted.Scopes)
	}
	if before := a.read(); before.ID != "" && (before.Grant != nil || !o.NoKeyring) {
		if old, err := before.grant(ctx); err == nil {
			if o, err = o.carryOver(old, at.issuer); err != nil {
				return Receipt{}, err
			}
		}
	}
	secrets.Add(o.Client.Secret)
	g, err := authorize(ctx, client, at, o)
	if err != nil {
		return Receipt{}, fmt.Errorf("did not sign you in: %w", err)
	}
	return a.keep(ctx, g, o.NoKeyring)
}

// carryOver keeps the scopes and the named client of an earlier login with the same issuer.
func (o Options) carryOver(old grant, issuer string) (Options, error) {
	if old.Issuer == issuer {
		o.Scopes = slices.Concat(old.Scopes, o.Scopes)
	}
	if o.Client.ID != "" || !old.Given {
		return o, nil
	}
	if old.Issuer != issuer && !old.Client.isDocument() {
		return o, fmt.Errorf("has moved from %s to %s, where its client id does not hold; give --client-id, or use --logout first", old.Issuer, issuer)
	}
	if o.Client.Port != 0 {
		old.Client.Port = o.Client.Port
	}
	o.Client = old.Client
	return o, nil
}

// authorize runs the SDK's authorization code flow.
func authorize(ctx context.Context, client *http.Client, at site, o Options) (grant, error) {
	back, err := listen(o.Client.Port)
	if err != nil {
		return grant{}, err
	}
	defer back.close()
	at.scopes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(at.scopes, o.Scopes))))
	var g grant
	config := &auth.AuthorizationCodeHandlerConfig{
		Client:                client,
		RedirectURL:           back.address,
		AcceptUnadvertisedIss: true, // it must still match
		ScopeFilter:           func([]string) []string { return at.scopes },
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			return back.await(ctx, args.URL, at.issuer, o)
		},
		NewTokenSource: func(_ context.Context, used *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			g = newGrant(at, used, token, o.Client)
			return oauth2.StaticTokenSource(token), nil
		},
	}
	o.Client.introduce(config, at)
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return grant{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, at.resource, nil)
	if err != nil {
		return grant{}, err
	}
	refusal := &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody, Header: http.Header{}}
	refusal.Header.Set("WWW-Authenticate", fmt.Sprintf("Bearer resource_metadata=%q", at.metadata))
	err = handler.Authorize(ctx, request, refusal)
	if err != nil && o.Client.ID == "" && !back.visited {
		err = fmt.Errorf("%w; it may need a registered client (--client-id), or a key in a header instead of a login", err)
	}
	return g, err
}

// introduce sets how the client gets its id.
func (c Client) introduce(config *auth.AuthorizationCodeHandlerConfig, at site) {
	if c.ID != "" && !c.isDocument() {
		config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: c.ID, Issuer: at.issuer}
		if c.Secret != "" {
			config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: c.Secret}
		}
		return
	}
	if c.isDocument() {
		config.ClientIDMetadataDocumentConfig = &auth.ClientIDMetadataDocumentConfig{URL: c.ID}
	}
	config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
		ClientName:              "preheat",
		RedirectURIs:            []string{config.RedirectURL},
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
		TokenEndpointAuthMethod: at.authMethod,
		Scope:                   strings.Join(at.scopes, " "), // some servers grant only what was registered
	}}
}

func newGrant(at site, used *oauth2.Config, token *oauth2.Token, given Client) grant {
	g := grant{
		Issuer: at.issuer, Resource: at.resource, TokenURL: used.Endpoint.TokenURL, AuthStyle: used.Endpoint.AuthStyle,
		Client: Client{used.ClientID, used.ClientSecret, given.Port}, Given: given.ID == used.ClientID, Scopes: used.Scopes,
	}
	if used.ClientSecret == "" {
		g.AuthStyle = oauth2.AuthStyleInParams // guessing would present a refresh token twice
	}
	if granted, _ := token.Extra("scope").(string); granted != "" {
		g.Scopes = strings.Fields(granted)
	}
	g.Scopes = slices.Sorted(slices.Values(g.Scopes)) // the SDK gives them in any order
	g.take(token)
	return g
}

// keep stores a new login in place of the old.
func (a Account) keep(ctx context.Context, g grant, noKeyring bool) (Receipt, error) {
	receipt := Receipt{Issuer: g.Issuer, Scopes: g.Scopes}
	err := a.locked(ctx, func(old record) error {
		r := record{ID: rand.Text()}
		if !noKeyring {
			r.InKeyring = r.ID
		}
		inKeyring, err := a.save(ctx, r, g)
		if err != nil {
			return errors.Join(err, r.forget(ctx))
		}
		if !inKeyring {
			receipt.File = a.path()
		}
		a.dropNote()
		_ = old.forget(ctx) // a keyring that is out of reach must not undo a good login
		return nil
	})
	if err != nil {
		return Receipt{}, fmt.Errorf("signed you in, but the login could not be saved: %w", err)
	}
	return receipt, nil
}
