package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A Client is how preheat is known to an authorization server.
type Client struct {
	ID     string `json:"id"` // an https URL stands for a client ID metadata document
	Secret string `json:"secret,omitempty"`

	// Redirect is the address that the browser comes back to, and Port takes the place of its port.
	Redirect string `json:"redirect,omitempty"`
	Port     int    `json:"port,omitempty"`
}

func (c Client) isDocument() bool { return strings.HasPrefix(c.ID, "https://") && c.Secret == "" }

// Options say how a login goes.
type Options struct {
	Client    Client   // without an ID: the one given last time, else preheat registers itself
	Scopes    []string // besides those that the server asks for
	NoKeyring bool
	// Entry is what the server's config entry says. Client wins over it.
	Entry server.OAuth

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
	asked := ChallengeIn(challenge)
	saved, wasAsked := a.lastChallenge()
	if challenge == nil {
		asked = saved // the server lets anyone connect, and refused a later request
	}
	asked.Bearer = challenge != nil || wasAsked
	p, err := a.discover(ctx, newClient(transport), asked, o.Entry)
	if err != nil {
		return Receipt{}, err
	}
	wanted := p.scopes
	if saved.Error == "insufficient_scope" {
		wanted = slices.Concat(wanted, saved.Scopes)
	}
	old := a.previousGrant(ctx, o.NoKeyring)
	if old.Issuer == p.issuer {
		wanted = slices.Concat(wanted, old.Scopes)
	}
	p.scopes = o.scopes(wanted, p.offline)
	o.Client, err = o.client().carryOver(old, p.issuer)
	if err != nil {
		return Receipt{}, err
	}
	secrets.Add(o.Client.Secret)
	g, err := authorize(ctx, p, o)
	if err != nil {
		return Receipt{}, fmt.Errorf("did not sign you in: %w", err)
	}
	return a.replace(ctx, g, o.NoKeyring)
}

// previousGrant returns the login that is about to be replaced, or the zero grant if there is none within reach.
func (a Account) previousGrant(ctx context.Context, noKeyring bool) grant {
	r := a.read()
	if r.ID == "" || r.Grant == nil && noKeyring {
		return grant{}
	}
	g, _ := r.grant(ctx)
	return g
}

// offlineScope asks for a refresh token, and gives no access of its own.
const offlineScope = "offline_access"

// scopes returns what to ask for. An entry's scopes are a limit, which only the user can widen.
func (o Options) scopes(wanted []string, offline bool) []string {
	if len(o.Entry.Scopes) > 0 {
		wanted = o.Entry.Scopes
	}
	scopes := slices.Concat(wanted, o.Scopes)
	if offline {
		scopes = append(scopes, offlineScope)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// client fills in from the entry what the user has not given.
func (o Options) client() Client {
	c := o.Client
	if c.ID == "" || c.ID == o.Entry.ClientID {
		c.ID = o.Entry.ClientID
		c.Secret = cmp.Or(c.Secret, o.Entry.ClientSecret)
	}
	c.Redirect = cmp.Or(c.Redirect, o.Entry.RedirectURL)
	return c
}

// carryOver fills in the client that was named for an earlier login, unless c is another.
func (c Client) carryOver(old grant, issuer string) (Client, error) {
	if !old.Given || c.ID != "" && (c.ID != old.Client.ID || old.Issuer != issuer) {
		return c, nil
	}
	if old.Issuer != issuer && !old.Client.isDocument() {
		return c, fmt.Errorf("has moved from %s to %s, where its client id does not hold; give --client-id, or use --logout first", old.Issuer, issuer)
	}
	c.ID = old.Client.ID
	c.Secret = cmp.Or(c.Secret, old.Client.Secret)
	if c.Redirect == "" {
		c.Redirect = old.Client.Redirect
		c.Port = cmp.Or(c.Port, old.Client.Port)
	}
	return c, nil
}

// authorize runs the SDK's authorization code flow.
func authorize(ctx context.Context, p provider, o Options) (grant, error) {
	back, err := listen(o.Client)
	if err != nil {
		return grant{}, err
	}
	defer back.close()
	var g grant
	config := &auth.AuthorizationCodeHandlerConfig{
		Client:                p.client,
		RedirectURL:           back.address,
		AcceptUnadvertisedIss: true, // it must still match
		ScopeFilter:           func([]string) []string { return p.scopes },
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			return back.await(ctx, args.URL, p.issuer, o)
		},
		NewTokenSource: func(_ context.Context, used *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			g = newGrant(p, used, token, o.Client)
			return oauth2.StaticTokenSource(token), nil
		},
	}
	o.Client.configure(config, p)
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return grant{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.resource, nil)
	if err != nil {
		return grant{}, err
	}
	refusal := &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody, Header: http.Header{}}
	refusal.Header.Set("WWW-Authenticate", fmt.Sprintf("Bearer resource_metadata=%q", p.metadata))
	err = handler.Authorize(ctx, request, refusal)
	if err != nil && o.Client.ID == "" && !back.visited {
		err = fmt.Errorf("%w; it may need a registered client (--client-id), or a key in a header instead of a login", err)
	}
	return g, err
}

// configure sets how the client gets its id.
func (c Client) configure(config *auth.AuthorizationCodeHandlerConfig, p provider) {
	if c.ID != "" && !c.isDocument() {
		config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: c.ID, Issuer: p.issuer}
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
		TokenEndpointAuthMethod: p.authMethod,
		Scope:                   strings.Join(p.scopes, " "), // some servers grant only what was registered
	}}
}

func newGrant(p provider, used *oauth2.Config, token *oauth2.Token, given Client) grant {
	g := grant{
		Issuer: p.issuer, Resource: p.resource, TokenURL: used.Endpoint.TokenURL, AuthStyle: used.Endpoint.AuthStyle,
		Client: Client{used.ClientID, used.ClientSecret, given.Redirect, given.Port}, Given: given.ID == used.ClientID, Scopes: used.Scopes,
	}
	if used.ClientSecret == "" {
		g.AuthStyle = oauth2.AuthStyleInParams // guessing would present a refresh token twice
	}
	if granted, _ := token.Extra("scope").(string); granted != "" {
		g.Scopes = strings.Fields(granted)
	}
	g.Scopes = slices.Sorted(slices.Values(g.Scopes)) // the SDK gives them in any order
	g.setToken(token)
	return g
}

// replace stores a new login in place of the old.
func (a Account) replace(ctx context.Context, g grant, noKeyring bool) (Receipt, error) {
	receipt := Receipt{Issuer: g.Issuer, Scopes: g.Scopes}
	err := a.locked(ctx, 2*timeout, func(old record) error {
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
		a.forgetChallenge()
		_ = old.forget(ctx) // a keyring that is out of reach must not undo a good login
		return nil
	})
	if err != nil {
		return Receipt{}, fmt.Errorf("signed you in, but the login could not be saved: %w", err)
	}
	return receipt, nil
}
