// Package preheat gives a Go agent its MCP servers' tools at once, and lets each turn wait only
// for the servers that it needs.
//
// Start with [Open], which boots the servers in the background. [Gateway.Dial] returns a connection
// for any MCP client, on which all the servers appear as one, their tools named server__tool.
// [Gateway.Await] is the gate. No preheat binary is needed; catalogues, logs and start history
// are shared with one, if there is one.
package preheat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

type (
	// A Result is the outcome of [Gateway.Await]: Ready has names, Missing the others with their causes.
	Result = server.Result
	// Missing is a server that cannot take a call: its Server name, State and Cause.
	Missing = server.Missing
	// A Status is one server at one moment: its Server name, State, last Cause and figures.
	Status = server.Status
	// A State is where a server is in its life.
	State = server.State
)

// The states of a server.
const (
	Idle       = server.Idle
	Starting   = server.Starting
	Ready      = server.Ready
	Stuck      = server.Stuck
	Restarting = server.Restarting
	Failed     = server.Failed
	NeedsLogin = server.NeedsLogin
	Stopped    = server.Stopped
)

// ErrMissing is wrapped by the error of an [Gateway.Await] for which a server was not ready.
var ErrMissing = errors.New("missing MCP servers")

// A Gateway is a set of supervised servers. It is safe for concurrent use.
type Gateway struct {
	host    proxy.Host
	servers []server.Spec
	options session.Options
	changes feed

	mu          sync.Mutex
	main        *connection // the one that Await and Watch speak of
	connections map[*connection]bool
	closed      bool
}

// Open starts the servers in the background and returns at once.
func Open(options Options) (*Gateway, error) {
	servers, err := options.resolve()
	if err != nil {
		return nil, fmt.Errorf("preheat: %w", err)
	}
	g := &Gateway{
		host:        proxy.Host{Home: state.Find(options.Home), Stderr: options.Stderr, Clients: config.MCPClients()},
		servers:     servers,
		options:     session.Options{Bare: options.Bare, Need: options.Need, Capabilities: options.capabilities()},
		connections: map[*connection]bool{},
	}
	first, err := g.current()
	if err != nil {
		return nil, err
	}
	first.session.Start()
	return g, nil
}

// current returns the main connection. Once that has been closed, it makes a new one.
func (g *Gateway) current() (*connection, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.currentLocked()
}

func (g *Gateway) currentLocked() (_ *connection, err error) {
	if g.closed {
		return nil, fmt.Errorf("preheat: %w", net.ErrClosed)
	}
	if g.main == nil {
		g.main, err = g.newConnection(g.changes.add)
	}
	return g.main, err
}

// Await waits until the named servers have really answered; without names, those of [Options.Need].
// It waits until ctx's deadline or, without one, as long as each server's own history suggests,
// and no longer for a server that has failed. If any is missing, the result says why and the
// error wraps [ErrMissing].
func (g *Gateway) Await(ctx context.Context, names ...string) (Result, error) {
	main, err := g.current()
	if err != nil {
		return Result{}, err
	}
	var deadline time.Duration
	if end, ok := ctx.Deadline(); ok {
		deadline = max(time.Until(end), 1)
	}
	result, err := main.session.Await(ctx, names, deadline)
	if err != nil {
		return result, fmt.Errorf("preheat: %w", err)
	}
	var causes []string
	for _, m := range result.Missing {
		causes = append(causes, fmt.Sprintf("%s (%s: %s)", m.Server, m.State, m.Cause))
	}
	if causes != nil {
		return result, fmt.Errorf("preheat: %w: %s", ErrMissing, strings.Join(causes, ", "))
	}
	return result, nil
}

// Dial returns a connection that speaks MCP as a server's stdio does. Closing it ends its servers.
//
// The first connection gets the servers that Open started. One that is dialled while another is
// open gets processes of its own, since a server may hold state for its client.
func (g *Gateway) Dial() (io.ReadWriteCloser, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c, err := g.currentLocked()
	if err == nil && c.dialled {
		c, err = g.newConnection(nil)
	}
	if err != nil {
		return nil, err
	}
	c.dialled = true
	go c.serve()
	return c, nil
}

// Close ends all connections and servers, and returns once they are gone.
func (g *Gateway) Close() error {
	g.mu.Lock()
	open := slices.Collect(maps.Keys(g.connections))
	g.closed = true
	g.mu.Unlock()
	var closing sync.WaitGroup
	for _, c := range open {
		closing.Go(c.end)
	}
	closing.Wait()
	g.changes.close()
	return nil
}
