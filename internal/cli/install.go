package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

type installOptions struct {
	selection
	consent
	server server.Options
	noWarm bool
}

func (a *app) installCommand() *cobra.Command {
	var o installOptions
	command := &cobra.Command{
		Use:   "install",
		Short: "Put preheat in front of each stdio server in your clients' configs",
		Long: `Install wraps each stdio entry in preheat run, adds Claude Code's SessionStart hook, and boots each
server once, so that even the first session has its tools. It shows the changes and asks first.
The per-server flags go into every wrapped entry. Run it again after adding a server or moving preheat.`,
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
	flags.BoolVar(&o.noWarm, "no-warm", false, "start no server; each learns its catalogue in its first session")
	o.server.Bind(flags)
	return command
}

func (a *app) install(ctx context.Context, o installOptions) error {
	files, err := o.files()
	if err != nil {
		return err
	}
	a.mentionProject(o.selection, files)
	if !slices.ContainsFunc(files, func(f *config.File) bool { return len(f.Entries) > 0 || f.Err != nil }) {
		fmt.Fprintln(a.stdout, "No MCP servers were found. Name a config file with -c, or include the project's with --project.")
		return nil
	}
	binary, err := install.FindBinary(a.home())
	if err != nil {
		return err
	}
	plan := install.Setup{Home: a.home(), Binary: binary, Options: o.server}.Install(files)
	copies := binary.IsCopy() && slices.ContainsFunc(plan, func(r *install.Rewrite) bool { return len(r.Wrapped)+len(r.Changes) > 0 })
	if copies {
		fmt.Fprintf(a.stdout, "This preheat may move, so the entries use a copy at %s. Install again after an upgrade.\n\n",
			text.Line(config.Abbreviate(binary.Path)))
	}
	if approved, err := a.review(plan, o.consent); !approved {
		return err
	}
	if copies {
		if err := binary.Place(); err != nil {
			return err
		}
	}
	err = a.write(plan)
	if !o.noWarm {
		a.warmInstalled(ctx, plan)
	}
	return err
}

// mentionProject names the project's files that a bare command leaves out, so that nobody takes them for done.
func (a *app) mentionProject(sel selection, files []*config.File) {
	if sel.configs != nil || sel.client != "" {
		return
	}
	for _, path := range config.Unselected(files) {
		fmt.Fprintf(a.stdout, "%s belongs to the project, so it is left out; --project includes it.\n\n", text.Line(config.Abbreviate(path)))
	}
}

// warmInstalled warms the wrapped entries of the files that changed, and all others that are still cold.
func (a *app) warmInstalled(ctx context.Context, plan []*install.Rewrite) {
	var jobs []warmJob
	for _, r := range plan {
		for _, entry := range r.Wrapped {
			if _, gone := os.Stat(entry.Project); r.Err != nil || entry.Disabled || entry.Project != "" && gone != nil {
				continue
			}
			if job := warmJobFor(entry); len(r.Changes) > 0 || !a.host().IsWarm(job.server) {
				jobs = append(jobs, job)
			}
		}
	}
	if len(jobs) == 0 {
		return
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	fmt.Fprintln(a.stdout)
	if failed := a.warmAll(ctx, jobs); failed > 0 {
		fmt.Fprintf(a.stdout, "\n%s could not be warmed, and will be tried again in each session. For more, run: preheat doctor\n", text.Count(failed, "server"))
	}
}

func (a *app) uninstallCommand() *cobra.Command {
	var (
		sel  selection
		asks consent
	)
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Take preheat out of your clients' configs again",
		Long: `Uninstall gives each wrapped entry its own command back and removes Claude Code's hook.
Whatever else has changed in the files since install is kept.`,
		Example: `  preheat uninstall
  preheat uninstall --project --yes`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.uninstall(sel, asks) },
	}
	sel.bind(command.Flags())
	asks.bind(command.Flags())
	return command
}

func (a *app) uninstall(sel selection, asks consent) error {
	files, err := sel.files()
	if err != nil {
		return err
	}
	a.mentionProject(sel, files)
	hook := len(sel.configs) == 0 && (sel.client == "" || sel.client == config.ClaudeCode)
	return a.rewrite(install.Setup{Home: a.home()}.Uninstall(files, hook), asks)
}
