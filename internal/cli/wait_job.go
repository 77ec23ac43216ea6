package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/config/job"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/overrides"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/keeper"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// shortestTurnWait is the least that a job's first turn may wait for a server.
const shortestTurnWait = 10 * time.Second

const jobNotRun = "the job was not run"

// A jobRunner runs the job of `preheat wait` with the servers that the gate has started.
type jobRunner struct {
	gate  gate
	flags []string // per-server flags, for the job's shims
	warnf func(format string, args ...any)
}

// jobFlags returns those of wait's flags that are about running a server, as opposed to waiting for it.
func jobFlags(o server.Options) []string {
	return server.Options{
		StartTimeout: o.StartTimeout, CallTimeout: o.CallTimeout, Launcher: o.Launcher, OnFailure: o.OnFailure,
		Allow: o.Allow, Deny: o.Deny, Modern: o.Modern,
	}.Args()
}

func (r jobRunner) run(ctx context.Context, argv []string, servers []server.Spec) error {
	if !script.Supported || r.gate.host.Executable == "" {
		return r.runAfterGate(ctx, argv, servers)
	}
	dir, err := os.MkdirTemp("", "preheat-job-")
	if err != nil {
		r.warnf("the job will start its servers again, since they cannot be held for it: %v", err)
		return r.runAfterGate(ctx, argv, servers)
	}
	j := job.Read(argv, servers)
	holder, err := keeper.NewJob(r.gate.host.Home, dir, job.Ignores)
	if err != nil {
		_ = os.Remove(dir)
		r.warnf("the job will start its servers again, since they cannot be held for it: %v", err)
		return r.runAfterGate(ctx, argv, servers)
	}

	var exit proc.JobExit
	plan, err := r.startServers(ctx, j, holder, dir)
	if err == nil {
		exit, err = runJob(plan.Argv, plan.Env)
	} else {
		r.warnf(jobNotRun)
	}
	outcomes, leftSessions := holder.Finish()
	if !leftSessions { // A client that runs on needs its shell prefix for every hook and shell command.
		_ = os.RemoveAll(dir)
	}
	if err != nil {
		return statusOf(exit, err)
	}
	r.reportUntaken(outcomes)
	lost := r.reportLost(ctx, outcomes, j.Servers(), exit.Status == 0)
	exit.Repeat()
	if lost && exit.Status == 0 {
		return errUnwell
	}
	return statusOf(exit, nil)
}

// runAfterGate stops the servers again before the job starts its own.
func (r jobRunner) runAfterGate(ctx context.Context, argv []string, servers []server.Spec) error {
	err := r.gate.pass(ctx, servers, func([]server.Status) {})
	if err != nil {
		r.warnf(jobNotRun)
		return err
	}
	exit, err := runJob(argv, os.Environ())
	exit.Repeat()
	return statusOf(exit, err)
}

func runJob(argv, env []string) (proc.JobExit, error) {
	exit, err := proc.RunJob(argv, env)
	if errors.Is(err, transport.ErrCannotStart) {
		err = fmt.Errorf("the job %w", err)
	}
	return exit, err
}

func statusOf(exit proc.JobExit, err error) error {
	if exit.Status == 0 {
		return err
	}
	return exitError{status: exit.Status, err: err}
}

// startServers passes the gate as the job's client would, and leaves the processes with the holder.
func (r jobRunner) startServers(ctx context.Context, j job.Job, holder *keeper.Job, dir string) (plan job.Plan, err error) {
	g := r.gate
	g.host.Wrap = holder.Wrap
	g.options.Handshake = initializeOf(j.Client())
	err = g.pass(ctx, j.Servers(), func(statuses []server.Status) {
		front := job.Front{
			Binary: g.host.Executable, Home: string(g.host.Home), Socket: holder.Socket(), Flags: r.flags, Dir: dir,
			Wait: shortestTurnWait,
		}
		for _, status := range statuses {
			front.Wait = max(front.Wait, server.Ceiling(status.ReadyIn))
		}
		var problem error
		plan, problem = j.Plan(front)
		if problem != nil {
			r.warnf("%v", problem)
		}
		for _, s := range j.Servers() {
			// A server that is set to --off is started past preheat.
			if _, off := overrides.Apply(s, g.host.Home); !off {
				holder.Hold(s.Name, slices.Contains(plan.Sure, s.Name))
			}
		}
	})
	return plan, err
}

func initializeOf(client mcp.Client) handshake.Request {
	return handshake.NewRequest(client.Version, jsonrpc.Value(client.Capabilities), mcp.OwnInfo().Set(jsonrpc.String(client.Name), "name"))
}

// reportUntaken tells of the servers that the job did not get as they were checked.
func (r jobRunner) reportUntaken(outcomes []keeper.JobOutcome) {
	var untaken []string
	var anyAsked bool
	for _, o := range outcomes {
		anyAsked = anyAsked || o.Asked
		switch {
		case o.Misfit != "":
			r.warnf("the job had to start %s again, because %s", o.Server, o.Misfit)
		case o.Held && !o.Asked:
			untaken = append(untaken, o.Server)
		}
	}
	switch {
	case untaken == nil:
	case anyAsked:
		r.warnf("the job did not take %s; check that its client is configured with the same command", strings.Join(untaken, ", "))
	default:
		r.warnf("the job took none of the servers that were ready for it (%s); it had no use for them, or started its own",
			strings.Join(untaken, ", "))
	}
}

// reportLost names the servers that were lost for good, and reports whether there are any. Where the
// job ended before that was clear, and the exit status depends on it, one more start tells.
func (r jobRunner) reportLost(ctx context.Context, outcomes []keeper.JobOutcome, servers []server.Spec, jobSucceeded bool) (lost bool) {
	var doubtful []server.Spec
	for _, o := range outcomes {
		spec := servers[slices.IndexFunc(servers, func(s server.Spec) bool { return s.Name == o.Server })]
		switch {
		case o.Lost:
			r.warnf("%s was lost during the job: it %s", o.Server, o.Cause)
			lost = true
		case o.Cause != "" && !jobSucceeded:
			r.warnf("%s was down when the job ended: it %s", o.Server, o.Cause)
		case o.Cause != "", jobSucceeded && r.isOutOfSight(spec):
			doubtful = append(doubtful, spec)
		}
	}
	if doubtful == nil {
		return lost
	}
	missing, err := r.gate.missing(ctx, doubtful)
	if err != nil {
		r.warnf("%v", err)
	}
	for _, m := range missing {
		r.warnf("%s was lost during the job, and does not start again: it %s", m.Server, m.Cause)
	}
	return lost || len(missing) > 0 || err != nil
}

// isOutOfSight reports whether a job reaches a server without taking a process from wait, which then hears nothing of its end.
func (r jobRunner) isOutOfSight(s server.Spec) bool {
	s, _ = overrides.Apply(s, r.gate.host.Home)
	return s.URL != "" || s.Start == server.Shared
}
