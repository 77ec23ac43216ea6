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
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A restartCmd is `preheat restart` with its flags.
type restartCmd struct {
	*app
	name    string
	timeout time.Duration
	json    bool
}

func (a *app) restartCommand() *cobra.Command {
	c := &restartCmd{app: a, timeout: time.Minute}
	command := &cobra.Command{
		Use:   "restart [NAME]",
		Short: "Restart a server in every running session",
		Long: `Restart starts a new process for the server in every running session. Without a name it restarts all servers.
Use it after you have updated a server, or fixed what made it fail.

Running calls finish first, and clients are told if the tools have changed. If a call never finishes,
run restart again to end it. Restart exits with 1 if a server does not come back.`,
		Example: `  preheat restart github
  preheat restart`,
		Args:              atMostOneServer,
		ValidArgsFunction: a.completeServerName,
		RunE: func(command *cobra.Command, args []string) error {
			c.name = cmp.Or(args...)
			return c.run(command.Context())
		},
	}
	command.Flags().Var((*server.Duration)(&c.timeout), "timeout", "stop waiting after this long, and let the restarts finish in the background")
	command.Flags().BoolVar(&c.json, "json", false, "print the outcome as JSON")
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

func (c *restartCmd) run(ctx context.Context) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	late := fmt.Errorf("is still restarting after %s; if a call holds it up, run this again to end that call", text.Duration(c.timeout))
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, late)
	defer cancel()

	journal.AwaitNewRows()
	if c.name != "" && !hasRun(c.home(), c.name) {
		return errUnknownServer(c.home(), c.name)
	}
	show := c.progress()
	show("restarting " + cmp.Or(c.name, "all servers") + ", once the calls in flight have finished")
	restarted, err := c.host().Restart(ctx, c.name)
	show("")
	if err != nil {
		return err
	}
	if c.json {
		err = printJSON(c.stdout, reportOfRestarts(restarted))
	} else {
		c.print(restarted)
	}
	if err == nil && slices.ContainsFunc(restarted, func(r proxy.Restarted) bool { return r.Err != nil }) {
		return errUnwell
	}
	return err
}

// hasRun reports whether a server of this name is running or has left a log.
func hasRun(home state.Dir, name string) bool {
	rows, _ := journal.Rows(home) // the restart itself reports a folder that cannot be read
	isRunning := slices.ContainsFunc(rows, func(row journal.Row) bool { return row.Server == name })
	return isRunning || slices.Contains(journal.Logged(home), text.Line(name))
}

func errUnknownServer(home state.Dir, name string) error {
	return badInput(fmt.Errorf("no server named %q has run through preheat; %s", name, knownLogs(home)))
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

func (c *restartCmd) print(restarted []proxy.Restarted) {
	if len(restarted) == 0 && c.name == "" {
		fmt.Fprintln(c.stdout, "No servers are running through preheat.")
	} else if len(restarted) == 0 {
		fmt.Fprintf(c.stdout, "No session is running %q.\n", c.name)
	}
	var rows []row
	for _, r := range restarted {
		where := fmt.Sprintf("for %s in %s", cmp.Or(r.Row.Client, "a session"), report.ShortFolder(r.Row.Folder))
		if r.Row.Kept {
			where = fmt.Sprintf("the %s process in %s", r.Row.Start, report.ShortFolder(r.Row.Folder))
		}
		switch {
		case errors.Is(r.Err, context.Canceled):
			rows = append(rows, row{"fail", r.Row.Server, where + ": is still restarting, and the wait for it was interrupted"})
		case r.Err != nil:
			rows = append(rows, row{"fail", r.Row.Server, where + ": " + r.Err.Error()})
		case r.Row.State == server.Idle:
			rows = append(rows, row{"idle", r.Row.Server, where + ": the next call starts it"})
		default:
			rows = append(rows, row{"restarted", r.Row.Server, where})
		}
	}
	printRows(c.stdout, rows)
}
