package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/demo"
	"github.com/preheat-mcp/preheat/internal/report"
)

type demoOptions struct {
	rounds int
	json   bool
}

func (a *app) demoCommand() *cobra.Command {
	var o demoOptions
	command := &cobra.Command{
		Use:   "demo",
		Short: "Measure five mock servers with and without preheat",
		Long: `Demo starts five mock servers in the ways that an agent can, and shows where the wait goes.
It needs no other program, touches none of your files, and leaves nothing running.`,
		Example: `  preheat demo
  preheat demo --rounds 1 --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context(), o) },
	}
	command.Flags().IntVar(&o.rounds, "rounds", 3, "take the median of this many runs")
	command.Flags().BoolVar(&o.json, "json", false, "print the figures as JSON")
	return command
}

func (a *app) demo(ctx context.Context, o demoOptions) error {
	if o.rounds < 1 || o.rounds > 100 {
		return badInput(errors.New("--rounds takes a number from 1 to 100"))
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	lineup := demo.OnLineup(self)
	lineup.Rounds, lineup.Progress = o.rounds, a.progress()
	comparison, err := demo.Run(ctx, lineup)
	if err != nil {
		return err
	}
	if o.json {
		return printJSON(a.stdout, comparison)
	}
	report.Comparison(a.stdout, comparison)
	fmt.Fprintln(a.stdout, "Next: `preheat profile --startup` measures your own servers.")
	return nil
}
