// Package demo starts the same servers in the ways that a client can, and times each landmark.
//
// Start with [Run]. Every figure comes from real processes. They keep their state in a scratch
// folder, and neither they nor the folder outlast the run.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	thinking   = 2 * time.Second
	configName = "mcp.json"
	// stagger keeps overlapping sessions from launching their processes at the same moment.
	stagger = 130 * time.Millisecond
)

// Options say what to compare.
type Options struct {
	Binary  string        // the preheat executable
	Servers []server.Spec // remote ones, and those that do not start, end up in [Report.Skipped]
	Call    *Call         // nil calls no tool
	Rounds  int           // default 3
	Needs   []Need        // the rows of the gate table; only the servers' commands count there
	// Overlap allows a server to run several times at once, which suits mocks only. Sessions that
	// mostly sleep then share their time. Those in which milliseconds count still run alone.
	Overlap  bool
	Progress func(line string) // may be nil
}

// A Call is the tool call that a session times.
type Call struct {
	Server, Tool string
	Arguments    jsonrpc.Value // may be nil
}

// A run is one comparison under way.
type run struct {
	Options
	home state.Dir

	mu          sync.Mutex
	sessions    map[script][]session
	waits       [][]Gate // by need
	done, total int
	keepers     []state.Dir // the folders in which spares were asked for
}

// A job takes one measurement.
type job struct {
	title string
	do    func(context.Context) error
}

// Run measures every strategy.
func Run(ctx context.Context, o Options) (report Report, err error) {
	dir, err := os.MkdirTemp("", "preheat-")
	if err != nil {
		return Report{}, fmt.Errorf("make a scratch folder: %w", err)
	}
	r := &run{
		Options: o, home: state.Dir(dir), waits: make([][]Gate, len(o.Needs)),
		sessions: map[script][]session{},
	}
	r.Rounds = cmp.Or(o.Rounds, 3)
	if o.Progress == nil {
		r.Progress = func(string) {}
	}
	defer func() {
		err = errors.Join(err, r.stopAll(), os.RemoveAll(dir))
		r.Progress("")
	}()
	skipped, err := r.prepare(ctx)
	if err == nil {
		err = r.measure(ctx)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return Report{}, err
	}
	return r.report(skipped), nil
}

// prepare learns the catalogues, as installing preheat does, and drops the servers that cannot take part.
func (r *run) prepare(ctx context.Context) (skipped []Skip, err error) {
	r.Progress("learning the tools of " + text.Count(len(r.Servers), "server"))
	servers := r.Servers
	causes := r.warm(ctx, r.home, server.Fresh)
	r.Servers = nil
	for i, s := range servers {
		if causes[i] == nil && !r.Overlap { // mocks need no vetting
			r.Progress("trying " + s.Name)
			causes[i] = r.vet(ctx, s)
		}
		switch {
		case causes[i] == nil:
			r.Servers = append(r.Servers, s)
		case r.Call != nil && r.Call.Server == s.Name:
			return nil, fmt.Errorf("server %q cannot be called: %w", s.Name, causes[i])
		default:
			skipped = append(skipped, Skip{s.Name, causes[i].Error()})
		}
	}
	if r.Call != nil && !slices.ContainsFunc(servers, func(s server.Spec) bool { return s.Name == r.Call.Server }) {
		return nil, fmt.Errorf("there is no server %q to call", r.Call.Server)
	}
	if len(r.Servers) == 0 {
		err = errors.New("there is no server to compare")
		for _, skip := range skipped {
			err = fmt.Errorf("%w\n%s: %s", err, skip.Server, skip.Cause)
		}
		return nil, err
	}
	if len(r.Needs) > 0 {
		err = r.home.Write("", configName, Config(r.Servers))
	}
	return skipped, err
}

func (r *run) measure(ctx context.Context) error {
	alone, together := r.plan()
	r.total = len(alone) + len(together)
	for _, j := range alone {
		if err := r.do(ctx, j); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, j := range together {
		group.Go(func() error {
			if err := pause(ctx, time.Duration(i)*stagger); err != nil {
				return err
			}
			return r.do(ctx, j)
		})
	}
	return group.Wait()
}

// scripts returns the sessions that give a strategy's landmarks, its first call, and its call after thinking.
func (r *run) scripts(strategy Strategy) (landmarks, first, thought script) {
	calls := r.Call != nil
	first = script{strategy: strategy, await: true, call: calls}
	landmarks = first
	if strategy == Preheat {
		// The server that is asked for boots first. Asking them all whether they are up would undo that.
		landmarks.call = false
		first.await = false
	}
	return landmarks, first, script{strategy: strategy, call: calls, think: thinking}
}

// plan has the strategies take turns, so that a busy spell of the machine slows them alike.
// Only spares wait until the others are done, because their servers stay up.
func (r *run) plan() (alone, together []job) {
	var round, spares, sleepers []job
	add := func(strategy Strategy, mostlySleeps bool, j job) {
		switch {
		case mostlySleeps && r.Overlap:
			sleepers = append(sleepers, j)
		case strategy == Spare:
			spares = append(spares, j)
		default:
			round = append(round, j)
		}
	}
	for _, strategy := range Strategies() {
		landmarks, first, thought := r.scripts(strategy)
		add(strategy, strategy == Blocking, r.sessionJob(landmarks))
		if r.Call == nil {
			continue
		}
		if first != landmarks {
			add(strategy, false, r.sessionJob(first))
		}
		add(strategy, true, r.sessionJob(thought))
	}
	for i := range r.Needs {
		add(Preheat, true, r.gateJob(i))
	}
	for _, j := range sleepers { // the long ones first
		together = append(together, slices.Repeat([]job{j}, r.Rounds)...)
	}
	return slices.Concat(slices.Repeat(round, r.Rounds), slices.Repeat(spares, r.Rounds)), together
}

func (r *run) gateJob(i int) job {
	return job{"preheat wait", func(ctx context.Context) error {
		gate, err := r.wait(ctx, r.Needs[i])
		r.mu.Lock()
		defer r.mu.Unlock()
		r.waits[i] = append(r.waits[i], gate)
		return err
	}}
}

func (r *run) sessionJob(plan script) job {
	return job{plan.strategy.Title(), func(ctx context.Context) error {
		home := r.home
		if plan.strategy == Spare {
			home = r.spareHome()
			err := errors.Join(r.warm(ctx, home, server.Spare)...)
			if err != nil {
				return err
			}
		}
		s, err := r.session(ctx, home, plan)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sessions[plan] = append(r.sessions[plan], s)
		return err
	}}
}

// spareHome returns a state folder for a session on spares. A folder has one spare of each
// server, so sessions that may overlap get one each.
func (r *run) spareHome() state.Dir {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Overlap || len(r.keepers) == 0 {
		r.keepers = append(r.keepers, state.Dir(r.home.Path(strconv.Itoa(len(r.keepers)))))
	}
	return r.keepers[len(r.keepers)-1]
}

func (r *run) do(ctx context.Context, j job) error {
	r.advance(0, j.title)
	if err := j.do(ctx); err != nil {
		return fmt.Errorf("%s: %w", j.title, err)
	}
	r.advance(1, j.title)
	return nil
}

func (r *run) advance(jobs int, title string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done += jobs
	r.Progress(fmt.Sprintf("measured %d of %d sessions: %s", r.done, r.total, title))
}

func (r *run) report(skipped []Skip) Report {
	report := Report{Rounds: r.Rounds, Strategies: map[Strategy]Result{}, Skipped: skipped}
	for _, s := range r.Servers {
		report.Servers = append(report.Servers, s.Name)
	}
	if r.Call != nil {
		report.Call = r.Call.Server + "/" + r.Call.Tool
		report.ThinkMS = text.Millis(thinking)
	}
	for _, strategy := range Strategies() {
		landmarks, first, thought := r.scripts(strategy)
		report.Strategies[strategy] = summarize(r.sessions[landmarks], r.sessions[first], r.sessions[thought])
	}
	for _, waits := range r.waits {
		slices.SortFunc(waits, func(a, b Gate) int { return cmp.Compare(a.WaitedMS, b.WaitedMS) })
		report.Gate = append(report.Gate, waits[len(waits)/2])
	}
	return report
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
