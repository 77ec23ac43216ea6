package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

type installOptions struct {
	selection selection
	consent   consent
	server    server.Options
	noWarm    bool
	noShell   bool
}

func (a *app) installCommand() *cobra.Command {
	var o installOptions
	command := &cobra.Command{
		Use:   "install",
		Short: "Put preheat in front of your clients' MCP servers",
		Long: `Install wraps each stdio entry in your own configs, and sets up Claude Code and Codex so that servers
from plugins and projects, remote ones and those added later are there on the first turn too.
It then starts each server once to learn its tools. It shows all of this and asks first.
The per-server flags apply to every server; preheat set gives flags to one.`,
		Example: `  preheat install
  preheat install --dry-run
  preheat install --client codex --start spare --yes
  preheat install -c .mcp.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.install(cmd.Context(), o) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	o.selection.bind(flags)
	o.consent.bind(flags)
	flags.BoolVar(&o.noWarm, "no-warm", false, "start no server; each learns its tools in its first session")
	flags.BoolVar(&o.noShell, "no-shell", false, "leave the shell's start-up file alone, and only show the line for it")
	o.server.Bind(flags)
	return command
}

// setupFor reads the selected files, and returns them with the setup that they are to be changed under.
func (a *app) setupFor(sel selection) (install.Setup, []*config.File, error) {
	files, err := sel.files()
	only, _ := config.ByID(sel.client) // files has refused an unknown one, and none means all
	return install.Setup{Home: a.home(), Named: len(sel.configs) > 0, Only: only}, files, err
}

func (a *app) install(ctx context.Context, o installOptions) error {
	setup, files, err := a.setupFor(o.selection)
	if err != nil {
		return err
	}
	setup.Options = o.server
	setup.NoShell = o.noShell
	setup.Binary, err = install.FindBinary()
	if err != nil {
		return err
	}
	plan, err := setup.Install(files)
	if err != nil {
		return err
	}
	hasEntries := slices.ContainsFunc(files, func(f *config.File) bool { return len(f.Entries) > 0 })
	if !hasEntries && !plan.Failed() && len(plan.Changing())+len(plan.Starts) == 0 && plan.Scripts == nil {
		fmt.Fprintln(a.stdout, "No MCP servers were found. Name a config file with -c, or include the project's with --project.")
		return nil
	}

	a.showRewrites(plan)
	besides := a.showScripts(plan)
	var jobs []warmJob
	if !o.noWarm {
		jobs = a.showStarts(plan)
	}
	// A script may run install again just to warm what is cold, and then has nobody to ask.
	if len(jobs) > 0 && (len(plan.Changing())+len(besides) > 0 || o.consent.dryRun || a.canAsk()) {
		besides = append(besides, "start "+text.Count(len(jobs), "server"))
	}
	approved, err := a.approve(plan, o.consent, besides...)
	if !approved {
		return err
	}
	if plan.Scripts != nil {
		err = plan.Scripts.Write()
		if err != nil {
			return err
		}
	}
	err = a.write(plan)
	a.warmInstalled(ctx, jobs)
	a.printCoverage(o.selection)
	return err
}

// showScripts says what becomes of preheat's own scripts. It returns that as a step to approve, if no file changes with them.
func (a *app) showScripts(plan install.Plan) (steps []string) {
	scripts := plan.Scripts
	if scripts == nil {
		return nil
	}
	a.reviewLine(color.Bold, "preheat's scripts  %s", config.Abbreviate(string(scripts.Folder)))
	if scripts.Binary.Copy {
		a.reviewLine(color.Reset, "  This preheat may move, so they get a copy of it. Install again after an upgrade.")
	} else {
		a.reviewLine(color.Reset, "  They run %s, or each server by itself if that is gone.", config.Abbreviate(scripts.Binary.Path))
	}
	fmt.Fprintln(a.stdout)
	if len(plan.Changing()) > 0 {
		return nil
	}
	return []string{"update preheat's scripts"}
}

// showStarts says which servers install will start and where, and returns them: those whose entries change, and all that are still cold.
func (a *app) showStarts(plan install.Plan) []warmJob {
	var jobs []warmJob
	var rows []row
	for _, start := range plan.Starts {
		job := warmJobFor(start.Entry)
		job.server = start.Planned(job.server)
		switch {
		case start.Refusal == "" && !start.Changed && a.host().IsWarm(job.server):
		case start.Refusal != "" || job.places() == "":
			rows = append(rows, row{"skip", start.Label(), cmp.Or(start.Refusal, job.skipped)})
		default:
			rows = append(rows, row{"start", start.Label(), job.places()})
			jobs = append(jobs, job)
		}
	}
	if len(rows) > 0 {
		a.reviewLine(color.Bold, "Servers to start once, so that their first session has their tools")
		printRows(a.stdout, rows)
		fmt.Fprintln(a.stdout)
	}
	return jobs
}

func (a *app) warmInstalled(ctx context.Context, jobs []warmJob) {
	if len(jobs) == 0 {
		return
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	fmt.Fprintln(a.stdout)
	failed := a.warmAll(ctx, jobs)
	if failed > 0 {
		fmt.Fprintf(a.stdout, "\n%s could not be warmed, and will be tried again in each session. For more, run: preheat doctor\n",
			text.Count(failed, "server"))
	}
}
