package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/inspect/report"
)

type demoOptions struct {
	rounds    int
	json      bool
	html, svg string
}

func (a *app) demoCommand() *cobra.Command {
	var o demoOptions
	command := &cobra.Command{
		Use:   "demo",
		Short: "Measure five mock servers with and without preheat",
		Long: `Demo starts five mock servers in the ways that an agent can, and shows where the wait goes.
It needs no other program, touches none of your files, and leaves nothing running.`,
		Example: `  preheat demo
  preheat demo --rounds 1 --json
  preheat demo --html demo.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context(), o) },
	}
	command.Flags().IntVar(&o.rounds, "rounds", 3, "take the median of this many runs")
	command.Flags().BoolVar(&o.json, "json", false, "print the figures as JSON")
	command.Flags().StringVar(&o.html, "html", "", "also write a self-contained page to this `file`")
	command.Flags().StringVar(&o.svg, "svg", "", "also write the timeline as a picture to this `file`")
	return command
}

func (a *app) demo(ctx context.Context, o demoOptions) error {
	if o.rounds < 1 || o.rounds > 100 {
		return badInput(errors.New("--rounds takes a number from 1 to 100"))
	}
	if err := errors.Join(checkTarget("--html", o.html), checkTarget("--svg", o.svg)); err != nil {
		return badInput(err)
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
	saved := errors.Join(
		save(o.html, func() []byte { return report.Page(nil, &comparison, time.Now()) }),
		save(o.svg, func() []byte { return report.Picture(comparison) }))
	if o.json {
		return errors.Join(printJSON(a.stdout, comparison), saved)
	}
	report.Comparison(a.stdout, comparison)
	fmt.Fprintln(a.stdout, "Next: `preheat profile --startup` measures your own servers.")
	return saved
}
