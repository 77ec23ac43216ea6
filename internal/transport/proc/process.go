// Package proc runs a local server: a process and all that it starts.
//
// Start with [Start]. The tree ends with [Process.Close] or with this program, however this
// program ends. What a server has detached on purpose is left alone.
package proc

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	// grace is how long a tree gets to leave after its input is closed, and again after SIGTERM.
	grace = 2 * time.Second
	// exitLag is how long after the end of its stdout a process may still be on its way out.
	exitLag = 250 * time.Millisecond
)

var (
	// ErrReleased is what Receive returns once the process has been handed over.
	ErrReleased = errors.New("was handed over to a session")

	errStopped      = errors.New("was stopped")
	errClosedStdout = errors.New("closed its stdout and kept running")
	errClosedStdin  = fmt.Errorf("%w: it closed its stdin and kept running", transport.ErrHung)
)

// A Process is a [transport.Link] to a server's process tree.
type Process struct {
	*jsonrpc.Writer

	// Shortcut says that the program runs in place of the server's command: see [transport.ErrShortcutFailed].
	// It is set before Receive is called.
	Shortcut bool

	tree           *tree
	stdin          *pipe
	stdout, stderr *outputPipe
	out            transport.Output

	exit   *transport.ExitError // the leader's; read only after exited is closed
	exited chan struct{}
	over   atomic.Bool // The server has ended or was given up, so its tree gets no time to leave by itself.

	hang atomic.Pointer[hang] // set once the server has been given up

	claimed  atomic.Bool   // Someone has taken on reading and closing stdout.
	received chan struct{} // closed once Receive has delivered its last message
	released atomic.Bool   // The pipes belong to a Handover.

	secrets    *secret.Set // A long line of stderr is never broken within one of these.
	stderrMu   sync.Mutex
	stderrDone chan struct{} // nil once stderr is no longer read

	closeInput, end sync.Once
}

// A hang is why a process that still runs was given up.
type hang struct {
	err    error
	unsent []jsonrpc.Message
}

// A shortcutError is an exit that is also a [transport.ErrShortcutFailed], in the words of the exit.
type shortcutError struct{ exit *transport.ExitError }

func (e shortcutError) Error() string   { return e.exit.Error() }
func (e shortcutError) Unwrap() []error { return []error{e.exit, transport.ErrShortcutFailed} }

// Start runs a server. If no second try could do better, the error wraps [transport.ErrCannotStart].
func Start(s server.Spec, out transport.Output) (*Process, error) { return startTree(s, out, true) }

// StartShim is [Start] for a preheat, which needs no guardian: it leaves with its parent by itself.
func StartShim(s server.Spec, out transport.Output) (*Process, error) {
	return startTree(s, out, false)
}

func startTree(s server.Spec, out transport.Output, guarded bool) (*Process, error) {
	argv, err := Resolve(s)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := stdio()
	if err != nil {
		return nil, fmt.Errorf("could not be given pipes: %w", err)
	}
	t, err := spawn(argv, s.Dir, Environment(s), theirs, guarded)
	closeAll(theirs...)
	if err != nil {
		closeAll(ours...)
		return nil, err
	}
	if t.unguarded != nil {
		out.Stderr(fmt.Appendf(nil, "preheat: the server may outlive a preheat that is killed: %v", t.unguarded))
	}
	return attach(s, t, ours, out), nil
}

func attach(s server.Spec, t *tree, stdio []*os.File, out transport.Output) *Process {
	p := &Process{
		Writer:   jsonrpc.NewOutbox(stdio[0]),
		tree:     t,
		stdin:    &pipe{file: stdio[0]},
		stdout:   &outputPipe{pipe: pipe{file: stdio[1]}},
		stderr:   &outputPipe{pipe: pipe{file: stdio[2]}},
		out:      out,
		secrets:  s.Secrets(),
		exited:   make(chan struct{}),
		received: make(chan struct{}),
	}
	p.OnError(p.inputFailed)
	p.readStderr()
	go p.watch()
	return p
}

// watch waits for the leader. Its end is the server's, even if a child still holds stdout,
// unless it was a launcher that has left a child to serve.
func (p *Process) watch() {
	p.exit = p.tree.wait()
	if p.exit.Status != 0 || !p.hasServingChild() {
		p.over.Store(true)
		p.stdout.cut()
	}
	close(p.exited)
}

func (p *Process) hasServingChild() bool {
	if held, err := hasReader(p.stdin.file); err == nil {
		return held
	}
	// Our end is closed, so go by whether the server has yet to speak.
	return !p.Spoke()
}

// inputFailed takes a failed write. As a rule the server has just exited. One that lives on can take
// no more calls, and is given up once it has stopped answering those that it has.
func (p *Process) inputFailed(_ error, unsent []jsonrpc.Message) {
	for {
		spoke := p.stdout.lastRead()
		select {
		case <-p.received:
			return
		case <-time.After(grace):
		}
		if p.stdout.lastRead().Equal(spoke) {
			p.giveUp(&hang{errClosedStdin, unsent})
			return
		}
	}
}

// GiveUp has Receive return err, for a server that has hung. Close then terminates it at once,
// since it would not notice the end of its input.
func (p *Process) GiveUp(err error) { p.giveUp(&hang{err: err}) }

func (p *Process) giveUp(h *hang) {
	if !p.released.Load() && !p.over.Load() && p.hang.CompareAndSwap(nil, h) {
		p.over.Store(true)
		p.stdout.cut()
	}
}

// reportUnsent tells the receiver of the requests that the server never got.
func (h *hang) reportUnsent(r transport.Receiver) {
	for _, m := range h.unsent {
		if m.Kind == jsonrpc.Request {
			r.Failed(jsonrpc.Failure{ID: m.ID, Err: h.err, Unsent: &m})
		}
	}
	r.Flush()
}

// Flush starts writing what was sent.
func (p *Process) Flush() {
	p.Writer.Flush()
	if p.Backlog() > 0 {
		p.stdin.widen()
	}
}

// Receive delivers the server's messages until it ends. By the time it returns, all that the
// server wrote to stderr has gone to the output.
func (p *Process) Receive(r transport.Receiver) error {
	if p.claimed.Swap(true) {
		return errStopped
	}
	err := transport.ReadStream(p.stdout, r, p.out.Noise)
	released := p.released.Load()
	if !released {
		closeAll(p.stdout.file)
	}
	close(p.received)
	if released {
		return ErrReleased
	}
	defer p.flushStderr(true)
	if h := p.hang.Load(); h != nil {
		h.reportUnsent(r)
		return h.err
	}
	if err != nil {
		return fmt.Errorf("could not be read: %w", err)
	}
	select {
	case <-p.exited:
		p.over.Store(true)
		if p.Shortcut && p.FailedSilently() {
			return shortcutError{p.exit}
		}
		return p.exit
	case <-time.After(exitLag):
		return errClosedStdout
	}
}

func (p *Process) readStderr() {
	done := make(chan struct{})
	p.stderrDone = done
	go func() {
		defer close(done)
		eachLine(p.stderr, p.secrets, p.out.Stderr)
	}()
}

// flushStderr returns once all that is in stderr now has gone to the output.
func (p *Process) flushStderr(resume bool) {
	p.stderrMu.Lock()
	defer p.stderrMu.Unlock()
	if p.stderrDone == nil {
		return
	}
	p.stderr.cut()
	<-p.stderrDone
	p.stderrDone = nil
	if resume {
		p.readStderr()
	}
}

// PID returns the id of the process that was started.
func (p *Process) PID() int { return p.tree.pid }

// Spoke reports whether anything has been read from the server's stdout.
func (p *Process) Spoke() bool { return !p.stdout.lastRead().IsZero() }

// Vitals looks at the tree now.
func (p *Process) Vitals() transport.Vitals {
	last := p.stdout.lastRead()
	if other := p.stderr.lastRead(); other.After(last) {
		last = other
	}
	return transport.Vitals{PID: p.tree.pid, CPU: CPU(p.tree.pid), LastOutput: last}
}

// CloseInput closes the server's stdin once all that was sent has been written. It does not wait.
func (p *Process) CloseInput() {
	p.closeInput.Do(func() {
		go func() {
			_ = p.Finish() // A server that has stopped reading has no use for the rest.
			closeAll(p.stdin.file)
		}()
	})
}

// Close ends the tree: it closes stdin, then terminates, then kills, and returns as soon as
// nothing is left. What a dead server left behind is terminated at once.
func (p *Process) Close() {
	p.end.Do(func() {
		p.CloseInput()
		if p.over.Load() || !p.awaitGone() {
			p.tree.terminate()
			if !p.awaitGone() {
				p.tree.kill()
				p.awaitGone() // This is bounded too, since a process that is stuck in the kernel cannot be helped.
			}
		}
		p.tree.dismiss()
		p.flushStderr(false)
		closeAll(p.stdin.file, p.stderr.file)
		p.stdout.cut()
		if !p.claimed.Swap(true) {
			closeAll(p.stdout.file)
			close(p.received)
		}
	})
}

// awaitGone reports whether the tree has ended within the grace.
func (p *Process) awaitGone() bool {
	deadline := time.After(grace)
	select {
	case <-p.exited:
	case <-deadline:
		return false
	}
	// No system tells of the end of a group whose members are not our children.
	for pause := 200 * time.Microsecond; p.tree.alive(); pause = min(2*pause, 20*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-deadline:
			return false
		}
	}
	return true
}

func exitedWith(status int) *transport.ExitError {
	return &transport.ExitError{Status: status, How: fmt.Sprintf("exited with status %d", status)}
}
