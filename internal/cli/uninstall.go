package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

type uninstallOptions struct {
	selection selection
	consent   consent
	purge     bool
}

func (a *app) uninstallCommand() *cobra.Command {
	var o uninstallOptions
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Take preheat out of your clients' configs again",
		Long: `Uninstall undoes install in every file that it has changed, and ends the servers that preheat keeps.
Whatever else has changed in those files since is kept. Terminals that are open go on working.`,
		Example: `  preheat uninstall
  preheat uninstall --client codex
  preheat uninstall --purge --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.uninstall(cmd.Context(), o) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	o.selection.bind(flags)
	o.consent.bind(flags)
	flags.BoolVar(&o.purge, "purge", false, "also remove all that preheat has stored: catalogues, logs, backups, logins and tokens")
	return command
}

func (a *app) uninstall(ctx context.Context, o uninstallOptions) error {
	setup, files, err := a.setupFor(o.selection)
	if err != nil {
		return err
	}
	if o.purge && !setup.SelectsAll() {
		return badInput(errors.New("--purge removes what is stored for every client, so it cannot go with -c or --client"))
	}
	plan := setup.Uninstall(files)
	a.showRewrites(plan)
	var besides []string
	if o.purge {
		a.reviewLine(color.Bold, "preheat's state  %s", config.Abbreviate(a.home().Path()))
		a.reviewLine(color.FgRed, "  - catalogues, logs, records, backups, installed packages, and tokens, those in the keyring included")
		fmt.Fprintln(a.stdout)
		besides = append(besides, "remove what preheat has stored")
	}
	approved, err := a.approve(plan, o.consent, besides...)
	if !approved {
		return err
	}
	outcome := a.write(plan)
	setup.Finish(plan)
	if setup.SelectsAll() {
		err = a.stopEverything(ctx, plan)
	}
	if o.purge {
		err = errors.Join(err, a.purge(ctx, setup, plan))
	}
	if err != nil {
		return err
	}
	return outcome
}

// stopEverything ends all that preheat runs outside a session, in each state folder that the plan's entries used.
func (a *app) stopEverything(ctx context.Context, plan install.Plan) error {
	var released []server.Spec
	for _, r := range plan.Rewrites {
		released = append(released, r.Released...)
	}
	var problems []error
	for _, home := range a.homesOf(released) {
		launcher.StopUpdates(home)
		keeper := a.keeper()
		keeper.Home = home
		_, err := keeper.Stop(ctx, "")
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func (a *app) purge(ctx context.Context, setup install.Setup, plan install.Plan) error {
	loginsErr := oauth.ForgetAll(ctx, a.home())
	kept, err := setup.Purge(plan)
	if len(kept) > 0 {
		fmt.Fprintf(a.stdout, "Kept %s in %s, of what could not be restored.\n",
			text.Count(len(kept), "backup"), shownPath(a.home().Path(install.BackupFolder)))
	}
	err = errors.Join(loginsErr, err)
	if err == nil {
		fmt.Fprintln(a.stdout, "Removed what preheat had stored.")
	}
	left := install.FindFolder().Leftover()
	if left != "" {
		fmt.Fprintf(a.stdout, "Terminals that are open still need %s. Delete it once they are closed.\n", shownPath(left))
	}
	return err
}
