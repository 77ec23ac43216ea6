package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

type waitOptions struct {
	selection selection
	need      need
	defaults  server.Options
	json      bool
}

func (a *app) waitCommand() *cobra.Command {
	var o waitOptions
	command := &cobra.Command{
		Use:   "wait [-c FILE] [flags] [-- COMMAND [ARG...]]",
		Short: "Check that the required servers start, then run a command",
		Long: `Wait starts the required servers (default: all) side by side and reports which ones answered.
It exits with 1 if any is missing. Otherwise it stops them again and runs the command, if one is given.`,
		Example: `  preheat wait -c .mcp.json --need db,search --deadline 10s
  preheat wait -c .mcp.json --agent .claude/agents/nightly.md -- claude -p 'Close the books'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected %q: name servers with --need, and put a command after --", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.wait(cmd.Context(), o, args) },
	}
	flags := command.Flags()
	o.selection.bind(flags)
	o.need.bind(flags)
	o.defaults.Bind(flags)
	flags.Lookup("deadline").Usage = "how long to wait (default: for each server, three times its slowest start)"
	flags.BoolVar(&o.json, "json", false, "print {ready, missing, waited_ms}")
	return command
}

func (a *app) wait(ctx context.Context, o waitOptions, command []string) error {
	servers, required, err := a.gatedServers(o.selection, o.need, o.defaults)
	switch {
	case err != nil:
		return err
	case required != nil:
		servers = slices.DeleteFunc(servers, func(s server.Spec) bool { return !slices.Contains(required, s.Name) })
	case len(servers) == 0 && o.selection.configs == nil:
		return badInput(errors.New("found no configured servers to wait for; name a file with -c"))
	}
	// The command's own output is the data, so our report then goes beside it.
	out := a.stdout
	if len(command) > 0 && !o.json {
		out = a.stderr
	}
	if err = a.gate(ctx, servers, o, out); err != nil || len(command) == 0 {
		return err
	}
	status, err := proc.Exec(command)
	if status != 0 || err != nil {
		return exitError{status: status, err: err}
	}
	return nil
}

// gate reports on the servers, and returns once they are gone again, with their ports and locks free.
func (a *app) gate(ctx context.Context, servers []server.Spec, o waitOptions, out io.Writer) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	host, show := a.host(), a.progress()
	host.Stderr, host.Checking = nil, true
	gate := host.Gateway(servers, session.Options{}, jsonrpc.SinkFunc(func(jsonrpc.Message) {}))
	show("waiting for " + text.Count(len(servers), "server"))
	result, err := gate.Await(ctx, nil, o.defaults.Deadline)
	show("")
	if err == nil && o.json {
		err = printJSON(out, result)
	} else if err == nil {
		printGate(out, result, gate.Statuses())
	}
	gate.Close()
	if err == nil && (len(result.Missing) > 0 || ctx.Err() != nil) {
		return errUnwell
	}
	return err
}

func printGate(out io.Writer, result server.Result, statuses []server.Status) {
	var rows []row
	for _, status := range statuses {
		r := row{"ready", status.Server, "in " + text.Duration(status.ReadyIn)}
		if i := slices.IndexFunc(result.Missing, func(m server.Missing) bool { return m.Server == status.Server }); i >= 0 {
			r = row{"missing", status.Server, fmt.Sprintf("%s: %s", result.Missing[i].State, result.Missing[i].Cause)}
		}
		rows = append(rows, r)
	}
	printRows(out, rows)
	fmt.Fprintf(out, "%d of %s ready after %s\n", len(result.Ready), text.Count(len(statuses), "server"),
		text.Duration(time.Duration(result.WaitedMS*float64(time.Millisecond))))
}
