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

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// recentFailures is how far back status looks: past a long weekend.
const recentFailures = 7 * 24 * time.Hour

type statusOptions struct{ json, watch bool }

func (a *app) statusCommand() *cobra.Command {
	var o statusOptions
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the running servers, and what failed in ended sessions",
		Long: `Show each running server, then the last week's failures in sessions that have ended.
Exits with 1 when a running server is stuck, restarting, failed or waiting for a login.`,
		Example: `  preheat status
  preheat status --watch
  preheat status --json | jq '.servers[] | select(.state != "ready")'`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if o.watch {
				return a.watchStatus(command.Context(), o)
			}
			return a.status(o)
		},
	}
	command.Flags().BoolVar(&o.json, "json", false, "print JSON; with --watch, one line for each change")
	command.Flags().BoolVarP(&o.watch, "watch", "w", false, "keep showing changes until interrupted")
	return command
}

type statusReport struct {
	Servers  []runningServer   `json:"servers"`
	Failures []journal.Failure `json:"failures"` // of ended sessions, newest first
}

type runningServer struct {
	journal.Row
	MemoryBytes int64 `json:"memory_bytes"` // of the server's process tree; 0 without one
}

func readStatus(h state.Dir) (statusReport, error) {
	report := statusReport{Servers: []runningServer{}, Failures: []journal.Failure{}}
	rows, err := journal.Rows(h)
	if err != nil {
		return report, badInput(err)
	}
	failures, err := journal.Failures(h, time.Now().Add(-recentFailures))
	if err != nil {
		return report, badInput(err)
	}
	running := map[string]bool{}
	memory := map[int]int64{0: 0} // sessions may share a process
	for _, row := range rows {
		if _, known := memory[row.PID]; !known {
			memory[row.PID] = proc.Memory(row.PID)
		}
		running[row.Session] = true
		report.Servers = append(report.Servers, runningServer{row, memory[row.PID]})
	}
	for _, failure := range failures {
		if !running[failure.Session] {
			report.Failures = append(report.Failures, failure)
		}
	}
	return report, nil
}

func (a *app) status(o statusOptions) error {
	report, err := readStatus(a.home())
	switch {
	case err != nil:
	case o.json:
		err = printJSON(a.stdout, report)
	default:
		_, err = io.WriteString(a.stdout, report.text(time.Now()))
	}
	if err == nil && slices.ContainsFunc(report.Servers, func(s runningServer) bool { return s.State.Unwell() }) {
		return errUnwell
	}
	return err
}

// watchStatus redraws a terminal, and gives anything else a new report whenever more than memory has changed.
func (a *app) watchStatus(ctx context.Context, o statusOptions) error {
	var last *statusReport
	return every(ctx, 500*time.Millisecond, func() error {
		report, err := readStatus(a.home())
		switch {
		case err != nil:
		case !o.json && columns(a.stdout) > 0:
			_, err = io.WriteString(a.stdout, redraw(report.text(time.Now()), last == nil))
		case last != nil && report.sameAs(*last):
		case o.json:
			err = json.NewEncoder(a.stdout).Encode(report)
		default:
			_, err = fmt.Fprintf(a.stdout, "%s\n%s\n", time.Now().Format(time.DateTime), report.text(time.Now()))
		}
		last = &report
		return err
	})
}

func (r statusReport) sameAs(other statusReport) bool {
	return len(r.Failures) == len(other.Failures) && slices.EqualFunc(r.Servers, other.Servers, func(a, b runningServer) bool {
		return reflect.DeepEqual(a.Row, b.Row)
	})
}

// redraw writes over the last page rather than clearing it, which would flicker.
func redraw(page string, first bool) string {
	const clearScreen, toTop, clearLine, clearBelow = "\x1b[2J", "\x1b[H", "\x1b[K", "\x1b[J"
	page = toTop + strings.ReplaceAll(page, "\n", clearLine+"\n") + clearBelow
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
		if err := step(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}
