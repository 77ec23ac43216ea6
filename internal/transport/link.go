// Package transport is what a process tree, an HTTP endpoint and a kept process have in common:
// a [Link] to one instance of a server.
package transport

import (
	"context"
	"errors"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// A Dialer starts or reaches a new instance of one server, which will then be sent this handshake.
// The context bounds the dial alone.
type Dialer func(ctx context.Context, first handshake.Request) (Link, error)

// A Link carries messages to and from one server. Neither Send nor Flush ever waits for the
// server, and neither calls the receiver: callers hold their locks across both.
type Link interface {
	jsonrpc.Sink

	// Receive delivers what the server sends, until the link ends, and returns why it did:
	// never nil, and worded to follow the server's name ("exited with status 1").
	// It is called once. It may call r from several goroutines, but not after it has returned.
	Receive(r Receiver) error

	// Backlog returns how many bytes the server has yet to take.
	Backlog() int

	// Vitals looks at the server now. It may take a millisecond, so it is not for the relay's path.
	Vitals() Vitals

	// CloseInput tells the server that nothing more will come, and leaves it running.
	CloseInput()
	// Close ends the server and returns once it is gone. It may be called again, and concurrently.
	Close()
}

// A Process is a link to a server on this machine.
type Process interface{ PID() int }

// A Shared link leads to a server that others use too, so that Close only leaves it.
type Shared interface {
	// Condemn has the server ended for everyone once this link is closed. It does not wait.
	Condemn()
}

// A Receiver takes what comes back over a link. It is never sent a batch.
type Receiver interface {
	jsonrpc.Sink
	// Failed reports a request that will get no reply.
	Failed(jsonrpc.Failure)
}

// Vitals tell a slow server from a stuck one. What a link cannot know is zero.
type Vitals struct {
	PID        int
	CPU        time.Duration // used by the whole process tree
	LastOutput time.Time     // on either stream
}

// Output takes what a server prints besides messages, a line at a time. It must not block or keep line.
type Output interface {
	Stderr(line []byte)
	Noise(line []byte)
}

// Errors that a dial, a link or a failure may wrap, because they change what happens next.
var (
	// ErrCannotStart means that trying again at once is pointless, as with a command that does not exist.
	ErrCannotStart = errors.New("cannot start")
	// ErrNeedsLogin means that the server waits for the user to sign in.
	ErrNeedsLogin = errors.New("needs a login")
	// ErrSessionLost means that the server is well but has forgotten us. The link ends, and
	// its unsent requests may go over the next one.
	ErrSessionLost = errors.New("lost the session")
	// ErrHung means that the process was still there but could take no more calls. A new one is worth starting at once.
	ErrHung = errors.New("hung")
)

// An ExitError is the end of a server's process.
type ExitError struct {
	Status int    // as a shell would give it: 128 plus the number of a signal
	How    string // "exited with status 1", "was killed by signal 9 (killed)"
}

func (e *ExitError) Error() string { return e.How }
