package oauth

import (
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

// userPatience is how long a person gets to sign in.
const userPatience = 15 * time.Minute

// A callback is the loopback address to which the browser brings the outcome.
type callback struct {
	address  string
	listener net.Listener
	server   http.Server
	visited  bool
}

func listen(port int) (*callback, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	return &callback{address: "http://" + listener.Addr().String() + "/callback", listener: listener}, nil
}

// close lets the browser have its page first.
func (c *callback) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.server.Shutdown(ctx)
	_ = c.listener.Close()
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
	c.server.ReadHeaderTimeout = patience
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
	go func() { _ = c.server.Serve(c.listener) }()
	c.visited = true
	o.Visit(address)

	timeout := time.After(userPatience)
	for {
		select {
		case query := <-arrived:
			return outcome(query, issuer)
		case line := <-o.Pasted:
			if pasted, err := url.Parse(strings.Trim(line, " \t\r\"'<>")); err == nil && pasted.Query().Get("state") == state && pasted.Path != sent.Path {
				return outcome(pasted.Query(), issuer)
			}
			o.Mistake(fmt.Errorf("that is not the address that ends this login; it starts with %s", c.address))
		case <-timeout:
			return nil, errors.New("nobody signed in within 15 minutes")
		case <-ctx.Done():
			return nil, errors.New("the login was called off")
		}
	}
}

func outcome(query url.Values, issuer string) (*auth.AuthorizationResult, error) {
	switch iss := query.Get("iss"); {
	case query.Get("code") != "":
		return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: iss}, nil
	case iss != "" && iss != issuer: // its words are not to be trusted
		return nil, fmt.Errorf("the answer came from another authorization server than %s", issuer)
	}
	return nil, fmt.Errorf("%s answered %q", issuer, strings.TrimSuffix(query.Get("error")+": "+query.Get("error_description"), ": "))
}
