package keeper

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// An entry is one configured server, by name and command, with the processes kept for it.
// The methods in this file expect its lock.
type entry struct {
	daemon *daemon
	name   string

	// mu is held while a process is started or ended, so that a new one never meets the lock or
	// the port of the one that it replaces.
	mu        sync.Mutex
	kept      []*keptProcess // spare and shared ones
	finishing []*boot
	failed    *keptProcess // the last one, if it ended by itself before it was ready

	sessions int            // that run a process of their own, and are to be followed by a spare
	spareDue bool           // One of them has ended well.
	overlaps bool           // The spare that is due need not wait for the sessions to end.
	runsOnce bool           // A spare has been seen to displace a session's process, so none is booted beside one.
	history  sessionHistory // tells whom that spare is for

	// unstopped ends when the user says stop, which calls off whatever was begun before.
	unstopped context.Context
	callOff   context.CancelFunc
}

// untilStop returns a context that ends with the next `preheat stop` of the entry.
func (e *entry) untilStop() context.Context {
	if e.unstopped == nil || e.unstopped.Err() != nil {
		e.unstopped, e.callOff = context.WithCancel(context.Background())
	}
	return e.unstopped
}

// find returns the process that fits, and drops what stands in the way of a new one.
func (e *entry) find(wanted snapshot) (found *keptProcess) {
	for _, p := range slices.Clone(e.kept) {
		misfit := p.misfit(wanted)
		if p.Start != wanted.Start {
			misfit = "its start mode has changed"
		}
		switch {
		case p.life.Err() != nil:
			e.drop(p, "")
		case p.retired:
		case misfit == "":
			found = p
			p.superseded = ""
		case p.Start == server.Spare || p.Start != wanted.Start || p.staleness(wanted) != "":
			e.supersede(p, "was dropped: "+misfit)
		}
	}
	return found
}

// supersede drops a process as soon as no session uses it, unless one that it fits comes first.
func (e *entry) supersede(p *keptProcess, why string) {
	p.superseded = why
	if p.sessions == 0 {
		e.drop(p, why)
	}
}

// retire drops a process as soon as no session uses it, and gives it to no new one.
func (e *entry) retire(p *keptProcess, why string) {
	p.retired = true
	e.supersede(p, why)
}

func (e *entry) retireAll(why string) {
	for _, p := range slices.Clone(e.kept) {
		e.retire(p, why)
	}
}

// ensure returns a process that fits, which may have only just been started.
func (e *entry) ensure(wanted snapshot) (*keptProcess, error) {
	found := e.find(wanted)
	if found != nil {
		return found, nil
	}
	// The program that has just failed knows to run its command as it is written this time.
	if e.failed != nil && e.failed.misfit(wanted) == "" {
		wanted.program = e.failed.program
	}
	e.failed = nil
	p, err := e.start(wanted)
	if err != nil {
		return nil, err
	}
	e.kept = append(e.kept, p)
	e.expire(p, wanted.Idle)
	return p, nil
}

// expire drops a process unless a session comes for it in time.
func (e *entry) expire(p *keptProcess, after time.Duration) {
	p.unusedUntil = time.Now().Add(after)
	if p.expiry != nil {
		p.expiry.Reset(after)
		return
	}
	p.expiry = time.AfterFunc(after, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if slices.Contains(e.kept, p) && p.sessions == 0 && !time.Now().Before(p.unusedUntil) {
			e.drop(p, "was dropped: it went unused for as long as --idle allows")
		}
	})
}

// drop ends a process, and returns once it is gone.
func (e *entry) drop(p *keptProcess, why string) {
	p.stop(why)
	e.forget(p)
}

func (e *entry) dropUnused(why string) {
	for _, p := range slices.Clone(e.kept) {
		if p.sessions == 0 {
			e.drop(p, why)
		}
	}
}

// forget takes a process off the list, and leaves it running.
func (e *entry) forget(p *keptProcess) {
	i := slices.Index(e.kept, p)
	if i < 0 {
		return
	}
	e.kept = slices.Delete(e.kept, i, i+1)
	p.expiry.Stop()
	if p.life.Err() != nil && !p.isReady() {
		e.failed = p
	}
}

// stop ends all of the entry's processes, and calls off the spare that was to follow the running sessions.
func (e *entry) stop(why string) (stopped []Stopped) {
	if e.callOff != nil {
		e.callOff()
	}
	e.spareDue = false
	e.history = nil
	var all sync.WaitGroup
	for _, p := range e.kept {
		if p.life.Err() == nil {
			stopped = append(stopped, Stopped{e.name, p.Start, p.process.PID()})
		}
		p.expiry.Stop()
		all.Go(func() { p.stop(why) })
	}
	stopped = append(stopped, e.stopFinishing(why)...)
	all.Wait()
	e.kept = nil
	return stopped
}
