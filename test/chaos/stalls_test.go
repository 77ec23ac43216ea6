//go:build linux

package chaos_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// beginStalls holds up one party after another, until the function that it returns is called.
// No process that is to go on is left stopped after that.
func (r *run) beginStalls() (end func()) {
	ctx, cancel := context.WithCancel(context.Background())
	random := rand.New(rand.NewPCG(*seed, ^r.acts))
	stalls := []func(*rand.Rand){r.stopAnyProcess, r.pauseAClient, r.stopAnyProcess, r.stopAnyProcess}
	if r.acts == 2 {
		// A hang costs seconds, so one act has them all.
		stalls = append([]func(*rand.Rand){r.hangAServer}, slices.Repeat(stalls, 4)...)
	}
	var stalling sync.WaitGroup
	stalling.Go(func() {
		for round := 0; round < 2 || ctx.Err() == nil; round++ {
			stalls[round%len(stalls)](random)
			select {
			case <-time.After(callTimeout):
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		stalling.Wait()
	}
}

// stallTime is short as a rule, and sometimes long enough for a server to be taken for hung.
func stallTime(random *rand.Rand) time.Duration {
	longest := callTimeout / 5
	if random.IntN(4) == 0 {
		longest = 3 * callTimeout
	}
	return time.Duration(random.Int64N(int64(longest)))
}

// stopAnyProcess stops a front, a keeper, a guardian or a server for a while, as Ctrl-Z or a debugger would.
func (r *run) stopAnyProcess(random *rand.Rand) {
	all := append(r.processes(), r.guardians()...)
	r.stopFor(all[random.IntN(len(all))], stallTime(random))
}

func (r *run) stopFor(pid int, d time.Duration) {
	stopped := r.signal(pid, syscall.SIGSTOP)
	if stopped {
		r.stops.Add(1)
		time.Sleep(d)
		r.signal(pid, syscall.SIGCONT)
	}
}

func (r *run) pauseAClient(random *rand.Rand) {
	r.pauses.Add(1)
	r.clients[random.IntN(len(r.clients))].pause(stallTime(random))
}

// hangAServer stops a server for good, be it in use, booting or a spare. preheat has to notice and end it.
func (r *run) hangAServer(random *rand.Rand) {
	for stopped := false; !stopped && !r.t.Failed(); {
		// A call makes sure that there is one.
		r.call(r.clients[0], r.clients[0].tools()[0], "{}", testkit.Patience)
		all := r.servers()
		stopped = len(all) > 0 && r.signal(all[random.IntN(len(all))], syscall.SIGSTOP)
	}
	r.hangs.Add(1)
}

// assertPausesAreHarmless holds up a client, and then its preheat, for longer than it takes to find
// a server hung. A call is in flight each time, and the same process must serve the next.
func (r *run) assertPausesAreHarmless() {
	if r.mode == server.Lazy {
		return // It rightly stops a server that goes unused for so long.
	}
	const pause = 3 * callTimeout
	c := r.clients[0]
	tool := c.tools()[0]
	r.settle()
	before := r.awaitService(c, tool)
	for who, holdUp := range map[string]func(){
		"client":  func() { c.pause(pause) },
		"preheat": func() { r.stopFor(c.pid(), pause) },
	} {
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() { r.call(c, tool, `{"sleep_ms":50,"padding":100000}`, testkit.Patience) })
		}
		time.Sleep(25 * time.Millisecond)
		holdUp()
		calls.Wait()
		after := r.awaitService(c, tool)
		if after != before {
			r.t.Errorf("a pause of the %s got the healthy server %d replaced by %d", who, before, after)
		}
	}
}
