package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/inspect/report"
)

// A demoCmd is `preheat demo` with its flags.
type demoCmd struct {
	*app
	rounds            int
	realServers, json bool
	html, svg         string
}

func (a *app) demoCommand() *cobra.Command {
	c := &demoCmd{app: a}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Measure servers with and without preheat",
		Long: `Demo starts five mock servers with and without preheat, and shows how long an agent waits for their tools.
It needs no other program, changes none of your files, and leaves nothing running.

With --real it measures four popular servers instead, and also shows the memory that preheat saves.
npx downloads them into a temporary folder, which is removed afterwards.`,
		Example: `  preheat demo
  preheat demo --real
  preheat demo --rounds 1 --json
  preheat demo --html demo.html`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	command.Flags().BoolVar(&c.realServers, "real", false, "download and run four real servers from npm, in place of the mocks")
	command.Flags().IntVar(&c.rounds, "rounds", 3, "take the median of this many runs")
	command.Flags().BoolVar(&c.json, "json", false, "print the figures as JSON")
	command.Flags().StringVar(&c.html, "html", "", "also write a self-contained page to this `file`")
	command.Flags().StringVar(&c.svg, "svg", "", "also write a picture of the results to this `file`")
	return command
}

func (c *demoCmd) run(ctx context.Context) error {
	if c.rounds < 1 || c.rounds > 100 {
		return badInput(errors.New("--rounds must be a number from 1 to 100"))
	}
	if err := errors.Join(checkTarget("--html", c.html), checkTarget("--svg", c.svg)); err != nil {
		return badInput(err)
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	comparison, err := c.compare(ctx)
	if err != nil {
		return err
	}
	picture := report.Picture
	next := "`preheat demo --real` shows the first call and the memory of real servers."
	if c.realServers {
		picture = report.GainsPicture
		next = "`preheat profile --startup` measures your own servers."
	}
	saved := errors.Join(
		save(c.html, func() []byte { return report.Page(nil, &comparison, time.Now()) }),
		save(c.svg, func() []byte { return picture(comparison) }))
	if c.json {
		return errors.Join(printJSON(c.stdout, comparison), saved)
	}
	report.Comparison(c.stdout, comparison)
	fmt.Fprintln(c.stdout, "Next:", next)
	return saved
}

// compare runs the demo on the mocks or on the real servers.
func (c *demoCmd) compare(ctx context.Context) (_ demo.Report, err error) {
	self, err := os.Executable()
	if err != nil {
		return demo.Report{}, err
	}
	options := demo.OnLineup(self)
	if c.realServers {
		_, err = exec.LookPath("npx")
		if err != nil {
			return demo.Report{}, errors.New("--real needs npx, which is not on the PATH; install Node.js, or run the demo without --real")
		}
		var dir string
		dir, err = os.MkdirTemp("", "preheat-demo-")
		if err != nil {
			return demo.Report{}, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		options = demo.OnRealServers(self, dir)
	}
	options.Rounds = c.rounds
	options.Progress = c.progress()
	return demo.Run(ctx, options)
}
