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

// A removal is one run of the uninstall command.
type removal struct {
	review
	selection selection
	purges    bool
}

func (a *app) uninstallCommand() *cobra.Command {
	r := removal{review: review{app: a}}
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Take preheat out of your clients' configs again",
		Long: `Uninstall undoes preheat install in every file that it changed, and stops the servers that keep running between sessions.
Any other changes made to those files since then are kept. Terminals that are open go on working.`,
		Example: `  preheat uninstall
  preheat uninstall --client codex
  preheat uninstall --purge --yes`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.uninstall(cmd.Context()) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	r.selection.bind(flags)
	r.consent.bind(flags)
	flags.BoolVar(&r.purges, "purge", false, "also remove all that preheat has stored: tool lists, logs, records, backups and logins")
	return command
}

func (r *removal) uninstall(ctx context.Context) error {
	setup, files, err := setupFor(r.home(), r.selection)
	if err != nil {
		return err
	}
	if r.purges && !setup.SelectsAll() {
		return badInput(errors.New("--purge removes what is stored for every client, so it cannot be used with -c or --client"))
	}
	r.plan = setup.Uninstall(files)
	r.showRewrites()
	var besides []string
	if r.purges {
		r.line(color.Bold, "preheat's state  %s", config.Abbreviate(r.home().Path()))
		r.line(color.FgRed, "  - tool lists, logs, records, backups and installed packages")
		r.line(color.FgRed, "  - logins and tokens, including those in the keyring")
		fmt.Fprintln(r.stdout)
		besides = append(besides, "remove what preheat has stored")
	}
	approved, err := r.approve(besides...)
	if !approved {
		return err
	}
	outcome := r.write()
	setup.Finish(r.plan)
	if setup.SelectsAll() {
		err = r.stopEverything(ctx)
	}
	if r.purges {
		err = errors.Join(err, r.purge(ctx, setup))
	}
	if err != nil {
		return err
	}
	return outcome
}

// stopEverything ends all that preheat runs outside a session, in each state folder that the plan's entries used.
func (r *removal) stopEverything(ctx context.Context) error {
	var released []server.Spec
	for _, rewrite := range r.plan.Rewrites {
		released = append(released, rewrite.Released...)
	}
	var problems []error
	for _, home := range homesOf(r.home(), released) {
		launcher.StopUpdates(home)
		keeper := r.keeper()
		keeper.Home = home
		_, err := keeper.Stop(ctx, "")
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func (r *removal) purge(ctx context.Context, setup install.Setup) error {
	loginsErr := oauth.ForgetAll(ctx, r.home())
	kept, err := setup.Purge(r.plan)
	if len(kept) > 0 {
		r.say("Kept %s in %s, since not every file could be restored.",
			text.Count(len(kept), "backup"), shownPath(r.home().Path(install.BackupFolder)))
	}
	err = errors.Join(loginsErr, err)
	if err == nil {
		fmt.Fprintln(r.stdout, "Removed what preheat had stored.")
	}
	left := install.FindFolder().Leftover()
	switch {
	case r.plan.Unrestored():
		r.say("Keep %s until preheat uninstall has restored every file, since a server may still need its scripts.", shownPath(string(install.FindFolder())))
	case left != "":
		r.say("Terminals that are open still need %s. Delete it once they are closed.", shownPath(left))
	}
	return err
}
