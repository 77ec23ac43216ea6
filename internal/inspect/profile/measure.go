package profile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// hangsInARow ends the measuring of a server, since each hang costs a whole timeout.
const hangsInARow = 3

var (
	errHang      = errors.New("gave no answer")
	errToolError = errors.New("returned an error")
)

// A subject is a server while it is being measured.
type subject struct {
	Server
	entry   server.Spec
	direct  inspect.Direct
	options Options           // with only this server's tools
	program *launcher.Program // what preheat would run in place of npx

	ready, preludes []float64
	measured        map[string]bool // the tools that have a sample
	turn            int             // counts calls, to take the tools in turn across sessions
	hangs           int             // sessions in a row that ended in one
	abandoned       bool
}

func newSubject(direct inspect.Direct, entry server.Spec, o Options) *subject {
	o.Tools = slices.DeleteFunc(slices.Clone(o.Tools), func(c Call) bool { return c.Server != entry.Name })
	s := &subject{entry: entry, direct: direct, options: o, measured: map[string]bool{}}
	s.program = launcher.Find(entry, o.Home.For(entry))
	if !o.Fronted[entry.ID()] {
		s.entry.Launcher = server.KeepLauncher
	}
	line := launcher.Read(entry.Command)
	s.Server = Server{Name: text.Line(entry.Name), Connect: new(Boundary), List: new(Boundary), Launcher: line.Name}
	s.Recorded = readRecord(o.Home.For(entry), entry)
	if len(o.Tools) > 0 {
		s.Call = new(Boundary)
	}
	if line.Empty() {
		s.Failure = line.Name + " is given no package to run"
		s.abandoned = true
	}
	return s
}

// measure runs one session.
func (s *subject) measure(ctx context.Context, session int) {
	t := inspect.NewTrial(s.direct, s.entry)
	defer t.Close()
	stage := fmt.Sprintf("%s: session %d of %d", s.Name, session, s.options.Sessions)
	s.options.Progress(stage)

	// One timer serves every step: a context for each call would cost as much as a quick call.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(s.options.Timeout, func() {
		cancel(fmt.Errorf("%w in %s", errHang, text.Duration(s.options.Timeout)))
	})
	defer watchdog.Stop()
	r := run{s, t, watchdog, stage}

	tools, err := r.open(ctx, session == 1)
	if err == nil {
		err = r.callAll(ctx, tools)
	}
	if err == nil {
		s.MemoryBytes = max(s.MemoryBytes, t.Memory())
	}
	s.hangs++
	if !errors.Is(err, errHang) {
		s.hangs = 0
	}
	s.abandoned = s.hangs == hangsInARow || errors.Is(err, transport.ErrCannotStart) || errors.Is(err, transport.ErrNeedsLogin)
}

// A run is one session of a subject.
type run struct {
	*subject
	trial    *inspect.Trial
	watchdog *time.Timer
	stage    string
}

// open connects and lists, and returns the names of the tools.
func (r run) open(ctx context.Context, first bool) (tools map[string]bool, err error) {
	connect, err := r.trial.Connect(ctx)
	if err != nil {
		return nil, r.fail(ctx, Step{"connect", r.Connect}, err)
	}
	r.Connect.add(connect)
	if first {
		r.FirstStartMS = text.Millis(connect)
	}
	r.watchdog.Reset(r.options.Timeout)
	result, list, err := r.trial.List(ctx)
	r.ServerInfo = r.trial.ServerInfo()
	if err != nil {
		return nil, r.fail(ctx, Step{"list", r.List}, err)
	}
	r.List.add(list)
	r.ready = append(r.ready, text.Millis(connect+list))
	if r.Launcher != "" {
		r.preludes = append(r.preludes, text.Millis(proc.Prelude(r.trial.Vitals().PID)))
	}
	tools = map[string]bool{}
	for tool := range result.Get("tools").Items() {
		if name := tool.Get("name").Text(); r.entry.Permits(name) {
			tools[name] = true
		}
	}
	r.Tools = len(tools)
	r.CatalogueBytes = len(result)
	return tools, nil
}

// callAll makes the session's calls. It goes on after an error that leaves the server in working order.
func (r run) callAll(ctx context.Context, offered map[string]bool) error {
	var calls []Call
	for _, c := range r.options.Tools {
		if offered[c.Tool] {
			calls = append(calls, c)
		} else {
			r.note(fmt.Sprintf("call: it offers no tool %q", c.Tool))
		}
	}
	shown := time.Now()
	for i := 0; i < r.options.Calls && len(calls) > 0; i++ {
		c := calls[r.turn%len(calls)]
		r.turn++
		r.watchdog.Reset(r.options.Timeout)
		result, took, err := r.trial.Call(ctx, c.Tool, c.Arguments)
		if err == nil {
			err = errorIn(result)
		}
		if err == nil {
			r.Call.add(took)
			r.measured[c.Tool] = true
		} else {
			cause := r.fail(ctx, Step{"call of " + c.Tool, r.Call}, err)
			if !survivable(cause) {
				return cause
			}
		}
		if time.Since(shown) > 100*time.Millisecond {
			r.options.Progress(fmt.Sprintf("%s, call %d of %d", r.stage, i+1, r.options.Calls))
			shown = time.Now()
		}
	}
	return nil
}

// errorIn finds a result whose time says nothing about the tool's work.
func errorIn(result jsonrpc.Value) error {
	if result.Get("resultType").Is("input_required") {
		return fmt.Errorf("%w: it asks for input, which profile cannot give", errToolError)
	}
	if !result.Get("isError").IsTrue() {
		return nil
	}
	for block := range result.Get("content").Items() {
		return fmt.Errorf("%w: %s", errToolError, block.Get("text").Text())
	}
	return errToolError
}

func survivable(err error) bool {
	_, refused := errors.AsType[*inspect.Refusal](err)
	return refused || errors.Is(err, errToolError)
}

// fail counts a failed step, unless the user ended it, and returns its cause.
func (r run) fail(ctx context.Context, step Step, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	switch {
	case errors.Is(err, errHang):
		step.Hangs++
	case ctx.Err() != nil:
		return err
	case inspect.Exited(err):
		step.Exits++
	default:
		step.Errors++
	}
	if r.Failure == "" && !survivable(err) {
		r.LastOutput = r.trial.LastOutput()
	}
	r.note(step.Name + ": " + err.Error())
	return err
}

func (r run) note(failure string) {
	if r.Failure == "" {
		r.Failure = r.trial.Clean(failure)
	}
}
