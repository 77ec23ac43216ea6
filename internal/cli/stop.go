package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport/keeper"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
)

// A stopCmd is `preheat stop` with its flags.
type stopCmd struct {
	*app
	name string
	json bool
}

func (a *app) stopCommand() *cobra.Command {
	c := &stopCmd{app: a}
	command := &cobra.Command{
		Use:   "stop [NAME]",
		Short: "Stop the servers that keep running between sessions",
		Long: `Stop ends the servers that --start spare and --start shared have left running, and any that are still
starting for a session that has ended. Without a name it also ends running updates of npx packages. It returns once they are all gone.

A spare server that a session has already taken keeps running. A session that is using a shared server
starts a new one, and its model is told that the server's state was lost.`,
		Example: `  preheat stop
  preheat stop search`,
		Args: atMostOneServer,
		RunE: func(cmd *cobra.Command, args []string) error {
			c.name = cmp.Or(args...)
			return c.run(cmd.Context())
		},
	}
	command.Flags().BoolVar(&c.json, "json", false, "print what was stopped as JSON")
	return command
}

func (c *stopCmd) run(ctx context.Context) error {
	if c.name == "" {
		launcher.StopUpdates(c.home())
	}
	stopped, err := c.keeper().Stop(ctx, c.name)
	slices.SortFunc(stopped, func(a, b keeper.Stopped) int { return cmp.Or(cmp.Compare(a.Server, b.Server), a.PID-b.PID) })
	if c.json {
		return cmp.Or(printJSON(c.stdout, struct {
			Stopped []keeper.Stopped `json:"stopped"`
		}{stopped}), err)
	}
	for _, s := range stopped {
		fmt.Fprintf(c.stdout, "Stopped %s (%s, pid %d).\n", text.Line(s.Server), s.Start, s.PID)
	}
	switch {
	case err != nil || len(stopped) > 0:
	case c.name == "":
		fmt.Fprintln(c.stdout, "No server is running between sessions.")
	default:
		fmt.Fprintf(c.stdout, "No server named %q is running between sessions.\n", c.name)
	}
	return err
}
