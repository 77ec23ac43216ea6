package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
)

// signInTimeout is how long a person gets to sign in.
const signInTimeout = 15 * time.Minute

// defaultRedirect has the address that RFC 8252 recommends.
const defaultRedirect = "http://127.0.0.1/callback"

// A callback is the address to which the browser brings the outcome.
type callback struct {
	address   string
	listeners []net.Listener // none if the address is not on this machine, and then the user pastes it
	server    http.Server
	visited   bool
}

// listen opens a client's redirect address. Without a port of the client's, it takes a free one.
func listen(client Client) (*callback, error) {
	address, err := url.Parse(cmp.Or(client.Redirect, defaultRedirect))
	if err != nil || !isPrivate(address) {
		return nil, errors.New("the redirect address must be at localhost, at a loopback address or at https://")
	}
	if !isLoopback(address) {
		return &callback{address: client.Redirect}, nil
	}
	host := address.Hostname()
	port := address.Port()
	if client.Port != 0 || port == "" {
		port = strconv.Itoa(client.Port)
	}
	ip := strings.Replace(host, "localhost", "127.0.0.1", 1)
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, port))
	if err != nil {
		return nil, err
	}
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	address.Host = net.JoinHostPort(host, port)
	c := &callback{address: address.String(), listeners: []net.Listener{listener}}
	if host == "localhost" {
		// A browser may try IPv6 first. Where there is none, it goes on to IPv4.
		if listener, err := net.Listen("tcp", net.JoinHostPort("::1", port)); err == nil {
			c.listeners = append(c.listeners, listener)
		}
	}
	return c, nil
}

// close lets the browser have its page first.
func (c *callback) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.server.Shutdown(ctx)
	for _, listener := range c.listeners {
		_ = listener.Close()
	}
}

// await sends the user to sign in, and returns what comes back by the browser or by pasting.
// What does not carry this login's state is passed over.
func (c *callback) await(ctx context.Context, address, issuer string, o Options) (*auth.AuthorizationResult, error) {
	sent, err := url.Parse(address)
	if err != nil || !isPrivate(sent) {
		return nil, errors.New("its sign-in page is not at an https:// address")
	}
	state := sent.Query().Get("state")
	arrived := make(chan url.Values, 1)
	c.server.ReadHeaderTimeout = timeout
	c.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the login that preheat is waiting for.", http.StatusBadRequest)
			return
		}
		select {
		case arrived <- r.URL.Query():
		default:
		}
		fmt.Fprintln(w, "preheat has the answer. Close this page and go back to the terminal.")
	})
	for _, listener := range c.listeners {
		go func() { _ = c.server.Serve(listener) }()
	}
	c.visited = true
	o.Visit(address)

	tooLate := time.After(signInTimeout)
	for {
		select {
		case query := <-arrived:
			return authorizationResult(query, issuer)
		case line := <-o.Pasted:
			pasted, err := url.Parse(strings.Trim(line, " \t\r\"'<>"))
			if err == nil && pasted.Query().Get("state") == state && pasted.Path != sent.Path {
				return authorizationResult(pasted.Query(), issuer)
			}
			o.Mistake(fmt.Errorf("that is not the address that ends this login; it starts with %s", c.address))
		case <-tooLate:
			return nil, errors.New("nobody signed in within 15 minutes")
		case <-ctx.Done():
			return nil, errors.New("the login was called off")
		}
	}
}

func authorizationResult(query url.Values, issuer string) (*auth.AuthorizationResult, error) {
	switch iss := query.Get("iss"); {
	case query.Get("code") != "":
		return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: iss}, nil
	case iss != "" && iss != issuer: // its words are not to be trusted
		return nil, fmt.Errorf("the answer came from another authorization server than %s", issuer)
	}
	return nil, fmt.Errorf("%s answered %q", issuer, strings.TrimSuffix(query.Get("error")+": "+query.Get("error_description"), ": "))
}
