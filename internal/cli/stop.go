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

type stopOptions struct {
	name string
	json bool
}

func (a *app) stopCommand() *cobra.Command {
	var o stopOptions
	command := &cobra.Command{
		Use:   "stop [NAME]",
		Short: "End the servers that run on between sessions",
		Long: `Stop ends the processes that --start spare and --start shared have left running, and the boots that
are being finished for a session that has ended. It returns once they are gone. Without a name it
also ends the updates of npx packages that are under way.

A spare that a session has taken runs on. A session that is using a shared server is told of the
lost state, and starts a new one.`,
		Example: `  preheat stop
  preheat stop search`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.name = cmp.Or(args...)
			return a.stop(cmd.Context(), o)
		},
	}
	command.Flags().BoolVar(&o.json, "json", false, "print what was stopped as JSON")
	return command
}

func (a *app) stop(ctx context.Context, o stopOptions) error {
	if o.name == "" {
		launcher.StopUpdates(a.home())
	}
	stopped, err := a.keeper().Stop(ctx, o.name)
	slices.SortFunc(stopped, func(a, b keeper.Stopped) int { return cmp.Or(cmp.Compare(a.Server, b.Server), a.PID-b.PID) })
	if o.json {
		return cmp.Or(printJSON(a.stdout, struct {
			Stopped []keeper.Stopped `json:"stopped"`
		}{stopped}), err)
	}
	for _, s := range stopped {
		fmt.Fprintf(a.stdout, "Stopped %s (%s, pid %d).\n", text.Line(s.Server), s.Start, s.PID)
	}
	switch {
	case err != nil || len(stopped) > 0:
	case o.name == "":
		fmt.Fprintln(a.stdout, "No server is kept.")
	default:
		fmt.Fprintf(a.stdout, "No server named %q is kept.\n", o.name)
	}
	return err
}
