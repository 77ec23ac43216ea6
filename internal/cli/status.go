package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/inspect/report"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// recentFailures is how far back status looks, which is well past a long weekend.
const recentFailures = 7 * day

// A statusCmd is `preheat status` with its flags.
type statusCmd struct {
	*app
	all, json, watch bool
}

func (a *app) statusCommand() *cobra.Command {
	c := &statusCmd{app: a}
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the running servers, and recent failures",
		Long: `Status shows each running server with the calls that it is working on, and then the last week's failures in sessions that have ended.
It ends with how many servers are covered, which means that an agent has their tools on the first prompt.

It exits with 1 if a running server is stuck, restarting, failed or waiting for a login, or if a call is overdue.
A call is overdue when it has been silent for three times as long as its tool has ever taken, and for at least 30 s. Until
20 calls of that tool have been recorded, the limit is 10 minutes.`,
		Example: `  preheat status
  preheat status --watch
  preheat status --json | jq '.servers[] | select(.state != "ready")'`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if c.watch {
				return c.keepShowing(command.Context())
			}
			return c.run()
		},
	}
	command.Flags().BoolVarP(&c.all, "all", "a", false, "give each session a row of its own")
	command.Flags().BoolVar(&c.json, "json", false, "print JSON; with --watch, print one line for each change")
	command.Flags().BoolVarP(&c.watch, "watch", "w", false, "keep showing changes until interrupted")
	return command
}

func readStatus(home state.Dir) (report.Status, error) {
	status := report.Status{Servers: []report.RunningServer{}, Failures: []journal.Failure{}}
	rows, err := journal.Rows(home)
	if err != nil {
		return status, badInput(err)
	}
	failures, err := journal.Failures(home, time.Now().Add(-recentFailures))
	if err != nil {
		return status, badInput(err)
	}
	running := map[string]bool{}
	memory := map[int]int64{} // by process, since sessions may share one
	for _, row := range rows {
		if memory[row.PID] == 0 {
			memory[row.PID] = proc.Memory(row.PID)
		}
		running[row.Session] = true
		status.Servers = append(status.Servers, report.RunningServer{Row: row, MemoryBytes: memory[row.PID]})
	}
	for _, failure := range failures {
		if !running[failure.Session] {
			status.Failures = append(status.Failures, failure)
		}
	}
	return status, nil
}

func (c *statusCmd) run() error {
	status, err := readStatus(c.home())
	if err != nil {
		return err
	}
	status.Coverage = c.coverage(selection{})
	if c.json {
		err = printJSON(c.stdout, status)
	} else {
		_, err = io.WriteString(c.stdout, c.page(status))
	}
	if err == nil && slices.ContainsFunc(status.Servers, report.RunningServer.Unwell) {
		return errUnwell
	}
	return err
}

func (c *statusCmd) page(status report.Status) string {
	var page strings.Builder
	status.Print(&page, c.all, columns(c.stdout), time.Now())
	return page.String()
}

// keepShowing redraws a terminal. Anything else gets a new report when something other than memory or time has changed.
func (c *statusCmd) keepShowing(ctx context.Context) error {
	covered := c.coverage(selection{}) // once, since it reads every client's files
	var last *report.Status
	return every(ctx, 500*time.Millisecond, func() error {
		status, err := readStatus(c.home())
		if err != nil {
			return err
		}
		status.Coverage = covered
		isNew := last == nil || !isSameStatus(status, *last)
		switch {
		case !c.json && columns(c.stdout) > 0:
			_, err = io.WriteString(c.stdout, redraw(c.page(status), last == nil))
		case isNew && c.json:
			err = json.NewEncoder(c.stdout).Encode(status)
		case isNew:
			_, err = fmt.Fprintf(c.stdout, "%s\n%s\n", time.Now().Format(time.DateTime), c.page(status))
		}
		last = &status
		return err
	})
}

func isSameStatus(a, b report.Status) bool {
	return len(a.Failures) == len(b.Failures) && slices.EqualFunc(a.Servers, b.Servers, func(x, y report.RunningServer) bool {
		return reflect.DeepEqual(withoutAges(x.Row), withoutAges(y.Row))
	})
}

func withoutAges(row journal.Row) journal.Row {
	row.InFlight = slices.Clone(row.InFlight)
	for i := range row.InFlight {
		row.InFlight[i].ForMS = 0
	}
	return row
}

// redraw writes over the last page rather than clearing it, which would flicker.
func redraw(page string, first bool) string {
	const (
		clearScreen = "\x1b[2J"
		toTop       = "\x1b[H"
		clearLine   = "\x1b[K"
		clearBelow  = "\x1b[J"
	)
	// A line is cleared before it is written: clearing after a full line would take its last character.
	page = toTop + clearLine + strings.ReplaceAll(page, "\n", "\n"+clearLine) + clearBelow
	if first {
		return clearScreen + page
	}
	return page
}

// every runs step now and at each interval, until it fails or the user interrupts.
func every(ctx context.Context, interval time.Duration, step func() error) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	for {
		err := step()
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}
