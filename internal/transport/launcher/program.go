// Package launcher runs the program that npx would run, without npx, which takes more time and
// memory than most servers do and which waits for the registry at every start.
//
// Start with [Find]. It follows npm's own steps with what is on disk, and leaves to npm all that
// needs the registry: see [Update]. A command that it does not fully understand runs as it is written.
// [Read] is the one reading of launcher lines, for those who only need to know the package.
package launcher

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// A Program is what a server's command runs in one session. It stays with the version that it first
// finds, until [Program.Renew]. Its methods may be called concurrently.
type Program struct {
	server server.Spec
	home   state.Dir

	// onlyInstalled is for the trial of one version, where the command as it is written would run another.
	onlyInstalled bool

	mu       sync.Mutex
	choice   *choice       // nil until it is needed
	previous *proc.Process // the last start
	// failures counts the starts that failed without a word. After one, the command runs as it is written.
	// If that fails too, the fault is the server's, and the installed program is as good and starts sooner.
	failures int
}

// A choice is the outcome of looking for a server's installed program.
type choice struct {
	invocation *invocation // nil if the command is not understood
	found      installation
	err        error // why the command runs as it is written

	// unlock lets go of a copy in the store. Until then, or until the choice is collected, no update removes it.
	unlock func()
}

func (c *choice) release() {
	if c.unlock != nil {
		c.unlock()
	}
}

// Find returns the program of a local server. It does no work until the program is used.
func Find(s server.Spec, home state.Dir) *Program { return &Program{server: s, home: home} }

// choose returns the session's choice. It looks again while there is nothing to stay with,
// since the first start has npx install the package. The caller holds p.mu.
func (p *Program) choose() *choice {
	if p.choice != nil && !errors.Is(p.choice.err, errNotInstalled) {
		return p.choice
	}
	v, err := newInvocation(p.server, p.home)
	if err != nil {
		p.choice = &choice{err: err}
	} else {
		p.choice = v.choose(v.serving)
	}
	return p.choice
}

func (v *invocation) choose(pick picker) *choice {
	c := &choice{invocation: v}
	c.found, c.err = v.locate(pick)
	if c.found.folder != "" {
		c.unlock, _ = state.TrySharedLock(filepath.Join(c.found.folder, wholeFile)) // a read-only store loses no copy
	}
	return c
}

// Identity names the package and the version that [Program.Start] runs, such as "pkg@1.2.3".
// It is "" for a command that runs as it is written, which may change once npx has installed the package.
func (p *Program) Identity() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.choose()
	if c.err != nil {
		return ""
	}
	return c.found.identity()
}

// Renew lets the next start take the version that a new session would.
func (p *Program) Renew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.choice = nil // the running server may still need its copy, so the lock is left to the collector
	p.previous = nil
	p.failures = 0
}

// Start is [proc.Start] for the installed program. It runs the command as it is written if there is
// no such program, or if that has failed without a word: see [transport.ErrShortcutFailed].
func (p *Program) Start(out transport.Output) (*proc.Process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.previous != nil && p.previous.FailedSilently() {
		p.failures++
	}
	process, err := p.startInstalled(out)
	if err != nil && !p.onlyInstalled {
		if !errors.Is(err, errNotSkipped) {
			out.Stderr(fmt.Appendf(nil, "preheat: %s is not skipped this time: %v", Read(p.server.Command).Name, err))
		}
		process, err = proc.Start(p.server, out)
	}
	p.previous = process
	return process, err
}

func (p *Program) startInstalled(out transport.Output) (*proc.Process, error) {
	c := p.choose()
	if c.err != nil {
		return nil, c.err
	}
	if p.failures == 1 && !p.onlyInstalled {
		return nil, errors.New("the last start ended without an answer")
	}
	s, err := c.invocation.command(c.found)
	if err != nil {
		return nil, err
	}
	if p.onlyInstalled {
		return proc.Start(s, out)
	}
	process, err := proc.Start(s, out)
	if err != nil {
		return nil, err
	}
	process.Shortcut = p.failures == 0
	c.invocation.recordUse(c.found)
	return process, nil
}
