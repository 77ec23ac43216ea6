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
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A waitCmd is `preheat wait` with its flags.
type waitCmd struct {
	*app
	selection selection
	need      need
	defaults  server.Options
	json      bool
}

func (a *app) waitCommand() *cobra.Command {
	c := &waitCmd{app: a}
	command := &cobra.Command{
		Use:   "wait [-c FILE] [flags] [-- JOB [ARG...]]",
		Short: "Check that servers start, and then run a job with them",
		Long: `Wait starts the required servers side by side and reports which ones answered. It exits with 1 if any is missing.
All servers are required, unless you give --need or --agent.

If all are ready, it runs the job that you give after --. Claude Code, Codex and scripts that use the Agent SDK
get the servers that are already running, with nothing installed and no file edited. Wait then exits with the job's
status, or with 1 if the job succeeded but a required server died and did not come back.`,
		Example: `  preheat wait -c .mcp.json --need db,search --deadline 10s
  preheat wait -c .mcp.json --agent nightly.md -- claude -p 'Close the books'
  preheat wait -c .codex/config.toml --need db -- codex exec 'Close the books'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("%q is not expected here; name servers with --need, and put a job after --", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	flags := command.Flags()
	c.selection.bind(flags)
	c.need.bind(flags)
	c.defaults.Bind(flags)
	flags.Lookup("deadline").Usage = "wait no longer than this for the servers (default: three times each one's slowest start)"
	flags.BoolVar(&c.json, "json", false, "print the ready and the missing servers as JSON")
	return command
}

func (c *waitCmd) run(ctx context.Context, argv []string) error {
	servers, required, err := c.gatedServers(c.selection, c.need, c.defaults)
	switch {
	case err != nil:
		return err
	case required != nil:
		servers = slices.DeleteFunc(servers, func(s server.Spec) bool { return !slices.Contains(required, s.Name) })
	case len(servers) == 0 && c.selection.configs == nil:
		return badInput(errors.New("there are no configured servers to wait for; name a config file with -c"))
	}
	g := gate{host: c.host(), deadline: c.defaults.Deadline, progress: c.progress(), out: c.stdout, json: c.json}
	g.host.Stderr = nil
	g.host.Checking = true
	if len(argv) == 0 {
		return g.pass(ctx, servers, func([]server.Status) {})
	}
	if !c.json { // The job's own output is the data, so the report goes beside it.
		g.out = c.stderr
	}
	return jobRunner{gate: g, flags: jobFlags(c.defaults), warnf: c.warnf}.run(ctx, argv, servers)
}

// A gate starts servers and finds out whether they answer.
type gate struct {
	host     proxy.Host
	options  session.Options
	deadline time.Duration
	progress func(string)
	out      io.Writer
	json     bool
}

// pass reports on the servers, and fails if any is missing. If all are ready it calls ready, before
// it closes their links. It returns once they are closed, with their ports and locks free.
func (g gate) pass(ctx context.Context, servers []server.Spec, ready func([]server.Status)) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	s := g.open(servers)
	defer s.Close()
	g.progress("waiting for " + text.Count(len(servers), "server"))
	result, err := s.Await(ctx, nil, g.deadline)
	g.progress("")
	if err != nil {
		return err
	}
	if g.json {
		err = printJSON(g.out, result)
	} else {
		printGate(g.out, result, s.Statuses())
	}
	switch {
	case err != nil:
		return err
	case len(result.Missing) > 0 || ctx.Err() != nil:
		return errUnwell
	}
	ready(s.Statuses())
	return nil
}

// missing returns those of the servers that do not start now.
func (g gate) missing(ctx context.Context, servers []server.Spec) ([]server.Missing, error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	s := g.open(servers)
	defer s.Close()
	result, err := s.Await(ctx, nil, g.deadline)
	return result.Missing, err
}

func (g gate) open(servers []server.Spec) *session.Session {
	return g.host.Gateway(servers, g.options, jsonrpc.SinkFunc(func(jsonrpc.Message) {}))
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
