package auto

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// pauses are the times between looks at a ready server. They grow and then end, so that an idle session sleeps.
var pauses = [...]time.Duration{
	200 * time.Millisecond, 300 * time.Millisecond, 500 * time.Millisecond, time.Second, 2 * time.Second,
	4 * time.Second, 12 * time.Second, 40 * time.Second, 4 * time.Minute,
}

const (
	// A runtime goes on compiling and collecting garbage for a while, which is no work of the server's.
	// It is allowed idleCPU, and one part in idleShare of the time.
	idleCPU   = 150 * time.Millisecond
	idleShare = 200
	// lastWords is how long after it became ready a server may still print that it has.
	lastWords = time.Second
)

// An observer watches a server until the session first uses it. What it does after that may be the work of a call.
type observer struct {
	used    atomic.Bool
	asked   atomic.Bool // It has had to do with a request since the last look.
	spoken  atomic.Bool // It has sent a message of its own.
	working sync.WaitGroup

	stop chan struct{} // ends the looks at the present process; nil if there are none
}

// The methods below tell the chooser what its server does. None blocks, and they must not be called concurrently.

// Sent reports a request to the server.
func (c *Chooser) Sent(method string) {
	if c == nil || c.observer.used.Load() {
		return
	}
	switch mcp.Lookup(method).Kind {
	case mcp.KindHandshake, mcp.KindPing, mcp.KindList, mcp.KindSetting:
		c.observer.asked.Store(true)
	default:
		c.observer.used.Store(true)
		c.Gone()
	}
}

// Received reports a message from the server.
func (c *Chooser) Received(m jsonrpc.Message) {
	if c == nil || c.observer.used.Load() {
		return
	}
	switch m.Method {
	case "", mcp.Acknowledged, mcp.Progress, mcp.Cancelled, mcp.ListRoots: // All but the last belong to a request.
		c.observer.asked.Store(true)
	default:
		if !c.observer.spoken.Swap(true) {
			c.observer.working.Go(func() { c.record.note(sawMessage) })
		}
	}
}

// Ready reports that a process of the server can take calls.
func (c *Chooser) Ready(link transport.Link) {
	if c == nil || c.server.URL != "" || c.observer.used.Load() {
		return
	}
	c.Gone()
	stop := make(chan struct{})
	c.observer.stop = stop
	w := watch{observer: &c.observer, vitals: link.Vitals, inspect: inspect, note: c.record.note, stop: stop}
	c.observer.working.Go(w.run)
}

// Gone reports that the process has ended, or is about to.
func (c *Chooser) Gone() {
	if c != nil && c.observer.stop != nil {
		close(c.observer.stop)
		c.observer.stop = nil
	}
}

// Wait returns once all that was seen is on disk. It follows the last [Chooser.Gone].
func (c *Chooser) Wait() {
	if c != nil {
		c.observer.working.Wait()
	}
}

// inspect looks into a process and all that it has started.
func inspect(pid int) sign {
	holdings, err := proc.Holds(pid)
	switch {
	case err != nil:
		return sawNothing
	case holdings.Port:
		return sawListener
	case slices.ContainsFunc(proc.Programs(pid), runsElsewhere):
		return sawClient
	}
	return looked
}

// A watch is the looks at one process.
type watch struct {
	*observer
	vitals  func() transport.Vitals
	inspect func(pid int) sign
	note    func(sign)
	stop    <-chan struct{}

	ready time.Time
	last  transport.Vitals
	spent time.Duration // of CPU time, in pauses without a request
}

func (w *watch) run() {
	w.ready = time.Now()
	w.asked.Store(false)
	w.last = w.vitals()
	seen := w.inspect(w.last.PID)
	if seen != sawNothing {
		w.note(seen)
	}
	for _, pause := range pauses {
		if seen == sawListener || seen == sawClient || !w.sleep(pause) {
			return
		}
		seen = w.look()
		// A process that was ending may have looked like one that cannot be looked into.
		if seen == sawNothing && !w.sleep(pause) || w.used.Load() {
			return
		}
		if seen != looked {
			w.note(seen)
			return
		}
	}
}

// sleep reports whether the process is still to be watched after a pause.
func (w *watch) sleep(pause time.Duration) bool {
	select {
	case <-w.stop:
		return false
	case <-time.After(pause):
		return true
	}
}

func (w *watch) look() sign {
	now := w.vitals()
	before := w.last
	w.last = now
	if !w.asked.Swap(false) {
		w.spent += max(now.CPU-before.CPU, 0)
		printed := now.LastOutput.After(before.LastOutput) && now.LastOutput.Sub(w.ready) > lastWords
		if printed || w.spent > idleCPU+time.Since(w.ready)/idleShare {
			return sawWork
		}
	}
	return w.inspect(now.PID)
}
