package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	// mostAtOnce bounds the servers that are started side by side.
	mostAtOnce = 16
	// shutdownReserve is kept back from the limit, to try an unanswered server again and to end it.
	shutdownReserve = 3 * time.Second
	// flushWait is how soon after its input closes an answer must come to have sat in a buffer.
	flushWait = time.Second
)

// An outcome is how a start ended.
type outcome uint8

const (
	untried  outcome = iota // the time was up, or the user ended the run
	listed                  // it answered the handshake and tools/list
	failed                  // it exited or refused, as err says
	silent                  // it neither answered nor showed signs of work
	busy                    // it had not answered, and was still at work
	late                    // it answered just as its input was closed, which may be chance
	buffered                // it did so twice, and far sooner when its input was closed sooner
)

// An observation is what one start of a server showed.
type observation struct {
	spec server.Spec

	outcome outcome
	took    time.Duration
	rushed  bool   // it had to wait for other servers, and so got less than half of the time
	awaited string // the request that failed or got no answer
	err     error

	era        mcp.Era
	answer     jsonrpc.Value // the result of the handshake
	tools      jsonrpc.Value // the result of tools/list
	memory     int64
	noise      inspect.Noise
	lastOutput []string
}

// observeAll starts each distinct server once. Those in one [inspect.Lane] go one at a time, and lanes run side by side.
func observeAll(ctx context.Context, targets []*target, o Options) {
	lanes := planLanes(targets)
	progress := newProgress(slices.Concat(lanes...), o.Progress)
	end := time.Now().Add(o.Limit - o.Limit/50) // the report takes a moment too
	fullTime := o.Limit - min(max(shutdownReserve, o.Limit/8), o.Limit/3)
	lastAnswer := time.Now().Add(fullTime)
	var running errgroup.Group
	running.SetLimit(mostAtOnce)
	for _, lane := range lanes {
		running.Go(func() error {
			for i, start := range lane {
				timeout := time.Until(lastAnswer)
				if timeout <= 0 || ctx.Err() != nil {
					break
				}
				if i < len(lane)-1 { // one that hangs must leave some time to those behind it
					timeout -= timeout / 3
				}
				start.rushed = timeout < fullTime/2
				start.watch(ctx, o.Direct, timeout, end)
				progress.finish(start)
			}
			return nil
		})
	}
	_ = running.Wait() // a lane has no error to give
}

// planLanes gives each target that can be started an observation, which it shares with those that run the same server.
func planLanes(targets []*target) [][]*observation {
	var lanes [][]*observation
	laneIndex := map[string]int{}
	distinct := map[string]*observation{}
	for _, t := range targets {
		if !t.startable {
			continue
		}
		spec := t.asStarted()
		t.start = distinct[inspect.Key(spec)]
		if t.start != nil {
			continue
		}
		t.start = &observation{spec: spec}
		distinct[inspect.Key(spec)] = t.start
		i, known := laneIndex[inspect.Lane(spec)]
		if !known {
			i = len(lanes)
			laneIndex[inspect.Lane(spec)] = i
			lanes = append(lanes, nil)
		}
		lanes[i] = append(lanes[i], t.start)
	}
	return lanes
}

// asStarted returns the server as its client starts it. Only behind preheat is npx skipped, and Python told not to buffer.
func (t *target) asStarted() server.Spec {
	spec := t.spec
	if !t.fronted() {
		spec.Launcher = server.KeepLauncher
		spec.Env = append([]string{"PYTHONUNBUFFERED="}, spec.Env...) // the user's own value comes later, and wins
	}
	return spec
}

// A progress shows which servers are still being checked.
type progress struct {
	show  func(line string)
	total int

	mu   sync.Mutex
	left []*observation
}

func newProgress(all []*observation, show func(string)) *progress {
	slices.SortFunc(all, func(a, b *observation) int { return strings.Compare(a.spec.Name, b.spec.Name) })
	p := &progress{show: show, total: len(all), left: all}
	p.finish(nil)
	return p
}

func (p *progress) finish(done *observation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.left = slices.DeleteFunc(p.left, func(o *observation) bool { return o == done })
	var names []string
	for _, o := range p.left {
		names = append(names, o.spec.Name)
	}
	p.show(fmt.Sprintf("checked %d of %s: %s", p.total-len(p.left), text.Count(p.total, "server"), strings.Join(names, ", ")))
}

// A step is the end of the handshake, or of tools/list.
type step struct {
	result jsonrpc.Value
	err    error
}

// connectAndList takes a trial through the handshake and tools/list, in the background.
func connectAndList(ctx context.Context, trial *inspect.Trial) <-chan step {
	steps := make(chan step, 2)
	go func() {
		_, err := trial.Connect(ctx)
		steps <- step{trial.Answer, err}
		if err == nil {
			tools, _, err := trial.List(ctx)
			steps <- step{tools, err}
		}
	}()
	return steps
}

// beginClosing starts to close a trial. The function that it returns waits until the server is gone,
// but not past end, after which the server's guardian finishes the job.
func beginClosing(trial *inspect.Trial, end time.Time) (wait func()) {
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		trial.Close()
	}()
	return func() {
		select {
		case <-gone:
		case <-time.After(time.Until(end)):
		}
	}
}

// watch starts the server, gives it until timeout to list its tools, and ends it.
func (o *observation) watch(ctx context.Context, direct inspect.Direct, timeout time.Duration, end time.Time) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	trial := inspect.NewTrial(direct, o.spec)
	began := time.Now()
	steps := connectAndList(ctx, trial)
	o.await(ctx, trial, steps, timeout)
	o.took = time.Since(began)
	o.noise = trial.Noise()
	o.lastOutput = trial.LastOutput()
	if o.outcome == listed {
		o.era = trial.Era()
		o.memory = trial.Memory()
	}

	waitUntilGone := beginClosing(trial, end) // this closes stdin first, which makes a server that buffers its output flush it
	unanswered := (o.outcome == silent || o.outcome == busy) && o.spec.URL == ""
	if unanswered && succeedsWithin(steps, min(flushWait, time.Until(end))) {
		o.outcome = late
	}
	waitUntilGone()
	if o.outcome == late && time.Now().Before(end) && o.answersAtEOF(ctx, direct, timeout/2, end) {
		o.outcome = buffered
	}
}

// answersAtEOF starts the server again, and closes its input right after the awaited request.
// A buffered answer then comes at once, and a slow one as late as before.
func (o *observation) answersAtEOF(ctx context.Context, direct inspect.Direct, timeout time.Duration, end time.Time) bool {
	trial := inspect.NewTrial(direct, o.spec)
	trial.LastMethod = o.awaited
	steps := connectAndList(ctx, trial)
	deadline := time.Now().Add(min(timeout, time.Until(end)))
	answered := succeedsWithin(steps, time.Until(deadline))
	if answered && o.awaited != mcp.Initialize {
		answered = succeedsWithin(steps, time.Until(deadline))
	}
	waitUntilGone := beginClosing(trial, end)
	waitUntilGone()
	return answered
}

// succeedsWithin reports whether the next step succeeds in time.
func succeedsWithin(steps <-chan step, timeout time.Duration) bool {
	select {
	case s := <-steps:
		return s.err == nil
	case <-time.After(timeout):
		return false
	}
}

func (o *observation) await(ctx context.Context, trial *inspect.Trial, steps <-chan step, timeout time.Duration) {
	// Every start begins with some work, so only the second half tells slow from stuck.
	halfway := time.After(timeout / 2)
	timeUp := time.After(timeout)
	var before transport.Vitals
	o.awaited = mcp.Initialize
	for {
		select {
		case <-halfway:
			before = trial.Vitals()
		case <-timeUp:
			o.outcome = silent
			if now := trial.Vitals(); now.LastOutput.After(before.LastOutput) || now.CPU-before.CPU > timeout/100 {
				o.outcome = busy
			}
			return
		case s := <-steps:
			switch {
			case s.err != nil && ctx.Err() != nil:
				return
			case s.err != nil:
				o.outcome = failed
				o.err = s.err
				return
			case o.answer == nil:
				o.answer = s.result
				o.awaited = mcp.Tools.Method()
			default:
				o.outcome = listed
				o.tools = s.result
				return
			}
		}
	}
}
