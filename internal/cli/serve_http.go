package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/proxy/httpfront"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
)

// httpOptions are the flags of serve that concern its HTTP front.
type httpOptions struct {
	address     string
	noAuth      bool
	hosts       []string
	maxSessions int
	sessionIdle time.Duration
	drain       time.Duration
}

func (o *httpOptions) bind(flags *pflag.FlagSet) {
	o.sessionIdle, o.drain = 30*time.Minute, 25*time.Second
	flags.StringVar(&o.address, "http", "", "serve over HTTP at this `address`; a port alone means loopback")
	flags.BoolVar(&o.noAuth, "no-auth", false, "with --http on loopback, ask for no bearer token")
	flags.StringSliceVar(&o.hosts, "allow-host", nil, "with --http, a `name` that clients may reach preheat by, besides localhost and IP addresses")
	flags.IntVar(&o.maxSessions, "max-sessions", 128, "with --http, how many legacy clients may have their own servers at a time")
	flags.Var((*server.Duration)(&o.sessionIdle), "session-idle", "with --http, end a legacy session that goes unused this long")
	flags.Var((*server.Duration)(&o.drain), "drain", "with --http, how long open requests may take after SIGTERM")
}

func (o *httpOptions) enabled() bool { return o.address != "" }

func (a *app) serveHTTP(ctx context.Context, o httpOptions, servers []server.Spec, gateway session.Options) error {
	address, err := httpfront.ParseAddress(o.address)
	switch {
	case err != nil:
		return badInput(fmt.Errorf("--http: %w", err))
	case o.noAuth && !address.IsLoopback():
		return badInput(fmt.Errorf("--no-auth is accepted on loopback only: on %s, anyone who can reach the port could run your servers' tools", address.Host))
	case o.maxSessions < 1:
		return badInput(errors.New("--max-sessions must be at least 1"))
	}
	token, tokenHint, err := a.bearerToken(o)
	if err != nil {
		return badInput(fmt.Errorf("no bearer token: %w", err))
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal does not wait for the drain
	listener, err := httpfront.Listen(ctx, address)
	if err != nil {
		return err
	}

	servers = slices.DeleteFunc(servers, func(s server.Spec) bool {
		own := isOwnAddress(s.URL, listener.Addr())
		if own {
			a.warnf("skipping %q, which is this gateway's own address", s.Name)
		}
		return own
	})
	names := make([]string, len(servers))
	for i, server := range servers {
		names[i], servers[i].Env = server.Name, withoutOwnToken(server.Env)
	}
	meter := httpfront.NewMeter(names)
	host := a.host()
	host.Meter = meter
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a log reader that goes must not take the service along
	a.warnf("serving http://%s/mcp %s", listener.Addr(), tokenHint)
	return httpfront.New(httpfront.Config{
		Open: func(pooled bool, out jsonrpc.Sink) httpfront.Session {
			options := gateway
			options.Pooled = pooled
			return host.Gateway(servers, options, out)
		},
		Meter:       meter,
		Token:       token,
		Hosts:       append(o.hosts, address.Host),
		MaxSessions: o.maxSessions,
		SessionIdle: o.sessionIdle,
		Drain:       o.drain,
		Errors:      a.stderr,
	}).Serve(ctx, listener)
}

// isOwnAddress reports whether a URL leads to the listener on this machine.
func isOwnAddress(address string, listener net.Addr) bool {
	target, err := url.Parse(address)
	host, port, _ := net.SplitHostPort(listener.String())
	if err != nil || target.Port() != port {
		return false
	}
	return target.Hostname() == host || target.Hostname() == "localhost" || net.ParseIP(target.Hostname()).IsLoopback()
}

// bearerToken returns the token that clients must send, and words that say where to find it.
func (a *app) bearerToken(o httpOptions) (token, hint string, err error) {
	if o.noAuth {
		return "", "to anyone on this machine", nil
	}
	if token = strings.TrimSpace(os.Getenv(httpfront.TokenVariable)); token != "" {
		return token, "with the bearer token in $" + httpfront.TokenVariable, nil
	}
	token, err = httpfront.StoredToken(a.home())
	return token, "with the bearer token in " + httpfront.TokenPath(a.home()), err
}

// withoutOwnToken keeps a server from inheriting the key to all the others.
func withoutOwnToken(env []string) []string {
	own := httpfront.TokenVariable + "=" + os.Getenv(httpfront.TokenVariable)
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return variable == own })
}
