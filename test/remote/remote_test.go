// Package remote tests `run --url`, remote config entries and `login` on the real binary,
// against the Go SDK's HTTP servers on loopback.
package remote

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A counter is a server's tools: count, which has an effect, and one named after the caller.
type counter struct{ calls atomic.Int64 }

func (c *counter) server(r *http.Request) *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "counter", Version: "1"}, nil)
	schema := jsonrpc.Value(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)
	for _, name := range []string{"count", "only_" + r.Header.Get("X-User")} {
		s.AddTool(&sdk.Tool{Name: name, InputSchema: schema}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint("call ", c.calls.Add(1))}}}, nil
		})
	}
	return s
}

func (c *counter) legacy() http.Handler { return sdk.NewStreamableHTTPHandler(c.server, nil) }

func (c *counter) modern() http.Handler {
	return sdk.NewStreamableHTTPHandler(c.server, &sdk.StreamableHTTPOptions{Stateless: true})
}

// A site serves whichever handler it was given last.
type site struct {
	URL     string
	handler atomic.Pointer[http.Handler]
}

func newSite(t *testing.T, handler http.Handler) *site {
	s := &site{}
	s.become(handler)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.handler.Load()).ServeHTTP(w, r) }))
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	s.URL = web.URL + "/mcp"
	return s
}

func (s *site) become(handler http.Handler) { s.handler.Store(&handler) }

// silent is a server that never answers, so that whatever a client gets came from the catalogue.
var silent = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
	_, _ = httputil.DumpRequest(r, true) // only a request that was read notices its client leave
	<-r.Context().Done()
})

func shim(t *testing.T, h state.Dir, url string, flags ...string) *testkit.Client {
	return testkit.Start(t, testkit.Command(t, h, append([]string{"run", "--url", url}, flags...)...))
}

// open opens as a client of both eras does.
func open(c *testkit.Client) *testkit.Client {
	if reply := c.Discover(); reply.Kind == jsonrpc.Error {
		c.Initialize()
	}
	return c
}

func legacy(c *testkit.Client) *testkit.Client {
	c.Initialize()
	return c
}

func count(c *testkit.Client) string { return testkit.Text(c.Call("count", `{"region":"Zürich"}`)) }

func want(t *testing.T, got string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(got, word) {
			t.Errorf("%q lacks %q", got, word)
		}
	}
}

func wantTools(t *testing.T, c *testkit.Client, names ...string) {
	t.Helper()
	if got := c.Tools(); !slices.Equal(got, names) {
		t.Errorf("the tools are %v, want %v", got, names)
	}
}

// stored returns all that a state folder holds outside its logins.
func stored(t *testing.T, h state.Dir) string {
	var all strings.Builder
	err := filepath.WalkDir(string(h), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && filepath.Dir(path) != h.Path("logins") {
			data, _ := os.ReadFile(path)
			all.Write(data)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func TestEveryTransportHasACatalogue(t *testing.T) {
	for name, c := range map[string]struct {
		serve func(*counter) http.Handler
		open  func(*testkit.Client) *testkit.Client
	}{
		"legacy":       {(*counter).legacy, legacy},
		"modern":       {(*counter).modern, open},
		"old HTTP+SSE": {func(c *counter) http.Handler { return sdk.NewSSEHandler(c.server, nil) }, open},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := testkit.Home(t)
			site := newSite(t, c.serve(new(counter)))
			first := c.open(shim(t, h, site.URL))
			wantTools(t, first, "count", "only_")
			want(t, count(first), "call 1")
			if status := first.Close(); status != 0 {
				t.Errorf("exit status %d: %s", status, first.Stderr())
			}

			site.become(silent)
			second := c.open(shim(t, h, site.URL, "--deadline", "50ms"))
			wantTools(t, second, "count", "only_")
			want(t, count(second), "still starting", "The call was not")
		})
	}
}

func TestLegacyClientReachesAModernOnlyServer(t *testing.T) {
	t.Parallel()
	modern := new(counter).modern()
	site := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") != mcp.LatestModern {
			http.Error(w, "modern clients only", http.StatusBadRequest)
			return
		}
		modern.ServeHTTP(w, r)
	}))
	want(t, count(legacy(shim(t, testkit.Home(t), site.URL))), "call 1")
}

func TestCatalogueBelongsToItsHeaders(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	site := newSite(t, new(counter).legacy())
	ann := legacy(shim(t, h, site.URL, "--header", "X-User: ann"))
	wantTools(t, ann, "count", "only_ann")
	ann.Close()
	site.become(silent)
	wantTools(t, legacy(shim(t, h, site.URL, "--header", "X-User: ann")), "count", "only_ann")
	wantTools(t, legacy(shim(t, h, site.URL, "--header", "X-User: bob", "--stand-in", "50ms")), "preheat_status")
}

func TestServerThatForgotTheSession(t *testing.T) {
	t.Parallel()
	server := new(counter)
	site := newSite(t, server.legacy())
	c := legacy(shim(t, testkit.Home(t), site.URL))
	c.Tools()
	site.become(server.legacy())
	want(t, count(c), "call 1") // nothing was lost, so it goes again

	site.become(server.legacy())
	want(t, count(c), "state is lost", "The call was not")
	want(t, count(c), "call 2")
}

func TestCallThatMayHaveRunIsNotRepeated(t *testing.T) {
	t.Parallel()
	handler := new(counter).legacy()
	site := newSite(t, handler)
	c := legacy(shim(t, testkit.Home(t), site.URL))
	want(t, count(c), "call 1")
	site.become(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			handler.ServeHTTP(httptest.NewRecorder(), r)
		}
		panic(http.ErrAbortHandler)
	}))
	want(t, count(c), "dropped the connection", "outcome is unknown")
	site.become(handler)
	want(t, count(c), "call 3")
}

func TestFailureShowsNoSecret(t *testing.T) {
	t.Parallel()
	const password, key = "pass-0123456789", "key-0123456789"
	site := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); user != "me" {
			t.Errorf("the user is %q", user)
		}
		http.Error(w, "cannot serve "+r.URL.String(), http.StatusInternalServerError)
	}))
	h := testkit.Home(t)
	url := strings.Replace(site.URL, "//", "//me:"+password+"@", 1) + "?api_key=" + key
	c := legacy(shim(t, h, url, "--name", "vault"))
	said := string(c.List(mcp.Tools))
	want(t, said, "vault", "HTTP 500")
	testkit.Lacks(t, said, "cannot serve")
	c.Close()
	want(t, testkit.Run(t, h, "logs", "vault").Stdout, "cannot serve /mcp?api_key=[redacted]")
	warm := testkit.Run(t, h, "warm", "--url", url)
	want(t, warm.Stdout, "HTTP 500")
	if all := said + c.Stderr() + warm.Stdout + warm.Stderr + stored(t, h); strings.Contains(all, password) || strings.Contains(all, key) {
		t.Errorf("a secret shows in:\n%s", all)
	}
}

func TestProxyFromTheEnvironment(t *testing.T) {
	t.Parallel()
	var proxied atomic.Int64
	site := newSite(t, new(counter).modern())
	proxy := newSite(t, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		proxied.Add(1)
		r.Out.URL.Host = strings.Split(site.URL, "/")[2]
		r.Out.Host = r.Out.URL.Host
	}})
	// Go never uses a proxy for loopback, but knows its name only in lower case.
	cmd := testkit.Command(t, testkit.Home(t), "run", "--url", strings.Replace(site.URL, "127.0.0.1", "LOCALHOST", 1))
	cmd.Env = append(cmd.Env, "HTTP_PROXY="+strings.TrimSuffix(proxy.URL, "/mcp"), "NO_PROXY=", "no_proxy=")
	want(t, count(open(testkit.Start(t, cmd))), "call 1")
	if proxied.Load() == 0 {
		t.Error("nothing went through the proxy")
	}
}

func TestTLS(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is for Linux")
	}
	t.Parallel()
	web := httptest.NewUnstartedServer(new(counter).legacy())
	web.EnableHTTP2 = true
	web.Config.ErrorLog = log.New(io.Discard, "", 0)
	web.StartTLS()
	t.Cleanup(web.Close)
	h := testkit.Home(t)
	trusted := filepath.Join(t.TempDir(), "ca.pem")
	want(t, testkit.Run(t, h, "warm", "--url", web.URL).Stdout, "cannot be reached", "certificate")
	if err := os.WriteFile(trusted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := testkit.Command(t, h, "run", "--url", web.URL)
	cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+trusted)
	want(t, count(open(testkit.Start(t, cmd))), "call 1")
}

func config(t *testing.T, servers string) string {
	path := filepath.Join(t.TempDir(), "mcp.json")
	if err := os.WriteFile(path, []byte(`{"mcpServers":{`+servers+`}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestConfigEntries(t *testing.T) {
	t.Parallel()
	server := new(counter)
	h := testkit.Home(t)
	file := config(t, fmt.Sprintf(`"new":{"type":"http","url":%q,"headers":{"X-User":"ann"}},"old":{"type":"sse","url":%q}`,
		newSite(t, server.legacy()).URL, newSite(t, sdk.NewSSEHandler(server.server, nil)).URL))
	for _, command := range []string{"warm", "wait"} {
		if out := testkit.Run(t, h, command, "-c", file); out.Status != 0 {
			t.Errorf("%s: %+v", command, out)
		}
	}
	c := legacy(testkit.Start(t, testkit.Command(t, h, "serve", "-c", file)))
	want(t, strings.Join(c.Tools(), " "), "new__only_ann", "old__count")
	want(t, testkit.Text(c.Call("new__count", "{}"))+testkit.Text(c.Call("old__count", "{}")), "call 1call 2")
}
