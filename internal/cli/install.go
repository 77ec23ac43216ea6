package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

// An installation is one run of the install command.
type installation struct {
	review
	selection selection
	options   server.Options
	noWarm    bool
	noShell   bool
}

func (a *app) installCommand() *cobra.Command {
	in := installation{review: review{app: a}}
	command := &cobra.Command{
		Use:   "install",
		Short: "Put preheat in front of your clients' MCP servers",
		Long: `Install changes your own client configs so that each local server starts through preheat. It also sets up
Claude Code and Codex to cover remote servers, those of plugins and projects, and those that you add later.
It then starts each server once to learn its tools.

Install shows all of this and asks before it changes anything, and preheat uninstall undoes it.
The flags for each server apply to all of them; use preheat set to give flags to just one.`,
		Example: `  preheat install
  preheat install --dry-run
  preheat install --client codex --start spare --yes
  preheat install -c .mcp.json`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return in.install(cmd.Context()) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	in.selection.bind(flags)
	in.consent.bind(flags)
	flags.BoolVar(&in.noWarm, "no-warm", false, "start no server now; preheat then learns each one's tools in its first session")
	flags.BoolVar(&in.noShell, "no-shell", false, "do not change your shell's start-up file, and print the line to add instead")
	in.options.Bind(flags)
	start := flags.Lookup("start")
	start.Usage = strings.Replace(start.Usage, "(default fresh)", "(default auto)", 1)
	return command
}

// setupFor reads the selected files, and returns them with the setup that they are to be changed under.
func setupFor(home state.Dir, sel selection) (install.Setup, []*config.File, error) {
	files, err := sel.files()
	only, _ := config.ByID(sel.client) // files has refused an unknown one, and none means all
	return install.Setup{Home: home, Named: len(sel.configs) > 0, Only: only}, files, err
}

func (in *installation) install(ctx context.Context) error {
	setup, files, err := setupFor(in.home(), in.selection)
	if err != nil {
		return err
	}
	setup.Options = in.options
	setup.NoShell = in.noShell
	setup.Binary, err = install.FindBinary()
	if err != nil {
		return err
	}
	in.plan, err = setup.Install(files)
	if err != nil {
		return err
	}
	hasEntries := slices.ContainsFunc(files, func(f *config.File) bool { return len(f.Entries) > 0 })
	if !hasEntries && !in.plan.Failed() && len(in.plan.Changing())+len(in.plan.Starts)+len(in.plan.Timings) == 0 && in.plan.Scripts == nil {
		in.say("No MCP servers were found. Name a config file with -c, or include the project's with --project.")
		return nil
	}

	in.showRewrites()
	besides := in.showScripts()
	changes := len(in.plan.Changing())+len(besides) > 0
	// A script may run install again just to warm what is cold, and then has nobody to ask.
	asks := changes || in.consent.dryRun || in.canAsk()
	var jobs []warmJob
	var timings []server.Spec
	if !in.noWarm {
		jobs = in.showStarts()
	}
	if !in.noWarm && (asks || in.consent.yes) { // a timing can change a file, which takes consent
		timings = in.showTimings()
	}
	if len(jobs) > 0 && asks || len(timings) > 0 {
		besides = append(besides, "start "+text.Count(len(jobs)+len(timings), "server"))
	}
	approved, err := in.approve(besides...)
	if !approved {
		return err
	}
	if in.plan.Scripts != nil {
		err = in.plan.Scripts.Write()
		if err != nil {
			return err
		}
	}
	err = in.write()
	ctx, stop := interruptible(ctx)
	defer stop()
	in.warmInstalled(ctx, jobs)
	err = cmp.Or(in.fitWaits(ctx, setup, timings), err)
	in.printCoverage(in.selection)
	return err
}

// showScripts says what becomes of preheat's own scripts. It returns that as a step to approve, if no file changes with them.
func (in *installation) showScripts() (steps []string) {
	scripts := in.plan.Scripts
	if scripts == nil {
		return nil
	}
	in.line(color.Bold, "preheat's scripts  %s", config.Abbreviate(string(scripts.Folder)))
	if scripts.Binary.Copy {
		in.line(color.Reset, "  The scripts get a copy of this preheat, since it may be moved or removed. Run preheat install again after an upgrade.")
	} else {
		in.line(color.Reset, "  The scripts run %s. If that is removed, they start each server directly.", config.Abbreviate(scripts.Binary.Path))
	}
	fmt.Fprintln(in.stdout)
	if len(in.plan.Changing()) > 0 {
		return nil
	}
	return []string{"update preheat's scripts"}
}

// showStarts says which servers install will start and where, and returns them: those whose entries change, and all that are still cold.
func (in *installation) showStarts() []warmJob {
	var jobs []warmJob
	var rows []row
	planner := newWarmPlanner(in.home())
	for _, start := range in.plan.Starts {
		job := planner.jobFor(start.Entry)
		job.server = start.Planned(job.server)
		switch {
		case start.Refusal == "" && !start.Changed && in.host().IsWarm(job.server):
		case start.Refusal != "" || job.places() == "":
			rows = append(rows, row{"skip", start.Label(), cmp.Or(start.Refusal, job.skipped)})
		default:
			rows = append(rows, row{"start", start.Label(), job.places()})
			jobs = append(jobs, job)
		}
	}
	in.showRows("Servers to start once, so that their first session has their tools", rows)
	return jobs
}

func (in *installation) showRows(title string, rows []row) {
	if len(rows) > 0 {
		in.line(color.Bold, "%s", title)
		printRows(in.stdout, rows)
		fmt.Fprintln(in.stdout)
	}
}

func (in *installation) warmInstalled(ctx context.Context, jobs []warmJob) {
	if len(jobs) == 0 {
		return
	}
	fmt.Fprintln(in.stdout)
	failed := in.warmAll(ctx, jobs)
	if failed > 0 {
		fmt.Fprintln(in.stdout)
		in.say("%s could not be started, and will be tried again in each session. To see why, run: preheat doctor",
			text.Count(failed, "server"))
	}
}
