package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A consent says whether a command may change the user's files.
type consent struct{ dryRun, yes bool }

func (c *consent) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&c.dryRun, "dry-run", false, "show the changes and make none")
	flags.BoolVarP(&c.yes, "yes", "y", false, "make the changes without asking")
}

// rewrite shows planned changes, asks, and makes them. One file that fails does not stop the others.
func (a *app) rewrite(plan []*install.Rewrite, c consent) error {
	if approved, err := a.review(plan, c); !approved {
		return err
	}
	return a.write(plan)
}

// review shows a plan and reports whether to go on with it, as is also the case if it changes nothing.
func (a *app) review(plan []*install.Rewrite, c consent) (approved bool, err error) {
	for _, r := range plan {
		a.showRewrite(r)
	}
	count := text.Count(len(changing(plan)), "file")
	switch input, _ := a.stdin.(*os.File); {
	case len(changing(plan)) == 0:
		fmt.Fprintln(a.stdout, "Nothing to change.")
		return !c.dryRun, failures(plan)
	case c.dryRun:
		fmt.Fprintf(a.stdout, "Would change %s.\n", count)
		return false, failures(plan)
	case c.yes:
		return true, nil
	case input == nil || !term.IsTerminal(int(input.Fd())):
		return false, badInput(errors.New("nothing was changed, since there is no terminal to ask on; pass --yes or --dry-run"))
	}
	fmt.Fprintf(a.stderr, "Change %s? [y/N] ", count)
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		fmt.Fprintln(a.stdout, "Nothing was changed.")
		return false, errUnwell
	}
	return true, nil
}

func (a *app) write(plan []*install.Rewrite) error {
	var written int
	for _, r := range changing(plan) {
		if r.Err = r.Write(a.home()); r.Err != nil {
			a.warnf("%v", r.Err)
			continue
		}
		written++
		for _, server := range r.Released { // its idle process could hold a port or a lock that the new one needs
			keeper := a.keeper()
			if server.Home != "" {
				keeper.Home = state.Find(server.Home)
			}
			keeper.Clear(context.Background(), server, "its entry was rewritten")
		}
	}
	if written > 0 {
		fmt.Fprintf(a.stdout, "Changed %s, with backups in %s. Clients that are running need a restart.\n",
			text.Count(written, "file"), text.Line(config.Abbreviate(a.home().Path("backups"))))
	}
	return failures(plan)
}

func changing(plan []*install.Rewrite) []*install.Rewrite {
	return slices.DeleteFunc(slices.Clone(plan), func(r *install.Rewrite) bool { return len(r.Changes) == 0 })
}

func failures(plan []*install.Rewrite) error {
	if slices.ContainsFunc(plan, func(r *install.Rewrite) bool { return r.Err != nil }) {
		return errUnwell
	}
	return nil
}

func (a *app) showRewrite(r *install.Rewrite) {
	if r.Err != nil {
		a.warnf("%v", r.Err)
		return
	}
	if len(r.Changes)+len(r.Notes) == 0 {
		return
	}
	line := func(style color.Attribute, format string, args ...any) {
		fmt.Fprintln(a.stdout, color.New(style).Sprint(text.Line(fmt.Sprintf(format, args...))))
	}
	line(color.Bold, "%s  %s", r.Title, config.Abbreviate(r.Path))
	if r.Shared && len(r.Changes) > 0 {
		line(color.FgYellow, "  This is a project's file: everyone who shares it needs preheat while its entries are wrapped.")
	}
	for i, change := range r.Changes {
		if i == 0 || change.Name != r.Changes[i-1].Name {
			line(color.Reset, "  %s", change.Name)
		}
		if change.Before != "" {
			line(color.FgRed, "  - %s", change.Before)
		}
		if change.After != "" {
			line(color.FgGreen, "  + %s", change.After)
		}
	}
	for _, note := range r.Notes {
		line(color.Faint, "  %s: %s", note.Name, note.Text)
	}
	fmt.Fprintln(a.stdout)
}
