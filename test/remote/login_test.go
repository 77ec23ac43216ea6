package remote

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth/oauthtest"
)

func login(t *testing.T, h state.Dir, args ...string) {
	t.Helper()
	output, err := oauthtest.SignIn(testkit.Command(t, h, append([]string{"login"}, args...)...))
	if err != nil {
		t.Fatalf("login: %v\n%s", err, output)
	}
	want(t, output, "Signed in")
}

func TestRunningShimFollowsLoginAndLogout(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	server := oauthtest.New(t, new(counter).legacy())
	c := legacy(shim(t, h, server.URL))
	command := fmt.Sprintf("run `preheat login --home %s %s`", h, server.URL)
	if runtime.GOOS == "windows" {
		command = server.URL
	}
	want(t, string(c.List(mcp.Tools)), "needs a login", command)
	want(t, string(c.Call("count", "{}")), `"state":"needs-login"`)

	login(t, h, server.URL)
	want(t, count(c), "call 1")
	c.Expect(mcp.Tools.Changed())
	wantTools(t, c, "count", "only_ann")

	server.Revoke()
	want(t, count(c), "renewal was refused", command, "The call was not")
	login(t, h, server.URL)
	count(c) // is told that the state is lost
	want(t, count(c), "call 2")

	want(t, testkit.Run(t, h, "login", "--logout", server.URL).Stdout, "Signed out")
	want(t, count(c), command, "The call was not")
	want(t, testkit.Run(t, h, "login", "--logout", server.URL).Stdout, "There is no login")
}

func TestCatalogueBelongsToItsLogin(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	server := oauthtest.New(t, new(counter).legacy())
	// This one starts signed out, and must not file ann's tools under nobody.
	first := legacy(shim(t, h, server.URL))
	first.Tools()
	login(t, h, server.URL)
	server.Expire()
	want(t, count(first), "call 1")
	first.Expect(mcp.Tools.Changed())
	first.Close()

	server.Revoke()
	wantTools(t, legacy(shim(t, h, server.URL)), "count", "only_ann") // from disk, and a refresh has not moved it

	server.Set(func(s *oauthtest.Settings) { s.User = "bob" })
	login(t, h, server.URL)
	server.Revoke()
	wantTools(t, legacy(shim(t, h, server.URL)), "preheat_status")
	testkit.Run(t, h, "login", "--logout", server.URL)
	wantTools(t, legacy(shim(t, h, server.URL)), "preheat_status")
}

func TestManyShimsSpendARefreshTokenOnce(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	server := oauthtest.New(t, new(counter).legacy())
	login(t, h, server.URL)
	shims := make([]*testkit.Client, 5)
	for i := range shims {
		shims[i] = legacy(shim(t, h, server.URL))
		want(t, count(shims[i]), "call")
	}
	tokens := server.Tokens()
	server.Expire()
	ids := make([][]string, len(shims))
	for range 5 {
		for i, c := range shims {
			ids[i] = append(ids[i], c.Post(mcp.CallTool, testkit.CallParams("count", "{}")))
		}
	}
	var said string
	for i, c := range shims {
		for _, id := range ids[i] {
			if result := c.Reply(id).Body; !strings.HasPrefix(testkit.Text(result), "call ") {
				t.Errorf("a call got %s", result)
			}
		}
		c.Close()
		said += c.Stderr()
	}
	if n := len(server.Requests("refresh_token")); n != 1 {
		t.Errorf("%d refreshes, want 1", n)
	}
	for _, token := range append(tokens, server.Tokens()...) {
		if strings.Contains(said+stored(t, h), token) {
			t.Error("a token is in a log or a catalogue")
		}
	}
}

func TestLostSessionAnsweredWith401KeepsTheToken(t *testing.T) {
	t.Parallel()
	var last, forgotten atomic.Value
	handler := new(counter).legacy()
	h := testkit.Home(t)
	server := oauthtest.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session := r.Header.Get("Mcp-Session-Id")
		last.Store(session)
		if session == forgotten.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	login(t, h, server.URL)
	c := legacy(shim(t, h, server.URL))
	c.Tools()
	forgotten.Store(last.Load())
	want(t, count(c), "call 1")
	if last.Load() == forgotten.Load() || len(server.Requests("refresh_token")) > 0 {
		t.Error("the session is the old one, or the token was given up")
	}
}

func TestTokenThatEndsEarlyCostsNoSession(t *testing.T) {
	t.Parallel()
	var last, withdrawn atomic.Value
	handler := new(counter).legacy()
	h := testkit.Home(t)
	server := oauthtest.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("Authorization")
		last.Store(token)
		if token == withdrawn.Load() {
			w.WriteHeader(http.StatusUnauthorized) // with no word on why
			return
		}
		handler.ServeHTTP(w, r)
	}))
	login(t, h, server.URL)
	c := legacy(shim(t, h, server.URL))
	want(t, count(c), "call 1")
	withdrawn.Store(last.Load())
	want(t, count(c), "call 2")
}

func TestLoginByName(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	server := oauthtest.New(t, new(counter).modern())
	file := config(t, fmt.Sprintf(`"tickets":{"type":"http","url":%q},"local":{"command":"x"},`+
		`"keyed":{"type":"http","url":%[1]q,"headers":{"Authorization":"Bearer x"}},"open":{"type":"http","url":%q}`,
		server.URL, newSite(t, onlyAt("/mcp", new(counter).legacy())).URL))
	gate := []string{"wait", "-c", file, "--need", "tickets", "--json"}
	want(t, testkit.Run(t, h, gate...).Stdout, "needs-login")
	login(t, h, "-c", file, "tickets")
	if out := testkit.Run(t, h, gate...); out.Status != 0 {
		t.Errorf("after the login: %+v", out)
	}
	for name, c := range map[string]struct {
		status int
		says   string
	}{
		"nobody":    {2, "no server is named"},
		"local":     {2, "is a local server"},
		"ftp://a/b": {2, "https://"},
		"keyed":     {1, "credentials of its own"},
		"open":      {1, "does not offer a login"},
	} {
		out := testkit.Run(t, h, "login", "--no-browser", "--no-keyring", "-c", file, name)
		want(t, out.Stderr, c.says)
		if out.Status != c.status || out.Stdout != "" {
			t.Errorf("login %s: %+v", name, out)
		}
	}
}

func onlyAt(path string, handler http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(path, handler)
	return mux
}

func TestOnlyLoginOpensABrowser(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the stand-in browser is a shell script")
	}
	h := testkit.Home(t)
	server := oauthtest.New(t, new(counter).legacy())
	browser := testkit.WriteProgram(t, filepath.Join(t.TempDir(), "browser"), "#!/bin/sh\necho \"$1\" >>\"$0.log\"\n")
	t.Setenv("BROWSER", browser)
	c := legacy(shim(t, h, server.URL))
	want(t, count(c), "needs a login")
	c.Close()

	signIn := testkit.Start(t, testkit.Command(t, h, "login", "--no-keyring", server.URL))
	var opened []byte
	testkit.Eventually(t, "the browser opens", func() bool {
		opened, _ = os.ReadFile(browser + ".log")
		return strings.HasSuffix(string(opened), "\n")
	})
	if address := strings.TrimSpace(string(opened)); strings.Contains(address, "\n") {
		t.Errorf("the browser was opened more than once: %s", opened)
	}
	signIn.Kill()
}

func TestLoginFollowsTheEntrysOAuthBlock(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	server := oauthtest.New(t, new(counter).legacy())
	file := config(t, fmt.Sprintf(`"tickets":{"type":"http","url":%q,"oauth":{"clientId":"ours","scopes":"list"}}`, server.URL))
	for i, target := range []string{"tickets", server.URL} {
		output, err := oauthtest.SignIn(testkit.Command(t, h, "login", "-c", file, "--client", "claude-code", target))
		testkit.Equal(t, "the error", err, nil)
		want(t, output, "scope=list&", "(list)")
		asked := server.Requests("authorization_code")[i]
		testkit.Equal(t, "the client", asked.Get("client_id"), "ours")
		want(t, asked.Get("redirect_uri"), "http://localhost:")
		testkit.Run(t, h, "login", "--logout", server.URL)
	}
}

func TestLoginWithALocalhostRedirect(t *testing.T) {
	t.Parallel()
	server := oauthtest.New(t, new(counter).legacy())
	login(t, testkit.Home(t), "--redirect-url", "http://localhost/oauth/done", server.URL)
	want(t, server.Requests("authorization_code")[0].Get("redirect_uri"), "http://localhost:", "/oauth/done")
}
