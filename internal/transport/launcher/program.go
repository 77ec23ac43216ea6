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
	previous *proc.Process // the last start, if that skipped the launcher
}

// A choice is the outcome of looking for a server's installed program.
type choice struct {
	invocation *invocation // nil if the command is not understood
	found      installation
	err        error // why the command runs as it is written

	// unlock lets go of a copy in the store. Until then, or until the choice is collected, no update removes it.
	unlock func()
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
		p.choice = v.choose(v.serves)
	}
	return p.choice
}

func (v *invocation) choose(usable func(installation) bool) *choice {
	c := &choice{invocation: v}
	c.found, c.err = v.locate(usable)
	if c.found.folder != "" {
		c.unlock, _ = state.TrySharedLock(filepath.Join(c.found.folder, wholeFile)) // a read-only store loses no copy
	}
	return c
}

// serves reports whether a copy may serve this entry's new sessions.
func (v *invocation) serves(found installation) bool {
	return found.folder == "" || exists(v.servesFile(found))
}

func (v *invocation) servesFile(found installation) string {
	return filepath.Join(found.folder, servesPrefix+v.server.ID())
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
}

// Start is [proc.Start] for the installed program. It runs the command as it is written if there is
// no such program, if that cannot be started, or if it ended the last time without a word.
func (p *Program) Start(out transport.Output) (*proc.Process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	process, err := p.startInstalled(out)
	if p.onlyInstalled {
		return process, err
	}
	p.previous = process
	if err == nil {
		return process, nil
	}
	if !errors.Is(err, errNotSkipped) {
		note := fmt.Sprintf("preheat: the command runs as it is written, through %s: %v", Read(p.server.Command).Name, err)
		out.Stderr([]byte(note))
	}
	return proc.Start(p.server, out)
}

func (p *Program) startInstalled(out transport.Output) (*proc.Process, error) {
	if p.previous != nil && !p.previous.Spoke() {
		return nil, errors.New("the installed program ended without an answer")
	}
	c := p.choose()
	if c.err != nil {
		return nil, c.err
	}
	s, err := c.invocation.command(c.found)
	if err != nil {
		return nil, err
	}
	return proc.Start(s, out)
}
