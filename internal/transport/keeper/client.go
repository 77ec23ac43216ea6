// Package keeper holds servers between sessions, for the start modes spare and shared.
//
// A session starts with [Client.Dialer]. The keeper itself is [Serve], one process per state folder,
// which starts on demand and exits when it holds nothing. It is never needed: if it is gone or
// hung, sessions start fresh. What it knows of a server, secrets included, stays in its memory.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A Client reaches the keeper of one state folder.
type Client struct {
	Home state.Dir
	// Executable is the preheat binary, which is run as `keeper --home HOME`. A program that only
	// embeds preheat leaves it empty, and starts every server fresh.
	Executable string
	// Overlapping means that the sessions of this process run side by side anyway, as over HTTP.
	// The next spare then boots while they run.
	Overlapping bool
}

// Keeps reports whether s is one for the keeper. A remote server has no process to keep,
// and a working folder that is gone cannot be entered again.
func (c Client) Keeps(s server.Spec) bool {
	return s.Start.Kept() && s.URL == "" && s.Dir != "" && c.Executable != ""
}

// Dialer returns the way to s in its start mode, which falls back to fresh.
// Closing a link ends a spare process, and only leaves a shared one.
func (c Client) Dialer(s server.Spec, j *journal.Journal, fresh transport.Dialer) transport.Dialer {
	if !c.Keeps(s) {
		return fresh
	}
	d := dialer{c, s, j, fresh}
	return func(ctx context.Context, opening handshake.Request) (transport.Link, error) {
		switch {
		case opening.Era == 0: // nothing can be done ahead for a client that opens with neither
			return fresh(ctx, opening)
		case s.Start == server.Shared:
			return d.shared(ctx, opening)
		}
		return d.spare(ctx, opening)
	}
}

type dialer struct {
	Client
	server  server.Spec
	journal *journal.Journal
	fresh   transport.Dialer
}

func (d dialer) doWithout(ctx context.Context, err error) {
	if ctx.Err() == nil {
		d.journal.Warn(fmt.Errorf("carrying on without the keeper: %w", err))
	}
}

// Stopped is a kept process that was ended.
type Stopped struct {
	Server string           `json:"server"`
	Start  server.StartMode `json:"start"`
	PID    int              `json:"pid"`
}

// Stop ends the kept processes of the server with this name, or all if it is empty, and returns
// once they are gone. A spare that a session has taken is that session's, and runs on.
func (c Client) Stop(ctx context.Context, name string) ([]Stopped, error) {
	stopped := []Stopped{}
	var failures []error
	for _, socket := range sockets(c.Home) {
		some, err := stopAt(ctx, socket, name)
		stopped, failures = slices.Concat(stopped, some), append(failures, err)
	}
	return stopped, errors.Join(failures...)
}

func stopAt(ctx context.Context, socket, name string) ([]Stopped, error) {
	conn, err := call(ctx, socket, request{Op: opStop, Name: name}, hungAfter)
	if errors.Is(err, errNoKeeper) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer conn.close()
	answer, err := conn.await(ctx, dropWait)
	return answer.Stopped, err
}

const (
	// hungAfter is how long a keeper may take to acknowledge a request, which costs it nothing.
	hungAfter = 2 * time.Second
	// bootPatience replaces it for a session whose boot waits, and lastChance where one has waited in vain.
	bootPatience = 500 * time.Millisecond
	lastChance   = 20 * time.Millisecond
	// dropWait is how long it may take to act on one, which can mean ending a stubborn process.
	dropWait = 15 * time.Second
)
