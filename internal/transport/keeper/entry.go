package keeper

import (
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// An entry is one configured server, by name and command, with the processes kept for it.
type entry struct {
	keeper *daemon
	name   string

	// mu is held while a process is started or ended, so that a new one never meets the lock or
	// the port of the one that it replaces. Methods in this file expect it.
	mu             sync.Mutex
	kept           []*keptProcess
	sessions       int            // that run a process of their own, and are to be followed by a spare
	spareDue       bool           // one of them has ended well
	sessionHistory sessionHistory // tell whom that spare is for
	stops          int            // how often the user has said stop
}

// find returns the process that fits, and drops what stands in the way of a new one.
func (e *entry) find(wanted snapshot) (found *keptProcess) {
	for _, k := range slices.Clone(e.kept) {
		misfit := k.misfit(wanted)
		switch {
		case k.life.Err() != nil:
			e.drop(k, "")
		case misfit == "":
			found, k.superseded = k, ""
		case k.Start == server.Spare || k.Start != wanted.Start || k.staleness(wanted) != "":
			e.supersede(k, "was dropped: "+misfit)
		}
	}
	return found
}

// supersede drops a process as soon as no session uses it.
func (e *entry) supersede(k *keptProcess, why string) {
	if k.superseded = why; k.sessions == 0 {
		e.drop(k, why)
	}
}

// ensure returns a process that fits, which may have only just been started.
func (e *entry) ensure(wanted snapshot) (*keptProcess, error) {
	if k := e.find(wanted); k != nil {
		return k, nil
	}
	k, err := start(e, wanted)
	if err == nil {
		e.kept = append(e.kept, k)
		e.expire(k, wanted.Idle)
	}
	return k, err
}

// expire drops a process unless a session comes for it in time.
func (e *entry) expire(k *keptProcess, after time.Duration) {
	k.unusedUntil = time.Now().Add(after)
	if k.expiry != nil {
		k.expiry.Reset(after)
		return
	}
	k.expiry = time.AfterFunc(after, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if slices.Contains(e.kept, k) && k.sessions == 0 && !time.Now().Before(k.unusedUntil) {
			e.drop(k, "was dropped: it went unused for as long as --idle allows")
		}
	})
}

// drop ends a process, and returns once it is gone.
func (e *entry) drop(k *keptProcess, why string) {
	k.stop(why)
	e.forget(k)
}

func (e *entry) forget(k *keptProcess) {
	k.expiry.Stop()
	e.kept = slices.DeleteFunc(e.kept, func(other *keptProcess) bool { return other == k })
}

// stop ends all kept processes, and calls off the spare that was to follow the running sessions.
func (e *entry) stop(why string) (stopped []Stopped) {
	e.stops, e.spareDue, e.sessionHistory = e.stops+1, false, nil
	var all sync.WaitGroup
	for _, k := range e.kept {
		if k.life.Err() == nil {
			stopped = append(stopped, Stopped{e.name, k.Start, k.process.PID()})
		}
		k.expiry.Stop()
		all.Go(func() { k.stop(why) })
	}
	all.Wait()
	e.kept = nil
	return stopped
}

// makeWay gives up all that no session uses, for the keeper that follows.
func (e *entry) makeWay() {
	for _, k := range slices.Clone(e.kept) {
		e.supersede(k, "was dropped: preheat has been upgraded")
	}
}

// clear drops what no session uses.
func (e *entry) clear(why string) {
	for _, k := range slices.Clone(e.kept) {
		if k.sessions == 0 {
			e.drop(k, why)
		}
	}
}
