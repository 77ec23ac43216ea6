package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/inspect/report"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
)

type restartOptions struct {
	name    string
	timeout time.Duration
	json    bool
}

func (a *app) restartCommand() *cobra.Command {
	o := restartOptions{timeout: time.Minute}
	command := &cobra.Command{
		Use:   "restart [NAME]",
		Short: "Restart a server in every running session",
		Long: `Restart starts a new process for the server in every running session, or for all servers if you name none.
Calls in flight finish first, and clients are told if the tools have changed. Use it after you have
updated a server or mended what made it fail. It exits with 1 if a server does not come back.
If a call never finishes, a second restart ends it.`,
		Example: `  preheat restart github
  preheat restart`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeServerName,
		RunE: func(command *cobra.Command, args []string) error {
			o.name = cmp.Or(args...)
			return a.restart(command.Context(), o)
		},
	}
	command.Flags().Var((*server.Duration)(&o.timeout), "timeout", "stop waiting after this long; the restarts go on")
	command.Flags().BoolVar(&o.json, "json", false, "print the outcome as JSON")
	return command
}

type restartReport struct {
	Servers []restartOutcome `json:"servers"`
}

type restartOutcome struct {
	Server    string `json:"server"`
	Client    string `json:"client"`
	Folder    string `json:"folder"`
	Kept      bool   `json:"kept"`
	Restarted bool   `json:"restarted"`
	Cause     string `json:"cause,omitempty"`
}

func (a *app) restart(ctx context.Context, o restartOptions) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	late := fmt.Errorf("is not back after %s, and the restart goes on; if a call holds it up, run this again to end that call", text.Duration(o.timeout))
	ctx, cancel := context.WithTimeoutCause(ctx, o.timeout, late)
	defer cancel()

	journal.AwaitNewRows()
	if o.name != "" && !a.hasRun(o.name) {
		return a.errUnknownServer(o.name)
	}
	show := a.progress()
	show("restarting " + cmp.Or(o.name, "all servers") + ", once the calls in flight have finished")
	restarted, err := a.host().Restart(ctx, o.name)
	show("")
	if err != nil {
		return err
	}
	if o.json {
		err = printJSON(a.stdout, reportOfRestarts(restarted))
	} else {
		a.printRestarts(o.name, restarted)
	}
	if err == nil && slices.ContainsFunc(restarted, func(r proxy.Restarted) bool { return r.Err != nil }) {
		return errUnwell
	}
	return err
}

// hasRun reports whether a server of this name is running or has left a log.
func (a *app) hasRun(name string) bool {
	rows, _ := journal.Rows(a.home()) // the restart itself reports a folder that cannot be read
	isRunning := slices.ContainsFunc(rows, func(row journal.Row) bool { return row.Server == name })
	return isRunning || slices.Contains(journal.Logged(a.home()), text.Line(name))
}

func (a *app) errUnknownServer(name string) error {
	return badInput(fmt.Errorf("no server named %q has run through preheat; %s", name, a.knownLogs()))
}

func reportOfRestarts(restarted []proxy.Restarted) restartReport {
	all := restartReport{Servers: []restartOutcome{}}
	for _, r := range restarted {
		outcome := restartOutcome{Server: r.Row.Server, Client: r.Row.Client, Folder: r.Row.Folder, Kept: r.Row.Kept, Restarted: r.Err == nil}
		if r.Err != nil {
			outcome.Cause = r.Err.Error()
		}
		all.Servers = append(all.Servers, outcome)
	}
	return all
}

func (a *app) printRestarts(name string, restarted []proxy.Restarted) {
	if len(restarted) == 0 && name == "" {
		fmt.Fprintln(a.stdout, "No servers are running through preheat.")
	} else if len(restarted) == 0 {
		fmt.Fprintf(a.stdout, "No session is running %q.\n", name)
	}
	var rows []row
	for _, r := range restarted {
		where := fmt.Sprintf("for %s in %s", cmp.Or(r.Row.Client, "a session"), report.ShortFolder(r.Row.Folder))
		if r.Row.Kept {
			where = fmt.Sprintf("the %s process in %s", r.Row.Start, report.ShortFolder(r.Row.Folder))
		}
		switch {
		case errors.Is(r.Err, context.Canceled):
			rows = append(rows, row{"fail", r.Row.Server, where + ": the wait was interrupted, and the restart goes on"})
		case r.Err != nil:
			rows = append(rows, row{"fail", r.Row.Server, where + ": " + r.Err.Error()})
		case r.Row.State == server.Idle:
			rows = append(rows, row{"idle", r.Row.Server, where + ": the next call starts it"})
		default:
			rows = append(rows, row{"restarted", r.Row.Server, where})
		}
	}
	printRows(a.stdout, rows)
}
