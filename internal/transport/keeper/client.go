// Package keeper holds servers between sessions: spares, shared processes, and boots that have
// outlived their session.
//
// A session starts with [Client.Dialer]. The keeper itself is [Client.Serve], one process for each
// state folder, which starts on demand and exits when it holds nothing. It is never needed: if it
// is gone or hung, sessions start fresh. What it knows of a server, secrets included, stays in its memory.
// A [Job] holds servers in the same way for the sessions of one `preheat wait`.
//
// protocol.go describes what the two sides say to each other.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/preheat-mcp/preheat/internal/mcp"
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
	// Clients tell the keeper whose sessions overlap in the same way. Only [Client.Serve] uses them.
	Clients mcp.Clients
}

// Keeps reports whether the keeper holds a process of s between sessions.
func (c Client) Keeps(s server.Spec) bool { return s.Start.Kept() && c.canHold(s) }

// canHold is false for a remote server, which has no process, and for a working folder that is
// gone, which cannot be entered again.
func (c Client) canHold(s server.Spec) bool {
	return s.URL == "" && s.Broken == nil && s.Dir != "" && c.Executable != ""
}

// Dialer returns the way to s in its start mode, which falls back to fresh. Closing a link ends
// its process, unless that is shared. The links are [transport.Detacher] values.
func (c Client) Dialer(s server.Spec, j *journal.Journal, fresh transport.Dialer) transport.Dialer {
	if !c.canHold(s) {
		return fresh
	}
	return (&dialer{client: c, server: s, journal: j, fresh: fresh}).dial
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
		stopped = append(stopped, some...)
		failures = append(failures, err)
	}
	return stopped, errors.Join(failures...)
}

func stopAt(ctx context.Context, socket, name string) ([]Stopped, error) {
	conn, err := call(ctx, socket, request{Op: opStop, Name: name}, answerTimeout)
	if errors.Is(err, errNoKeeper) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer conn.close()
	answer, err := conn.await(ctx, stopTimeout)
	return answer.Stopped, err
}

// Clear drops the spare and shared processes of s that no session uses, so that one started past
// the keeper does not meet their lock or port. Their log tells why.
func (c Client) Clear(ctx context.Context, s server.Spec, why string) {
	conn, err := c.request(ctx, request{Op: opClear, Spec: newLaunchSpec(s, handshake.Request{}), Why: why})
	if err != nil {
		return
	}
	defer conn.close()
	_, _ = conn.await(ctx, stopTimeout) // The keeper hangs up once that is done.
}

// AwaitBoot returns once no boot of s is being finished, so that a process which is started past
// the keeper does not run beside one.
func (c Client) AwaitBoot(ctx context.Context, s server.Spec) {
	if !c.canHold(s) || !mayMeetBoot(c.Home, s) {
		return
	}
	// No boot fits a request without a handshake, so the keeper grants none.
	conn, err := c.request(ctx, request{Op: opResume, Spec: newLaunchSpec(s, handshake.Request{})})
	if err != nil {
		return
	}
	defer conn.close()
	_, _ = conn.await(ctx, busyTimeout) // Without an answer there is nothing more to wait for.
}

// Prepare has the keeper hold a process of s, and returns once that is ready. It gets the handshake
// of the entry's last session or, if there has been none, the first of these that it accepts.
// The error is worded to follow the server's name.
func (c Client) Prepare(ctx context.Context, s server.Spec, handshakes ...handshake.Request) error {
	if last, known := loadHandshake(c.Home, s); known {
		handshakes = slices.Concat([]handshake.Request{last}, handshakes)
	}
	for _, first := range handshakes {
		answer, err := c.prepare(ctx, newLaunchSpec(s, first))
		switch {
		case err != nil:
			return fmt.Errorf("could not be kept: %w", err)
		case answer.End.Output != "":
			return fmt.Errorf("%w%s%s", answer.End.err(), server.OutputMark, answer.End.Output)
		case answer.Kind == noteEnded:
			return answer.End.err()
		case answer.Kind == noteDone:
			return nil
		}
	}
	return errors.New("refused the keeper's handshake")
}

func (c Client) prepare(ctx context.Context, spec launchSpec) (note, error) {
	conn, err := c.requestOrStart(ctx, request{Op: opPrepare, Spec: spec})
	if err != nil {
		return note{}, err
	}
	defer conn.close()
	return conn.await(ctx, busyTimeout)
}
