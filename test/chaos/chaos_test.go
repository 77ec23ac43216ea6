//go:build linux

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

const (
	callers      = 8
	callsPerKill = 100
)

func TestChaos(t *testing.T) {
	kills := 12
	if *long {
		kills = 1000
	}
	// All at once, whatever -parallel says: most of a run is waiting for timeouts.
	var runs sync.WaitGroup
	for front, open := range map[string]func(*stage) []client{"shim": openShims, "gateway": openGateways, "http": openHTTP} {
		for _, mode := range []server.StartMode{server.Fresh, server.Lazy, server.Spare, server.Shared} {
			runs.Go(func() {
				t.Run(front+"/"+string(mode), func(t *testing.T) {
					s := newStage(t, mode)
					(&run{stage: s, clients: open(s)}).play(kills)
				})
			})
		}
	}
	runs.Wait()
}

// A client is one conversation with preheat. It is safe for concurrent use.
type client interface {
	tools() []string
	// request returns the answer, or false after cancelling the request because ctx has ended.
	// It fails the test if there is a second answer.
	request(ctx context.Context, id int64, method string, params jsonrpc.Value) (jsonrpc.Message, bool)
	pause(d time.Duration) // reads nothing for so long
	pid() int              // of the preheat that it talks to
	rest()                 // lets go of idle connections
	close()
}

// A run is the chaos on one front in one start mode.
type run struct {
	*stage
	clients []client
	acts    uint64

	lastID atomic.Int64
	unsent sync.Map // the marks of the calls that were said not to have been sent

	calls, served, refused, repeated, cancelled       atomic.Int64
	kills, keeperKills, freezes, hangs, stops, pauses atomic.Int64
	freezing                                          atomic.Bool
}

func (r *run) play(kills int) {
	t := r.t
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d; the end of the log:\n%s", *seed, r.lastLog())
		}
	})
	r.assertPausesAreHarmless()
	// The keeper is spared in the last act, so that its own growth can be seen.
	r.act(kills/6, true)
	r.rejoinKeeper()
	early := r.measure(r.fronts)
	r.act(kills/2, true)
	keepers := r.pinKeeper()
	r.act(kills/2+kills/6, false)
	r.rejoinKeeper()
	middle := r.measure(keepers)
	r.act(kills, false)
	r.rejoinKeeper() // A session that found the keeper stopped has started a server of its own, and holds its pipes.
	growth := r.assertFlat(r.fronts, early) + r.assertFlat(keepers, middle)

	if r.mode != server.Lazy && len(r.guardians()) == 0 { // A lazy server may be at rest.
		t.Error("no guardian is seen while servers run, so none could be seen left over")
	}
	for _, c := range r.clients {
		c.close()
	}
	r.assertNothingLeft()
	ran := r.assertRanAsSaid()
	// Without this, a preheat that refused everything would pass.
	if r.served.Load() < r.calls.Load()/4 || ran < r.served.Load() {
		t.Errorf("of %d calls only %d were served, and %d ran", r.calls.Load(), r.served.Load(), ran)
	}
	if r.mode.Kept() && r.keeperKills.Load() == 0 {
		t.Error("the keeper was never killed")
	}
	if r.hangs.Load() == 0 || r.stops.Load() == 0 || r.pauses.Load() == 0 {
		t.Error("one kind of fault never happened")
	}
	t.Logf("%d calls: %d served, %d answered with an error, %d cancelled, %d sent again after lost state",
		r.calls.Load(), r.served.Load(), r.refused.Load(), r.cancelled.Load(), r.repeated.Load())
	t.Logf("%d server kills, %d keeper kills, %d freezes, %d hangs, %d stops, %d client pauses%s",
		r.kills.Load(), r.keeperKills.Load(), r.freezes.Load(), r.hangs.Load(), r.stops.Load(), r.pauses.Load(), growth)
}

// act has all callers call until the run has seen this many kills and their share of calls,
// and then waits for every server to serve again.
func (r *run) act(kills int, killKeeper bool) {
	r.acts++
	endStalls := r.beginStalls()
	var all sync.WaitGroup
	for n := range uint64(callers) {
		all.Go(func() {
			random := rand.New(rand.NewPCG(*seed, r.acts*callers+n))
			for !r.t.Failed() && (r.kills.Load() < int64(kills) || r.calls.Load() < int64(kills)*callsPerKill) {
				if r.calls.Load() > int64(kills)*callsPerKill*100 {
					r.t.Error("the servers have stopped serving")
				}
				pid := r.misbehave(random)
				due := r.kills.Load()
				if pid != 0 && due < r.calls.Load()/callsPerKill && r.kills.CompareAndSwap(due, due+1) {
					r.strike(pid, killKeeper && r.keeperKills.Load() <= due/4)
				}
			}
		})
	}
	all.Wait()
	endStalls()
	if r.t.Failed() {
		r.t.FailNow()
	}
	r.settle()
}

// strike kills a server that has just answered, and perhaps the keeper.
func (r *run) strike(server int, keeperToo bool) {
	if !r.kill(server) {
		r.kills.Add(-1)
	}
	if r.mode.Kept() && keeperToo && slices.ContainsFunc(r.keepers(), r.kill) {
		r.keeperKills.Add(1)
	}
}

// misbehave makes one call of a random kind, and returns the process that served it, if one did.
func (r *run) misbehave(random *rand.Rand) (pid int) {
	c := r.clients[random.IntN(len(r.clients))]
	tool := c.tools()[random.IntN(len(c.tools()))]
	timeout := testkit.Patience
	soon := time.Duration(random.IntN(3000)) * time.Microsecond
	var arguments string
	switch dice := random.IntN(1000); {
	case dice < 30:
		arguments = fmt.Sprintf(`{"stdout":%s,"stderr":"a warning"}`, jsonrpc.String(noise[random.IntN(len(noise))]))
	case dice < 80:
		arguments = `{"sleep_ms":2,"progress":2}`
	case dice < 90:
		arguments = fmt.Sprintf(`{"padding":%d}`, random.IntN(5000))
	case dice < 92: // This fills the pipe of a client that has paused.
		arguments = `{"padding":70000}`
	case dice < 97:
		arguments = `{"notify":"notifications/tools/list_changed"}`
	case dice < 125: // The cancellation races the answer.
		arguments = `{"sleep_ms":1}`
		timeout = soon
	case dice < 135:
		arguments = `{"hang":true}`
		timeout = soon
	case dice < 137:
		arguments = `{"hang":true}`
	case dice < 138:
		arguments = `{"crash":1}`
	case r.acts == 2 && r.freezes.Load() <= r.calls.Load()/10_000 && r.freezing.CompareAndSwap(false, true):
		defer r.freezing.Store(false)
		r.freezes.Add(1)
		arguments = `{"freeze":true}`
	default:
		arguments = "{}"
	}
	return r.call(c, tool, arguments, timeout)
}

var noise = []string{
	"Listening on stdio",
	`{"level":"info","id":1,"result":"a log line"}`,
	`{"jsonrpc":"2.0","id":987654321,"result":{}}`,
	`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":`,
	"\x1b[32mready\x1b[0m",
	"[1,2,3]",
}

// call makes one call, and returns the process that served it, if one did. Like a model, it sends a
// call again that was refused only to say that the server's state is lost.
func (r *run) call(c client, tool, arguments string, timeout time.Duration) (pid int) {
	mark := "call " + strconv.FormatInt(r.calls.Add(1), 10)
	// The argument "padding" makes the call and its result longer by so many bytes.
	padding, _ := jsonrpc.Value(arguments).Get("padding").Int()
	echo := mark + strings.Repeat(" ", int(padding))
	params := jsonrpc.Value(testkit.CallParams(tool, arguments)).
		Set(jsonrpc.String(echo), "arguments", "echo").Set(jsonrpc.True, "arguments", "pid")
	reply, answered := r.request(c, params, timeout)
	if strings.Contains(string(reply.Body.Get(mcp.Meta, mcp.MetaMissing)), "its state is lost") {
		r.repeated.Add(1)
		reply, answered = r.request(c, params, timeout)
	}
	lines := strings.Split(testkit.Text(reply.Body), "\n")
	switch {
	case !answered && timeout == testkit.Patience:
		r.t.Errorf("%s to %s got no answer: %.100s", mark, tool, arguments)
	case !answered:
		r.cancelled.Add(1)
	case reply.Body.Get(mcp.Meta, mcp.MetaMissing) != nil:
		r.refused.Add(1)
		if strings.Contains(lines[0], "was not sent.") {
			r.unsent.Store(mark, true)
		}
		time.Sleep(time.Millisecond) // A refusal is quick, and would use the calls up while a server is down.
	case lines[0] != echo || len(lines) < 2:
		r.t.Errorf("%s to %s got %.300s", mark, tool, reply.Bytes())
	default:
		r.served.Add(1)
		pid, _ = strconv.Atoi(lines[1])
	}
	return pid
}

func (r *run) request(c client, params jsonrpc.Value, timeout time.Duration) (jsonrpc.Message, bool) {
	id := r.lastID.Add(1)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return c.request(ctx, id, mcp.CallTool, params.Set(jsonrpc.Int(id), mcp.Meta, mcp.MetaProgressToken))
}

// settle waits until every server serves every client.
func (r *run) settle() {
	for _, c := range r.clients {
		for _, tool := range c.tools() {
			r.awaitService(c, tool)
		}
		c.rest()
	}
}

// awaitService calls a tool until it serves, and returns the process that did.
func (r *run) awaitService(c client, tool string) (pid int) {
	testkit.Eventually(r.t, tool+" serves again", func() bool {
		pid = r.call(c, tool, "{}", testkit.Patience)
		return pid != 0 || r.t.Failed()
	})
	return pid
}

// rejoinKeeper brings a run whose keeper was killed back to the state that later ones are compared with.
// A session finds the new keeper at a server's next restart, and gets a spare at the one after.
func (r *run) rejoinKeeper() {
	if !r.mode.Kept() {
		return
	}
	for range 2 {
		for _, c := range r.clients {
			for _, tool := range c.tools() {
				r.call(c, tool, `{"crash":1}`, testkit.Patience)
				r.settle()
			}
		}
	}
}

// assertRanAsSaid checks that no call ran twice, and none that was said to be unsent. It returns how many ran.
func (r *run) assertRanAsSaid() (ran int64) {
	seen := map[string]bool{}
	for _, m := range r.record.Received(mcp.CallTool) {
		mark := strings.TrimSpace(m.Body.Get("arguments", "echo").Text())
		if seen[mark] {
			r.t.Errorf("%s ran twice", mark)
		}
		if _, unsent := r.unsent.Load(mark); unsent {
			r.t.Errorf("%s ran, and the client was told that it was not sent", mark)
		}
		seen[mark] = true
	}
	return int64(len(seen))
}
