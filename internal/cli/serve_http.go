package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/proxy/httpfront"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/overrides"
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
	o.sessionIdle = 30 * time.Minute
	o.drain = 25 * time.Second
	flags.StringVar(&o.address, "http", "", "serve over HTTP at this `address`; with only a port, accept connections from this machine alone")
	flags.BoolVar(&o.noAuth, "no-auth", false, "with --http on a loopback address, ask for no bearer token")
	flags.StringSliceVar(&o.hosts, "allow-host", nil, "with --http, let clients reach preheat by this host `name`, besides localhost and IP addresses")
	flags.IntVar(&o.maxSessions, "max-sessions", 128, "with --http, allow this many sessions at a time; a client older than MCP 2026-07-28 gets a session with servers of its own")
	flags.Var((*server.Duration)(&o.sessionIdle), "session-idle", "with --http, end a session that goes unused this long")
	flags.Var((*server.Duration)(&o.drain), "drain", "with --http, give open requests this long to finish after SIGTERM")
}

func (o *httpOptions) enabled() bool { return o.address != "" }

// check returns the address to listen at, if the flags make sense together.
func (o *httpOptions) check() (httpfront.Address, error) {
	address, err := httpfront.ParseAddress(o.address)
	switch {
	case err != nil:
		err = fmt.Errorf("--http: %w", err)
	case o.noAuth && !address.IsLoopback():
		err = fmt.Errorf("--no-auth is accepted on loopback only: on %s, anyone who can reach the port could run your servers' tools", address.Host)
	case o.maxSessions < 1:
		err = errors.New("--max-sessions must be at least 1")
	}
	return address, err
}

func (c *serveCmd) serveHTTP(ctx context.Context, servers []server.Spec, options session.Options) error {
	address, err := c.http.check()
	if err != nil {
		return badInput(err)
	}
	token, tokenHint, err := c.bearerToken()
	if err != nil {
		return badInput(fmt.Errorf("the bearer token cannot be read or created: %w", err))
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal does not wait for the drain.
	listener, err := httpfront.Listen(ctx, address)
	if err != nil {
		return err
	}
	survivePipeErrors() // A log reader that goes must not take the service along.

	servers = c.servableAt(listener.Addr(), servers)
	meter := httpfront.NewMeter(server.Names(servers))
	host := c.host()
	host.Meter = meter
	host.Overlapping = true
	c.warnf("serving http://%s/mcp %s", listener.Addr(), tokenHint)
	front := httpfront.New(httpfront.Config{
		Open:        sessionOpener(host, servers, options),
		Meter:       meter,
		Token:       token,
		Hosts:       append(c.http.hosts, address.Host),
		MaxSessions: c.http.maxSessions,
		SessionIdle: c.http.sessionIdle,
		Drain:       c.http.drain,
		Errors:      c.stderr,
	})
	c.prepareSpares(ctx, host, servers)
	return front.Serve(ctx, listener)
}

// servableAt returns the servers as a gateway at this address is to run them.
func (c *serveCmd) servableAt(listener net.Addr, servers []server.Spec) []server.Spec {
	var servable []server.Spec
	for _, spec := range servers {
		if isOwnAddress(spec.URL, listener) {
			c.warnf("skipping %q, which is this gateway's own address", spec.Name)
			continue
		}
		spec.Env = withoutOwnToken(spec.Env)
		servable = append(servable, spec)
	}
	return servable
}

// sessionOpener returns the function with which the front makes each of its sessions.
func sessionOpener(host proxy.Host, servers []server.Spec, options session.Options) httpfront.Opener {
	return func(pooled bool, out jsonrpc.Sink, watch func(server.Status)) httpfront.Session {
		own := options
		own.Pooled = pooled
		own.Watch = watch
		if pooled {
			return host.Gateway(withoutSpares(host, servers), own, out)
		}
		return host.Gateway(servers, own, out)
	}
}

// withoutSpares has servers start fresh that would take a spare, so that those are left for legacy sessions.
func withoutSpares(host proxy.Host, servers []server.Spec) []server.Spec {
	servers = slices.Clone(servers)
	for i, spec := range servers {
		servers[i], _ = overrides.Apply(spec, host.Home)
		if servers[i].Start == server.Spare {
			servers[i].Start = server.Fresh
		}
	}
	return servers
}

// prepareSpares boots the spares for the first legacy session, in the background. It leaves out a
// server that has never run, since two first starts at once can damage a launcher's cache.
func (c *serveCmd) prepareSpares(ctx context.Context, host proxy.Host, servers []server.Spec) {
	for _, spec := range servers {
		spec, _ = overrides.Apply(spec, host.Home)
		if spec.Start != server.Spare || !host.IsWarm(spec) {
			continue
		}
		go func() {
			err := host.PrepareSpare(ctx, spec)
			if err != nil && ctx.Err() == nil {
				c.warnf("the first session will start %q afresh, because its spare %v", spec.Name, err)
			}
		}()
	}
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
func (c *serveCmd) bearerToken() (token, hint string, err error) {
	if c.http.noAuth {
		return "", "to anyone on this machine", nil
	}
	token = strings.TrimSpace(os.Getenv(httpfront.TokenVariable))
	if token != "" {
		return token, "with the bearer token in $" + httpfront.TokenVariable, nil
	}
	token, err = httpfront.StoredToken(c.home())
	return token, "with the bearer token in " + httpfront.TokenPath(c.home()), err
}

// withoutOwnToken keeps a server from inheriting the key to all the others.
func withoutOwnToken(env []string) []string {
	own := httpfront.TokenVariable + "=" + os.Getenv(httpfront.TokenVariable)
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return variable == own })
}
