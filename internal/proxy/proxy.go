// Package proxy puts a session together: for each server the way to reach it, its catalogue and its journal.
package proxy

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/auto"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/proxy/turn"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/state/overrides"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/keeper"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
	"github.com/preheat-mcp/preheat/internal/transport/remote"
)

// A Host is the surroundings that servers run in.
type Host struct {
	Home   state.Dir
	Stderr io.Writer    // takes the servers' stderr; may be nil
	Meter  server.Meter // may be nil

	// Clients are the agent clients whose ways are known. Any other is taken to follow the specification.
	Clients mcp.Clients

	// Executable is the preheat binary, for the keeper. Without it every server starts fresh.
	Executable string

	// Checking is for a session that finds out about its servers: see [upstream.Config].
	Checking bool

	// Overlapping means that sessions run side by side, as over HTTP: see [keeper.Client].
	Overlapping bool

	// Wrap, if it is not nil, is put around each server's dialer.
	Wrap func(server.Spec, transport.Dialer) transport.Dialer

	// unrecorded is for a boot whose failure is no incident, and whose tools are no news.
	unrecorded bool
	// onTrial is the version of a package that an update is trying, in place of the one in use.
	onTrial *launcher.Program
	// surroundings are shared by the servers of one gateway.
	surroundings *catalog.Surroundings
}

// Shim returns a session over one server, which talks to its client through out.
func (h Host) Shim(s server.Spec, out jsonrpc.Sink) *session.Session {
	return session.Shim(h.config(s), out)
}

// Gateway returns a session over many servers, which talks to its client through out.
func (h Host) Gateway(servers []server.Spec, options session.Options, out jsonrpc.Sink) *session.Session {
	h.surroundings = new(catalog.Surroundings)
	configs := make([]upstream.Config, len(servers))
	for i, s := range servers {
		configs[i] = h.config(s)
	}
	return session.Gateway(configs, options, out)
}

// Direct returns the way to the real server, past catalogue and keeper.
func (h Host) Direct(s server.Spec, out transport.Output) transport.Dialer {
	return h.direct(s, h.program(s), s.Secrets(), out)
}

func (h Host) direct(s server.Spec, program *launcher.Program, secrets *secret.Set, out transport.Output) transport.Dialer {
	if s.URL != "" && s.Broken == nil {
		return remote.Host{Home: h.Home.For(s), Executable: h.Executable}.Dialer(s, secrets, out)
	}
	return func(context.Context, handshake.Request) (transport.Link, error) {
		if s.Broken != nil {
			return nil, fmt.Errorf("%w: %w", transport.ErrCannotStart, s.Broken)
		}
		process, err := program.Start(out)
		if err != nil {
			return nil, err
		}
		return process, nil
	}
}

// config returns what it takes to run a server in a client's session.
func (h Host) config(s server.Spec) upstream.Config {
	s, off := overrides.Apply(s, h.Home)
	config := h.assemble(s)
	config.Store.Bypassed = off
	if h.Checking {
		return config
	}
	home := h.Home.For(s)
	config.Auto = auto.New(s, home, config.Journal)
	// A server that is remote, or is running already for a keeper or a job, takes nothing from the processors.
	if s.URL == "" && !s.Start.Kept() && os.Getenv(server.JobSocket) == "" {
		config.Turn = turn.New(home)
	}
	return config
}

// assemble joins a server's journal, catalogue and dialer. The spec's options are final.
func (h Host) assemble(s server.Spec) upstream.Config {
	secrets := s.Secrets()
	var record *journal.Journal
	if h.unrecorded {
		s.OnFailure = ""
		record = journal.Open("", s, secrets, nil)
	} else {
		record = h.openJournal(s, secrets)
	}
	program := h.program(s)
	dial := h.keeper(s).Dialer(s, record, h.direct(s, program, secrets, record))
	dial = h.withUpdates(s, program, record, dial)
	if h.Wrap != nil {
		dial = h.Wrap(s, dial)
	}
	return upstream.Config{
		Server: s, Dial: dial, Store: h.store(s, program),
		Journal: record, Secrets: secrets, Meter: h.Meter, Clients: h.Clients, Checking: h.Checking,
	}
}

func (h Host) keeper(s server.Spec) keeper.Client {
	return keeper.Client{Home: h.Home.For(s), Executable: h.Executable, Overlapping: h.Overlapping}
}

func (h Host) store(s server.Spec, program *launcher.Program) *catalog.Store {
	location := catalog.Location{Home: h.Home.For(s), Server: s, Brief: h.Checking, Surroundings: h.surroundings}
	if s.URL != "" {
		location.Identify = func() string { return remote.Identity(s, location.Home) }
	} else {
		location.Package = program.Identity
	}
	return catalog.NewStore(location)
}

// Supersede sets aside every catalogue that has been stored for the servers with this name, or for all if it is empty.
func (h Host) Supersede(name string) error { return catalog.Supersede(h.Home, name) }
