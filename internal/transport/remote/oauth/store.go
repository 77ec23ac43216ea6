// Package oauth signs a user in to a remote server, and keeps the tokens for every preheat process.
//
// Start with [At]. [Account.Login] is for a person; a connection uses [Account.Open], which never
// asks anyone. Every change is made under a lock after reading the store again, so a rotating
// refresh token is spent once and a newer token is never overwritten.
package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/zalando/go-keyring"
	"golang.org/x/oauth2"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	folder         = "logins"
	formatVersion  = 1
	keyringService = "preheat"
	// timeout bounds each wait for the keyring or the authorization server.
	timeout = 30 * time.Second
	// lockWait bounds a connection's wait for another's renewal, which usually takes well under a second.
	lockWait = 10 * time.Second
)

// An Account is the place for the login to one URL.
type Account struct {
	home state.Dir
	url  string
	key  string
}

// At returns the account for a server's URL. It does no I/O.
func At(h state.Dir, url string) Account {
	url, _, _ = strings.Cut(url, "#")
	return Account{h, url, server.Digest(url)}
}

// A record is an account's file.
type record struct {
	Version   int    `json:"version"`
	ID        string `json:"id"`                  // new with each login
	Refreshes int    `json:"refreshes,omitempty"` // tells other processes to read the keyring again
	InKeyring string `json:"keyring,omitempty"`   // the entry that holds the grant
	Grant     *grant `json:"grant,omitempty"`     // where there is no keyring
}

// A grant is the secret part of a login, with all that it takes to renew it.
type grant struct {
	Issuer    string           `json:"issuer"`
	Resource  string           `json:"resource"`
	TokenURL  string           `json:"token_url"`
	AuthStyle oauth2.AuthStyle `json:"auth_style"`
	Client    Client           `json:"client"`
	Given     bool             `json:"given,omitempty"` // the user named the client, so the next login uses it too
	Scopes    []string         `json:"scopes,omitempty"`

	Access  string    `json:"access_token"`
	Refresh string    `json:"refresh_token,omitempty"`
	RenewAt time.Time `json:"renew_at,omitzero"`
}

// setToken stores a token. It is renewed a little early, so that it does not expire on the way.
func (g *grant) setToken(token *oauth2.Token) {
	g.Access = token.AccessToken
	g.Refresh = token.RefreshToken
	g.RenewAt = time.Time{}
	if !token.Expiry.IsZero() {
		g.RenewAt = token.Expiry.Add(-min(time.Until(token.Expiry)/10, time.Minute))
	}
}

// ID tells one login from another, and is empty if there is none. A refresh keeps it.
// It reads one small file, and never the keyring.
func (a Account) ID() string { return a.read().ID }

func (a Account) path() string { return a.home.Path(folder, a.key+".json") }

// read returns the record. A damaged one is no login, which the next login mends.
func (a Account) read() (r record) {
	data, err := os.ReadFile(a.path())
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil || r.Version != formatVersion {
		return record{}
	}
	return r
}

func (a Account) write(r record) error {
	r.Version = formatVersion
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// Windows refuses to replace a file while another process reads it, and this may be the only copy.
	for tries := 1; ; tries++ {
		err = state.Replace(a.path(), data, 0o600, (*os.File).Sync)
		if err == nil || tries == 5 {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// locked runs change on the current record, while no other process can change it.
func (a Account) locked(ctx context.Context, wait time.Duration, change func(record) error) error {
	dir, err := a.home.Make(folder)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	unlock, err := state.Lock(ctx, filepath.Join(dir, a.key+".lock"))
	if err != nil {
		return err
	}
	defer unlock()
	return change(a.read())
}

// grant returns what r holds or points to.
func (r record) grant(ctx context.Context) (grant, error) {
	if r.Grant != nil {
		return *r.Grant, nil
	}
	var g grant
	data, err := askKeyring(ctx, func() (string, error) { return keyring.Get(keyringService, r.InKeyring) })
	if err == nil {
		err = json.Unmarshal([]byte(data), &g)
	}
	return g, err
}

// save writes r with g, which goes to the keyring if r names an entry and the keyring takes it.
func (a Account) save(ctx context.Context, r record, g grant) (inKeyring bool, err error) {
	r.Grant = &g
	if r.InKeyring != "" {
		data, _ := json.Marshal(g)
		set := func() (string, error) { return "", keyring.Set(keyringService, r.InKeyring, string(data)) }
		_, err := askKeyring(ctx, set)
		if err == nil {
			r.Grant = nil
		} else if r.Refreshes == 0 {
			r.InKeyring = "" // there is no entry to remove later
		}
	}
	return r.Grant == nil, a.write(r)
}

// forget removes the keyring's entry for r, if it has one.
func (r record) forget(ctx context.Context) error {
	if r.InKeyring == "" {
		return nil
	}
	_, err := askKeyring(ctx, func() (string, error) { return "", keyring.Delete(keyringService, r.InKeyring) })
	if err != nil && !errors.Is(err, keyring.ErrNotFound) {
		return fmt.Errorf("remove %q of service %q from the keyring: %w", r.InKeyring, keyringService, err)
	}
	return nil
}

// askKeyring bounds a call that may wait for someone to unlock the keyring.
func askKeyring(ctx context.Context, call func() (string, error)) (string, error) {
	type answer struct {
		value string
		err   error
	}
	done := make(chan answer, 1)
	go func() {
		value, err := call()
		done <- answer{value, err}
	}()
	select {
	case a := <-done:
		return a.value, a.err
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(timeout):
		return "", errors.New("the keyring does not answer")
	}
}

// Logout forgets the login, and reports whether there was one. Running shims stop using it at once.
func (a Account) Logout(ctx context.Context) (was bool, err error) {
	err = a.locked(ctx, 2*timeout, func(r record) error {
		was = r.ID != ""
		a.forgetChallenge()
		if err := os.Remove(a.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return r.forget(ctx)
	})
	return was, err
}

// ForgetAll logs out of every server in a state folder, which removes their entries in the keyring too.
func ForgetAll(ctx context.Context, home state.Dir) error {
	files, err := os.ReadDir(home.Path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, file := range files {
		key, extension, _ := strings.Cut(file.Name(), ".")
		if extension == "json" {
			_, err := Account{home: home, key: key}.Logout(ctx)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
