// Package oauthtest is a strict authorization server on loopback, for tests.
//
// Start with [New]. A refresh token works once, and a second use revokes the whole login.
package oauthtest

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// Settings are how the server behaves.
type Settings struct {
	User      string // who signs in
	ExpiresIn int    // seconds
	Resource  string // in the resource's metadata
	NoPKCE    bool
	Down      bool // the token endpoint answers 503
	Deny      bool // the user says no

	RefreshWithoutResource bool   // a refresh that names the resource is refused, and costs nothing
	OnRefresh              func() // is called after a refresh token is spent, before the answer
}

// A Server guards one resource, and issues its tokens.
type Server struct {
	URL string // of the guarded resource

	origin        string
	mu            sync.Mutex
	settings      Settings
	codes         map[string]url.Values // the request that each was given for
	access        map[string]string     // the user of each token
	refresh       map[string]string
	requests      []url.Values
	registrations int
}

// New starts a server. The resource learns the user from the header X-User.
func New(t testing.TB, resource http.Handler) *Server {
	s := &Server{codes: map[string]url.Values{}, access: map[string]string{}, refresh: map[string]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		user := s.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		s.mu.Unlock()
		if user == "" {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="invalid_token", scope="read", resource_metadata="%s/about"`, s.origin))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Set("X-User", user)
		resource.ServeHTTP(w, r)
	})
	for path, handle := range map[string]http.HandlerFunc{
		"/about": s.about, "/metadata": s.metadata, "/.well-known/oauth-authorization-server": s.metadata,
		"/register": s.register, "/authorize": s.authorize, "/token": s.token,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			w.Header().Set("Content-Type", "application/json")
			handle(w, r)
		})
	}
	web := httptest.NewUnstartedServer(mux)
	s.origin = "http://" + web.Listener.Addr().String()
	s.URL = s.origin + "/mcp"
	s.settings = Settings{User: "ann", ExpiresIn: 3600, Resource: s.URL}
	web.Start()
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	return s
}

// Set changes the settings.
func (s *Server) Set(change func(*Settings)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.settings)
}

// Expire ends every access token.
func (s *Server) Expire() { s.Set(func(*Settings) { clear(s.access) }) }

// Revoke ends every login.
func (s *Server) Revoke() { s.Set(func(*Settings) { clear(s.access); clear(s.refresh) }) }

// Tokens returns the tokens that are good now.
func (s *Server) Tokens() (tokens []string) {
	s.Set(func(*Settings) { tokens = slices.AppendSeq(slices.Collect(maps.Keys(s.access)), maps.Keys(s.refresh)) })
	return tokens
}

// Requests returns the token requests of one grant type.
func (s *Server) Requests(grantType string) (requests []url.Values) {
	s.Set(func(*Settings) {
		requests = slices.DeleteFunc(slices.Clone(s.requests), func(v url.Values) bool { return v.Get("grant_type") != grantType })
	})
	return requests
}

func (s *Server) about(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q]}`, s.settings.Resource, s.origin)
}

func (s *Server) metadata(w http.ResponseWriter, _ *http.Request) {
	methods := `["S256"]`
	if s.settings.NoPKCE {
		methods = "null"
	}
	fmt.Fprintf(w, `{"issuer":%q,"authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",`+
		`"registration_endpoint":"%[1]s/register","token_endpoint_auth_methods_supported":["client_secret_post"],`+
		`"code_challenge_methods_supported":%s}`, s.origin, methods)
}

func (s *Server) register(w http.ResponseWriter, _ *http.Request) {
	s.registrations++
	fmt.Fprintf(w, `{"client_id":"registered-%d","token_endpoint_auth_method":"none"}`, s.registrations)
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	code := rand.Text()
	s.codes[code] = query
	back := url.Values{"state": {query.Get("state")}, "code": {code}}
	if s.settings.Deny {
		back = url.Values{"state": back["state"], "error": {"access_denied"}}
	}
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
}

func (s *Server) token(w http.ResponseWriter, r *http.Request) {
	if s.settings.Down {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	isRefresh := r.FormValue("grant_type") == "refresh_token"
	resource := s.settings.Resource
	if isRefresh && s.settings.RefreshWithoutResource {
		resource = ""
		if r.Form.Has("resource") {
			http.Error(w, "error=invalid_target", http.StatusBadRequest)
			return
		}
	}
	user := s.refresh[r.FormValue("refresh_token")]
	asked := s.codes[r.FormValue("code")]
	s.requests = append(s.requests, r.Form)
	delete(s.refresh, r.FormValue("refresh_token"))
	delete(s.codes, r.FormValue("code"))
	if asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
		user = s.settings.User
	}
	if user == "" || r.FormValue("resource") != resource {
		clear(s.access)
		clear(s.refresh)
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error":"invalid_grant"}`)
		return
	}
	token := oauth2.Token{AccessToken: rand.Text(), RefreshToken: rand.Text(), TokenType: "Bearer", ExpiresIn: int64(s.settings.ExpiresIn)}
	s.access[token.AccessToken] = user
	s.refresh[token.RefreshToken] = user
	if isRefresh && s.settings.OnRefresh != nil {
		s.settings.OnRefresh()
	}
	_ = json.NewEncoder(w).Encode(token)
}

// Browse plays a browser on another machine: it signs in, and returns the address that it cannot load.
func Browse(address string) (string, error) {
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Get(address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	target, err := response.Location()
	if err != nil {
		return "", fmt.Errorf("the sign-in page answered %s: %w", response.Status, err)
	}
	return target.String(), nil
}

// SignIn runs a `preheat login` command to its end as a user without a browser would, with the
// tokens kept from the machine's keyring. It returns all that the command printed.
func SignIn(login *exec.Cmd) (output string, err error) {
	login.Args = append(login.Args, "--no-browser", "--no-keyring")
	keyboard, err := login.StdinPipe()
	if err != nil {
		return "", err
	}
	screen, err := login.StdoutPipe()
	if err != nil {
		return "", err
	}
	login.Stderr = login.Stdout
	if err := login.Start(); err != nil {
		return "", err
	}
	for lines := bufio.NewScanner(screen); lines.Scan(); {
		output += lines.Text() + "\n"
		if address := strings.TrimSpace(lines.Text()); strings.HasPrefix(address, "http://") {
			address, err = Browse(address)
			if err != nil {
				_ = login.Process.Kill()
			}
			fmt.Fprintln(keyboard, address)
		}
	}
	err = errors.Join(err, login.Wait())
	return output, err
}
