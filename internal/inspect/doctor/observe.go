package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	// farewell is kept back from the limit, to try an unanswered server again and to end it.
	farewell = 3 * time.Second
	// flushWait is how soon after its input closes an answer must come to have sat in a buffer.
	flushWait = time.Second
)

// An outcome is how a start ended.
type outcome uint8

const (
	untried  outcome = iota // the time was up, or the user ended the run
	listed                  // it answered the opening and tools/list
	failed                  // see err
	silent                  // it neither answered nor showed signs of work
	busy                    // it was still at work
	late                    // it answered just as its input was closed, which may be chance
	buffered                // likewise, and far sooner when its input was closed sooner
)

// An observation is what one start of a server showed.
type observation struct {
	server server.Spec

	outcome outcome
	took    time.Duration
	rushed  bool   // it had to share its time with others in its lane
	awaited string // the request that failed or got no answer
	err     error

	era        mcp.Era
	answer     jsonrpc.Value
	tools      jsonrpc.Value // the result of tools/list
	memory     int64
	noiseLines int
	noise      string
	lastWords  []string
}

// observeAll starts each distinct server once. Lanes run side by side.
func observeAll(ctx context.Context, patients []*patient, o Options) {
	distinct, lanes := map[string]*observation{}, map[string][]*observation{}
	for _, p := range patients {
		if !p.startable {
			continue
		}
		s := p.asStarted()
		key := inspect.Key(s)
		if distinct[key] == nil {
			distinct[key] = &observation{server: s}
			lanes[inspect.Lane(s)] = append(lanes[inspect.Lane(s)], distinct[key])
		}
		p.seen = distinct[key]
	}

	finished := showProgress(slices.Collect(maps.Values(distinct)), o.Progress)
	end := time.Now().Add(o.Limit - o.Limit/50) // the report takes a moment too
	patience := o.Limit - min(max(farewell, o.Limit/8), o.Limit/3)
	lastAnswer := time.Now().Add(patience)
	var running sync.WaitGroup
	for _, lane := range lanes {
		running.Go(func() {
			for i, seen := range lane {
				turn := time.Until(lastAnswer)
				if turn <= 0 || ctx.Err() != nil {
					return
				}
				if i < len(lane)-1 { // one that hangs must leave some time to those behind it
					turn -= turn / 3
				}
				seen.rushed = turn < patience/2
				seen.watch(ctx, o.Direct, turn, end)
				finished(seen)
			}
		})
	}
	running.Wait()
}

// asStarted returns the server as its client starts it. Only behind the shim is Python told not to buffer.
func (p *patient) asStarted() server.Spec {
	s := p.server
	if !p.wrapped() {
		s.Env = append([]string{"PYTHONUNBUFFERED="}, s.Env...) // the user's own value comes later, and wins
	}
	return s
}

func showProgress(left []*observation, show func(string)) (finished func(*observation)) {
	var mu sync.Mutex
	total := len(left)
	slices.SortFunc(left, func(a, b *observation) int { return strings.Compare(a.server.Name, b.server.Name) })
	finished = func(done *observation) {
		mu.Lock()
		defer mu.Unlock()
		left = slices.DeleteFunc(left, func(seen *observation) bool { return seen == done })
		var names []string
		for _, seen := range left {
			names = append(names, seen.server.Name)
		}
		show(fmt.Sprintf("checked %d of %s: %s", total-len(left), text.Count(total, "server"), strings.Join(names, ", ")))
	}
	finished(nil)
	return finished
}

// A step is the end of the opening, or of tools/list.
type step struct {
	result jsonrpc.Value
	err    error
}

// ask takes a trial through the opening and tools/list.
func ask(ctx context.Context, t *inspect.Trial) <-chan step {
	steps := make(chan step, 2)
	go func() {
		_, err := t.Connect(ctx)
		if steps <- (step{t.Answer, err}); err == nil {
			tools, _, err := t.List(ctx)
			steps <- step{tools, err}
		}
	}()
	return steps
}

// dismiss begins to close a trial. Its result waits until the server is gone, but not past end,
// after which the server's guardian finishes the job.
func dismiss(t *inspect.Trial, end time.Time) (wait func()) {
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		t.Close()
	}()
	return func() {
		select {
		case <-gone:
		case <-time.After(time.Until(end)):
		}
	}
}

// watch starts the server, gives it so long to list its tools, and ends it.
func (seen *observation) watch(ctx context.Context, direct inspect.Direct, patience time.Duration, end time.Time) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	t, began := inspect.NewTrial(direct, seen.server), time.Now()
	steps := ask(ctx, t)
	seen.await(ctx, t, steps, patience)
	seen.took = time.Since(began)
	seen.noiseLines, seen.noise = t.Noise()
	if seen.lastWords = t.LastWords(); seen.outcome == listed {
		seen.era, seen.memory = t.Era(), t.Memory()
	}

	wait := dismiss(t, end) // this closes stdin first, which makes a server that buffers its output flush it
	unanswered := (seen.outcome == silent || seen.outcome == busy) && seen.server.URL == ""
	if unanswered && answers(steps, min(flushWait, time.Until(end))) {
		seen.outcome = late
	}
	if wait(); seen.outcome == late && time.Now().Before(end) && seen.answersAtEOF(ctx, direct, patience/2, end) {
		seen.outcome = buffered
	}
}

// answersAtEOF starts the server again, and closes its input right behind the awaited request.
// A buffered answer then comes at once, and a slow one as late as before.
func (seen *observation) answersAtEOF(ctx context.Context, direct inspect.Direct, patience time.Duration, end time.Time) bool {
	t := inspect.NewTrial(direct, seen.server)
	t.LastMethod = seen.awaited
	defer func() { dismiss(t, end)() }()
	steps, limit := ask(ctx, t), time.Now().Add(min(patience, time.Until(end)))
	return answers(steps, time.Until(limit)) && (seen.awaited == mcp.Initialize || answers(steps, time.Until(limit)))
}

// answers reports whether the next step succeeds in time.
func answers(steps <-chan step, within time.Duration) bool {
	select {
	case s := <-steps:
		return s.err == nil
	case <-time.After(within):
		return false
	}
}

func (seen *observation) await(ctx context.Context, t *inspect.Trial, steps <-chan step, patience time.Duration) {
	// Every start begins with some work, so only the later part tells slow from stuck.
	halfway, timeUp := time.After(patience/2), time.After(patience)
	var before transport.Vitals
	for seen.awaited = mcp.Initialize; ; {
		select {
		case <-halfway:
			before = t.Vitals()
		case <-timeUp:
			seen.outcome = silent
			if now := t.Vitals(); now.LastOutput.After(before.LastOutput) || now.CPU-before.CPU > patience/100 {
				seen.outcome = busy
			}
			return
		case s := <-steps:
			switch {
			case s.err != nil && ctx.Err() != nil:
				return
			case s.err != nil:
				seen.outcome, seen.err = failed, s.err
				return
			case seen.answer == nil:
				seen.answer, seen.awaited = s.result, mcp.Tools.Method()
			default:
				seen.outcome, seen.tools = listed, s.result
				return
			}
		}
	}
}
