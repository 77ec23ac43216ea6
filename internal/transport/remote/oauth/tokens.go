package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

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
	// Helper renews the tokens. If it is nil, this process does. Set it before the first Get.
	Helper Helper

	account   Account
	id        string
	transport http.RoundTripper
	secrets   *secret.Set

	mu        sync.Mutex
	grant     *grant
	refreshes int   // of the record that grant came from
	unsaved   bool  // grant is newer than that record
	refused   error // why grant will never be renewed, once the authorization server has said so
}

// Open binds to the login as it is now, even if there is none. Every token is added to secrets.
func (a Account) Open(transport http.RoundTripper, secrets *secret.Set) *Tokens {
	return &Tokens{account: a, id: a.ID(), transport: transport, secrets: secrets}
}

// SignedIn reports whether there was a login to bind to.
func (t *Tokens) SignedIn() bool { return t.id != "" }

// Get returns the token to send. It renews one that is due, or that the server has just rejected.
// If that cannot be done for want of a refresh token, it returns the old one.
func (t *Tokens) Get(ctx context.Context, rejected string) (Token, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.load(ctx); err != nil || t.id == "" {
		return Token{}, err
	}
	t.saveLate(ctx)
	var renewed bool
	var err error
	switch {
	case t.grant.Refresh == "":
	case t.grant.Access == rejected:
		renewed, err = t.renew(ctx, lockWait)
	case t.grant.due():
		// The token may still be good, so nobody is waited for, and the server is left to say.
		renewed, err = t.renew(ctx, 0)
		if !errors.Is(err, ErrChanged) {
			err = nil
		}
	}
	if err != nil {
		return Token{}, err
	}
	return Token{t.grant.Access, time.Now().Before(t.grant.RenewAt), renewed}, nil
}

func (g *grant) due() bool { return !g.RenewAt.IsZero() && !time.Now().Before(g.RenewAt) }

// load takes in what other processes have stored.
func (t *Tokens) load(ctx context.Context) error {
	r := t.account.read()
	if r.ID != t.id {
		return ErrChanged
	}
	if r.ID == "" || t.grant != nil && r.Refreshes == t.refreshes {
		return nil
	}
	g, err := r.grant(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("%w: %w (--no-keyring keeps it in a file)", ErrUnusable, err)
	}
	t.use(&g)
	t.refreshes = r.Refreshes
	return nil
}

func (t *Tokens) use(g *grant) {
	t.grant = g
	t.unsaved = false
	t.refused = nil
	for _, value := range []string{g.Access, g.Refresh, g.Client.Secret} {
		t.secrets.Add(value)
	}
}

// renew gets the next tokens, and reports whether it was this call that got them from the authorization server.
func (t *Tokens) renew(ctx context.Context, wait time.Duration) (renewed bool, err error) {
	if t.refused != nil {
		return false, t.refused
	}
	result := t.run(ctx, renewal{LockWait: wait})
	switch {
	case result.Grant != nil:
		return true, nil
	case result.Refused:
		t.refused = fmt.Errorf("%w: %s", ErrUnusable, result.Error)
		return false, t.refused
	case result.Error != "":
		return false, fmt.Errorf("the login could not be renewed: %s", result.Error)
	}
	return false, t.load(ctx) // another process was first
}

// saveLate saves tokens that the disk would not take when they were new.
func (t *Tokens) saveLate(ctx context.Context) {
	if t.unsaved {
		t.run(ctx, renewal{SaveOnly: true})
	}
}

// run completes r with this login, carries it out, and takes the tokens that it brings.
func (t *Tokens) run(ctx context.Context, r renewal) outcome {
	r.Home = t.account.home
	r.Key = t.account.key
	r.ID = t.id
	r.Refreshes = t.refreshes
	r.Grant = *t.grant
	result := r.runWith(ctx, t.Helper, t.transport)
	if result.Grant != nil {
		t.use(result.Grant)
		t.unsaved = !result.Saved
	}
	if result.Saved {
		t.refreshes++
	}
	return result
}

// Close returns the token last used. It starts no renewal, waits for one that is under way, and
// saves what is unsaved, so that a process which exits after it loses no login.
func (t *Tokens) Close() (last string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.grant == nil {
		return ""
	}
	t.saveLate(context.Background())
	return t.grant.Access
}
