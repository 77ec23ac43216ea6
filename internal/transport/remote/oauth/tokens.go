package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/preheat-mcp/preheat/internal/secret"
)

// Why there is no token to send.
var (
	// ErrUnusable means that only a new login helps.
	ErrUnusable = errors.New("the saved login cannot be used")
	// ErrChanged means that the user has signed in or out since [Account.Open].
	ErrChanged = errors.New("the login has changed")
)

// A Token is an access token. The zero Token stands for no login.
type Token struct {
	Value   string
	Young   bool // it is known not to have expired
	Renewed bool // this very call got it from the authorization server
}

// Tokens supplies the access tokens of one login. It is safe for concurrent use.
type Tokens struct {
	account   Account
	id        string
	transport http.RoundTripper
	secrets   *secret.Set

	mu        sync.Mutex
	held      *grant
	refreshes int   // of the record that held came from
	refused   error // why held will never be renewed, once the authorization server has said so
}

// Open binds to the login as it is now, even if there is none. Every token is added to secrets.
func (a Account) Open(transport http.RoundTripper, secrets *secret.Set) *Tokens {
	return &Tokens{account: a, id: a.ID(), transport: transport, secrets: secrets}
}

// Get returns the token to send. It renews one that is due, or that the server has just rejected.
// If that cannot be done for want of a refresh token, it returns the old one.
func (t *Tokens) Get(ctx context.Context, rejected string) (Token, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.load(ctx, t.account.read()); err != nil || t.id == "" {
		return Token{}, err
	}
	var renewed bool
	if old := t.held.Access; t.held.Refresh != "" && (old == rejected || t.held.due()) {
		seen := t.refreshes
		err := t.account.locked(ctx, func(r record) error {
			if err := t.load(ctx, r); err != nil || t.refreshes != seen {
				return err // or another process has done it
			}
			err := t.renew(ctx, r)
			renewed = err == nil
			return err
		})
		// A token that is only due may still be good. The server will say.
		if err != nil && (old == rejected || errors.Is(err, ErrChanged)) {
			return Token{}, err
		}
	}
	return Token{t.held.Access, time.Now().Before(t.held.RenewAt), renewed}, nil
}

func (g *grant) due() bool { return !g.RenewAt.IsZero() && !time.Now().Before(g.RenewAt) }

func (t *Tokens) load(ctx context.Context, r record) error {
	if r.ID != t.id {
		return ErrChanged
	}
	if r.ID == "" || t.held != nil && r.Refreshes == t.refreshes {
		return nil
	}
	g, err := r.grant(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fmt.Errorf("%w: %w (--no-keyring keeps it in a file)", ErrUnusable, err)
	}
	t.hold(g, r)
	return nil
}

func (t *Tokens) hold(g grant, r record) {
	t.held, t.refreshes, t.refused = &g, r.Refreshes, nil
	for _, value := range []string{g.Access, g.Refresh, g.Client.Secret} {
		t.secrets.Add(value)
	}
}

// renew spends the refresh token. Nothing cancels it, since the answer holds the only next one.
func (t *Tokens) renew(ctx context.Context, r record) error {
	if t.refused != nil {
		return t.refused
	}
	ctx = context.WithoutCancel(ctx)
	g := *t.held
	// Unlike oauth2.Config, this can name the resource, which MCP wants in every token request.
	request := clientcredentials.Config{
		ClientID: g.Client.ID, ClientSecret: g.Client.Secret, TokenURL: g.TokenURL, AuthStyle: g.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Refresh}, "resource": {g.Resource}},
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, newClient(t.transport)))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if status := refusal.Response.StatusCode; status < 500 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout {
			t.refused = fmt.Errorf("%w: its renewal was refused (HTTP %d %s)", ErrUnusable, status, refusal.ErrorCode)
			return t.refused
		}
		err = fmt.Errorf("HTTP %s", refusal.Response.Status)
	}
	if err != nil {
		return fmt.Errorf("the login could not be renewed: %w", err)
	}
	g.take(token)
	t.hold(g, r) // if the disk fails, this process at least goes on
	r.Refreshes++
	if _, err := t.account.save(ctx, r, g); err != nil {
		return fmt.Errorf("the renewed login could not be saved: %w", err)
	}
	t.refreshes = r.Refreshes
	return nil
}

// Last returns the token last used. It starts no renewal and waits for one that is under way,
// so a process that calls it does not exit in the middle of one.
func (t *Tokens) Last() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held == nil {
		return ""
	}
	return t.held.Access
}
