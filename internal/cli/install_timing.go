package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/inspect/doctor"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// This file is the part of install that times the servers which a client's first turn waits for.

// timingLimit leaves each server the longest wait that install sets, and then time to end.
const timingLimit = install.LongestTurnWait + 3*time.Second

// showTimings says which servers install will time and where, and returns them. One with no folder is to get an empty one.
func (in *installation) showTimings() []server.Spec {
	var servers []server.Spec
	var rows []row
	planner := newWarmPlanner(in.home())
	for _, start := range in.plan.Timings {
		job := planner.jobFor(start.Entry)
		if start.Refusal != "" || job.skipped != "" {
			rows = append(rows, row{"skip", start.Label(), cmp.Or(start.Refusal, job.skipped)})
			continue
		}
		// A remote server needs no project, and its command for headers must not run in one that is not trusted.
		if job.options.Folders == proxy.ScratchFolder || job.server.URL != "" {
			job.options.Folders = proxy.ScratchFolder
			job.server.Dir = ""
		} else {
			job.options.Folders = proxy.OwnFolder
		}
		rows = append(rows, row{"start", start.Label(), job.places()})
		servers = append(servers, job.server)
	}
	in.showRows("Servers to time, so that install can raise the first turn's wait to fit them, up to "+text.Duration(install.LongestTurnWait), rows)
	return servers
}

// fitWaits times the servers, and makes their client's first turn wait long enough for them.
func (in *installation) fitWaits(ctx context.Context, setup install.Setup, servers []server.Spec) error {
	if len(servers) == 0 {
		return nil
	}
	rows, err := in.timeStarts(ctx, servers)
	if err != nil {
		return err
	}
	fmt.Fprintln(in.stdout)
	printRows(in.stdout, rows)
	fitted := review{app: in.app, plan: setup.FitWaits(in.plan)}
	switch {
	case len(fitted.plan.Changing()) > 0:
		fmt.Fprintln(in.stdout)
	case len(in.plan.Changing()) == 0 && in.plan.Scripts == nil:
		fmt.Fprintln(in.stdout, "\nNothing to change.")
	}
	fitted.showRewrites()
	return fitted.write()
}

func (in *installation) timeStarts(ctx context.Context, servers []server.Spec) ([]row, error) {
	empty, err := os.MkdirTemp("", "preheat-timing-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(empty) }() // what stays is the system's to clear
	for i := range servers {
		servers[i].Dir = cmp.Or(servers[i].Dir, empty)
	}
	options := doctor.Options{Home: in.home(), Direct: in.host().Direct, Limit: timingLimit, Progress: in.progress()}
	defer options.Progress("")
	var rows []row
	for i, took := range doctor.TimeStarts(ctx, servers, options) {
		if took == 0 {
			rows = append(rows, row{"not timed", servers[i].Name, "it did not list its tools; to see why, run: preheat doctor"})
		} else {
			rows = append(rows, row{"timed", servers[i].Name, "ready in " + text.Duration(took)})
		}
	}
	return rows, nil
}
