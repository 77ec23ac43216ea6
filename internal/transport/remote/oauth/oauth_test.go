package oauth

import (
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zalando/go-keyring"

	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth/oauthtest"
)

// A user has one server, and a keyring in memory.
type user struct {
	*testing.T
	Account
	server *oauthtest.Server
}

func newUser(t *testing.T) user {
	keyring.MockInit()
	server := oauthtest.New(t, http.NotFoundHandler())
	return user{t, At(state.Dir(t.TempDir()), server.URL), server}
}

// try signs in with a browser on this machine, unless o has another way.
func (u user) try(o Options) (Receipt, error) {
	if o.Visit == nil {
		o.Visit = func(address string) { u.get(address) }
	}
	return u.Login(u.Context(), http.DefaultTransport, nil, u.get(u.server.URL), o)
}

func (u user) get(address string) http.Header {
	response, err := http.Get(address)
	if err != nil {
		u.Fatal(err)
	}
	defer response.Body.Close()
	return response.Header
}

func (u user) signIn(o Options) Receipt {
	u.Helper()
	receipt, err := u.try(o)
	if err != nil {
		u.Fatal(err)
	}
	return receipt
}

func (u user) open() *Tokens { return u.Open(http.DefaultTransport, nil) }

func (u user) token(tokens *Tokens, rejected string) string {
	u.Helper()
	token, err := tokens.Get(u.Context(), rejected)
	if err != nil || !slices.Contains(u.server.Tokens(), token.Value) {
		u.Errorf("got token %q and error %v, want a good token", token.Value, err)
	}
	return token.Value
}

func (u user) fileHoldsTokens() bool {
	data, _ := os.ReadFile(u.path())
	return slices.ContainsFunc(u.server.Tokens(), func(token string) bool { return strings.Contains(string(data), token) })
}

func TestTokensGoToTheKeyringUntilLogout(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{})
	first := u.read().InKeyring
	receipt := u.signIn(Options{})
	secrets := secret.Of(secret.Sources{})
	tokens := u.Open(http.DefaultTransport, secrets)
	renewed := u.token(tokens, u.token(tokens, ""))
	if receipt.File != "" || u.fileHoldsTokens() || u.token(u.open(), "") != renewed || !secrets.Holds([]byte(renewed)) {
		t.Error("the tokens are in the file, or not in the keyring, or not known as secrets")
	}
	second := u.read().InKeyring
	if was, err := u.Logout(t.Context()); !was || err != nil || u.ID() != "" {
		t.Errorf("Logout = %v, %v, and the id is %q", was, err, u.ID())
	}
	for _, entry := range []string{first, second} {
		if _, err := keyring.Get(keyringService, entry); !errors.Is(err, keyring.ErrNotFound) {
			t.Errorf("the keyring still has %s: %v", entry, err)
		}
	}
	if _, err := tokens.Get(t.Context(), ""); !errors.Is(err, ErrChanged) {
		t.Errorf("a running connection got %v after the logout", err)
	}
}

func TestWithoutAKeyringTokensGoToAPrivateFile(t *testing.T) {
	u := newUser(t)
	keyring.MockInitWithError(errors.New("no keyring"))
	info, err := os.Stat(u.signIn(Options{}).File)
	if err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 || !u.fileHoldsTokens() {
		t.Fatalf("the file is %v, %v", info, err)
	}
	u.token(u.open(), "")
	if _, err := u.Logout(t.Context()); err != nil || u.fileHoldsTokens() {
		t.Errorf("Logout: %v, or the tokens are still there", err)
	}
}

func TestKeyringThatFailsLaterLosesNoRotatedToken(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{})
	tokens := u.open()
	old := u.token(tokens, "")
	keyring.MockInitWithError(errors.New("locked"))
	if _, err := u.open().Get(t.Context(), ""); !errors.Is(err, ErrUnusable) {
		t.Errorf("a new connection got %v", err)
	}
	if renewed := u.token(tokens, old); u.token(u.open(), "") != renewed {
		t.Error("the renewed token was not kept")
	}
}

func TestManySpendARefreshTokenOnce(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{NoKeyring: true})
	id := u.ID()
	old := u.token(u.open(), "")
	var all sync.WaitGroup
	for range 5 {
		tokens := u.open()
		u.token(tokens, "")
		for range 5 {
			all.Go(func() {
				if u.token(tokens, old) == old {
					t.Error("the rejected token came back")
				}
			})
		}
	}
	all.Wait()
	if n := len(u.server.Requests("refresh_token")); n != 1 || u.ID() != id {
		t.Errorf("%d refreshes, and the id went from %s to %s", n, id, u.ID())
	}
}

func TestDueTokenIsRenewedBeforeUse(t *testing.T) {
	u := newUser(t)
	u.server.Set(func(s *oauthtest.Settings) { s.ExpiresIn = -1 })
	u.signIn(Options{})
	u.server.Set(func(s *oauthtest.Settings) {
		s.ExpiresIn = 3600
		s.Down = true
	})
	tokens := u.open()
	old := u.token(tokens, "") // the outage costs nothing while the server takes the old one
	if _, err := tokens.Get(t.Context(), old); err == nil || errors.Is(err, ErrUnusable) {
		t.Errorf("an outage gave %v, which should not ask for a login", err)
	}
	u.server.Set(func(s *oauthtest.Settings) { s.Down = false })
	renewed := u.token(tokens, "")
	if renewed == old || u.token(tokens, "") != renewed {
		t.Error("the token was not renewed exactly once")
	}
	u.server.Revoke()
	if _, err := tokens.Get(t.Context(), renewed); !errors.Is(err, ErrUnusable) {
		t.Errorf("a revoked login gave %v", err)
	}
}

func TestRefusedRenewalIsNotAskedForWithEveryRequest(t *testing.T) {
	u := newUser(t)
	u.server.Set(func(s *oauthtest.Settings) { s.ExpiresIn = -1 })
	u.signIn(Options{})
	u.server.Revoke()
	tokens := u.open()
	due, _ := tokens.Get(t.Context(), "")
	_, err := tokens.Get(t.Context(), due.Value)
	if n := len(u.server.Requests("refresh_token")); n != 1 || !errors.Is(err, ErrUnusable) {
		t.Errorf("%d refreshes, and then %v", n, err)
	}
}

func TestPastedAddressEndsTheLogin(t *testing.T) {
	u := newUser(t)
	pasted := make(chan string, 4)
	mistakes := 0
	u.signIn(Options{Pasted: pasted, Mistake: func(error) { mistakes++ }, Visit: func(address string) {
		back, err := oauthtest.Browse(address)
		if err != nil {
			t.Fatal(err)
		}
		stale := strings.Replace(back, "state=", "state=x", 1)
		u.get(stale)
		for _, line := range []string{"%zz", address, stale, " '" + back + "'\r"} {
			pasted <- line
		}
	}})
	u.token(u.open(), "")
	if mistakes != 3 {
		t.Errorf("%d mistakes were pointed out, want 3", mistakes)
	}
}

func TestNextLoginKeepsClientAndScopes(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{Client: Client{ID: "mine", Secret: "very-secret"}, Scopes: []string{"extra"}})
	u.open().Challenged(http.Header{"Www-Authenticate": {`Bearer error="insufficient_scope", scope="write"`}})
	if got := u.signIn(Options{}).Scopes; !slices.Equal(got, []string{"extra", "read", "write"}) {
		t.Errorf("the scopes are %v", got)
	}
	if last := u.server.Requests("authorization_code")[1]; last.Get("client_id") != "mine" || last.Get("client_secret") != "very-secret" {
		t.Errorf("the second login sent %v", last)
	}
	old, _ := u.read().grant(t.Context())
	if _, err := (Client{}).carryOver(old, "http://127.0.0.1:1"); err == nil {
		t.Error("the client's secret would go to another issuer")
	}
}

func TestFailedLoginKeepsTheOldOne(t *testing.T) {
	for want, change := range map[string]func(*oauthtest.Settings){
		"PKCE":           func(s *oauthtest.Settings) { s.NoPKCE = true },
		"another server": func(s *oauthtest.Settings) { s.Resource += "2" },
		"access_denied":  func(s *oauthtest.Settings) { s.Deny = true },
	} {
		u := newUser(t)
		u.signIn(Options{})
		tokens := u.open()
		u.server.Set(change)
		if _, err := u.try(Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
		u.token(tokens, "")
	}
}

func TestResourceMayBeNamedByAPathAbove(t *testing.T) {
	u := newUser(t)
	u.server.Set(func(s *oauthtest.Settings) { s.Resource = strings.TrimSuffix(s.Resource, "mcp") })
	u.signIn(Options{})
	tokens := u.open()
	u.token(tokens, u.token(tokens, ""))
}

func TestDamagedFileIsNoLogin(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{})
	if err := os.WriteFile(u.path(), []byte(`{"version":1,"id":"x`), 0o600); err != nil {
		t.Fatal(err)
	}
	if token, err := u.open().Get(t.Context(), ""); token.Value != "" || err != nil {
		t.Errorf("got %v, %v", token, err)
	}
	u.signIn(Options{})
	u.token(u.open(), "")
}

func TestTokensStayOffThePlainNetwork(t *testing.T) {
	for address, want := range map[string]bool{"https://a/": true, "http://localhost:1/": true, "http://[::1]/": true, "http://a/": false, "file:///a": false} {
		if u, _ := url.Parse(address); isPrivate(u) != want {
			t.Errorf("isPrivate(%s) is not %v", address, want)
		}
	}
	post := func(address string) *http.Request {
		r, _ := http.NewRequest(http.MethodPost, address, nil)
		return r
	}
	via := []*http.Request{post("https://127.0.0.1:1/token")}
	if stayAtOrigin(post("https://127.0.0.1:1/v2"), via) != nil || stayAtOrigin(post("https://127.0.0.1:2/token"), via) == nil {
		t.Error("a token request follows a redirect elsewhere, or none at home")
	}
}

func TestRefreshThatIsRefusedOverTheResourceGoesWithout(t *testing.T) {
	u := newUser(t)
	u.server.Set(func(s *oauthtest.Settings) { s.RefreshWithoutResource = true })
	u.signIn(Options{})
	tokens := u.open()
	old := u.token(tokens, "")
	if u.token(tokens, old) == old {
		t.Error("the token was not renewed")
	}
}

// block puts a folder where a file is to be written, which fails the write as a full disk would.
func (u user) block(path string) (unblock func()) {
	if err := os.MkdirAll(filepath.Join(path, "full"), 0o700); err != nil {
		u.Error(err)
	}
	return func() { _ = os.RemoveAll(path) }
}

func TestNoRefreshTokenIsSpentWithoutRoomForTheNext(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{NoKeyring: true})
	tokens := u.open()
	old := u.token(tokens, "")
	unblock := u.block(u.home.Path(folder, u.key+".room"))
	_, err := tokens.Get(t.Context(), old)
	if err == nil || errors.Is(err, ErrUnusable) || len(u.server.Requests("refresh_token")) > 0 {
		t.Errorf("got %v after %d refreshes", err, len(u.server.Requests("refresh_token")))
	}
	unblock()
	u.token(u.open(), old)
}

func TestTokensThatCouldNotBeSavedAreSavedLater(t *testing.T) {
	for name, later := range map[string]func(*Tokens){
		"by the next request": func(tokens *Tokens) { _, _ = tokens.Get(t.Context(), "") },
		"at the end":          func(tokens *Tokens) { tokens.Close() },
	} {
		u := newUser(t)
		u.signIn(Options{NoKeyring: true})
		tokens := u.open()
		old := u.token(tokens, "")
		before := u.read()
		u.server.Set(func(s *oauthtest.Settings) {
			s.OnRefresh = func() {
				_ = os.Remove(u.path())
				u.block(u.path())
			}
		})
		renewed := u.token(tokens, old)
		if err := errors.Join(os.RemoveAll(u.path()), u.write(before)); err != nil {
			t.Fatal(err)
		}
		later(tokens)
		if u.token(u.open(), "") != renewed {
			t.Errorf("the renewed token was not saved %s", name)
		}
	}
}

func TestATokenThatIsOnlyDueWaitsForNoLock(t *testing.T) {
	u := newUser(t)
	u.server.Set(func(s *oauthtest.Settings) { s.ExpiresIn = -1 })
	u.signIn(Options{NoKeyring: true})
	unlock, err := state.TryLock(u.home.Path(folder, u.key+".lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		tokens := u.open()
		due := u.token(tokens, "")
		if time.Since(start) != 0 {
			t.Errorf("a token that may be good took %v", time.Since(start))
		}
		_, err := tokens.Get(t.Context(), due)
		if err == nil || time.Since(start) != lockWait {
			t.Errorf("a rejected one gave %v after %v", err, time.Since(start))
		}
	})
}

func TestAHelperThatGivesNoAnswerIsDoneWithout(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{})
	tokens := u.open()
	tokens.Helper = func([]byte) []byte { return []byte("sh: preheat: not found") }
	old := u.token(tokens, "")
	if u.token(tokens, old) == old {
		t.Error("the token was not renewed")
	}
}

func TestAnEntrysScopesAreALimit(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{Scopes: []string{"admin"}})
	u.open().Challenged(http.Header{"Www-Authenticate": {`Bearer error="insufficient_scope", scope="write"`}})
	entry := server.OAuth{Scopes: []string{"list"}}
	if got := u.signIn(Options{Entry: entry}).Scopes; !slices.Equal(got, []string{"list"}) {
		t.Errorf("the scopes are %v", got)
	}
	if got := u.signIn(Options{Entry: entry, Scopes: []string{"more"}}).Scopes; !slices.Equal(got, []string{"list", "more"}) {
		t.Errorf("with one of the user's, the scopes are %v", got)
	}
}

func TestAnEntryNamesTheClientAndALocalhostRedirect(t *testing.T) {
	u := newUser(t)
	u.signIn(Options{Entry: server.OAuth{ClientID: "theirs", ClientSecret: "very-secret", RedirectURL: "http://localhost/done"}})
	u.signIn(Options{}) // which remembers them
	asked := u.server.Requests("authorization_code")[1]
	redirect, _ := url.Parse(asked.Get("redirect_uri"))
	if asked.Get("client_id") != "theirs" || asked.Get("client_secret") != "very-secret" || redirect.Hostname() != "localhost" || redirect.Path != "/done" {
		t.Errorf("the login sent %v", asked)
	}
	u.signIn(Options{Client: Client{ID: "mine"}, Entry: server.OAuth{ClientID: "theirs", ClientSecret: "very-secret"}})
	if asked := u.server.Requests("authorization_code")[2]; asked.Get("client_id") != "mine" || asked.Has("client_secret") {
		t.Errorf("with a client of the user's, the login sent %v", asked)
	}
}

func TestAnEntryNamesTheAuthorizationServerAndTheResource(t *testing.T) {
	u := newUser(t)
	other := oauthtest.New(t, http.NotFoundHandler())
	other.Set(func(s *oauthtest.Settings) { s.Resource = "api://tickets" })
	issuer := strings.TrimSuffix(other.URL, "/mcp")
	receipt := u.signIn(Options{Entry: server.OAuth{MetadataURL: issuer + "/metadata", Resource: "api://tickets"}})
	token, err := u.open().Get(t.Context(), "")
	if receipt.Issuer != issuer || err != nil || !slices.Contains(other.Tokens(), token.Value) {
		t.Errorf("the token is from %s: %v", receipt.Issuer, err)
	}
}

func TestForgetAllEmptiesTheKeyring(t *testing.T) {
	u := newUser(t)
	if err := ForgetAll(t.Context(), u.home); err != nil {
		t.Errorf("with no login: %v", err)
	}
	u.signIn(Options{})
	entry := u.read().InKeyring
	err := ForgetAll(t.Context(), u.home)
	_, keyringErr := keyring.Get(keyringService, entry)
	if err != nil || u.ID() != "" || !errors.Is(keyringErr, keyring.ErrNotFound) {
		t.Errorf("ForgetAll = %v, the id is %q, and the keyring says %v", err, u.ID(), keyringErr)
	}
}

func TestALoginOfFormat1Opens(t *testing.T) {
	const stored = `{"version":1,"id":"ABC","refreshes":2,"grant":{"issuer":"https://id.example","resource":"https://example.com/mcp",` +
		`"token_url":"https://id.example/token","auth_style":1,"client":{"id":"mine","port":8123},"given":true,"access_token":"a","refresh_token":"r"}}`
	account := At(state.Dir(t.TempDir()), "https://example.com/mcp")
	if err := account.home.Write(folder, account.key+".json", []byte(stored)); err != nil {
		t.Fatal(err)
	}
	token, err := account.Open(nil, nil).Get(t.Context(), "")
	client, _ := Client{}.carryOver(account.previousGrant(t.Context(), false), "https://id.example")
	if token.Value != "a" || err != nil || client != (Client{ID: "mine", Port: 8123}) {
		t.Errorf("got %v, %v, and the client %v", token, err, client)
	}
}
