package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/fatih/color"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A consent says whether a command may change the user's files.
type consent struct{ dryRun, yes bool }

func (c *consent) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&c.dryRun, "dry-run", false, "show the changes and make none")
	flags.BoolVarP(&c.yes, "yes", "y", false, "make the changes without asking")
}

// rewrite shows planned changes, asks, and makes them.
func (a *app) rewrite(rewrites []*install.Rewrite, c consent) error {
	plan := install.Plan{Rewrites: rewrites}
	a.showRewrites(plan)
	approved, err := a.approve(plan, c)
	if !approved {
		return err
	}
	return a.write(plan)
}

// approve reports whether to go on with a plan that has been shown, as is also the case if it changes nothing.
// Besides names what else the command would do, in words such as "start 2 servers".
func (a *app) approve(plan install.Plan, c consent, besides ...string) (approved bool, err error) {
	var steps []string
	if len(plan.Changing()) > 0 {
		steps = append(steps, "change "+text.Count(len(plan.Changing()), "file"))
	}
	summary := strings.Join(append(steps, besides...), " and ")
	switch {
	case summary == "":
		fmt.Fprintln(a.stdout, "Nothing to change.")
		return !c.dryRun, outcomeOf(plan)
	case c.dryRun:
		fmt.Fprintf(a.stdout, "Would %s.\n", summary)
		return false, outcomeOf(plan)
	case c.yes:
		return true, nil
	case !a.canAsk():
		return false, badInput(errors.New("nothing was changed, since there is no terminal to ask on; pass --yes or --dry-run"))
	}
	fmt.Fprintf(a.stderr, "%s%s? [y/N] ", strings.ToUpper(summary[:1]), summary[1:])
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // the end of input is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		fmt.Fprintln(a.stdout, "Nothing was changed.")
		return false, errUnwell
	}
	return true, nil
}

func (a *app) canAsk() bool {
	input, isFile := a.stdin.(*os.File)
	return isFile && term.IsTerminal(int(input.Fd()))
}

// write changes a plan's files. One that fails does not stop the others.
func (a *app) write(plan install.Plan) error {
	var written int
	var newTerminal bool
	for _, r := range plan.Changing() {
		r.Err = r.Write(a.home())
		if r.Err != nil {
			a.warnf("%v", r.Err)
			continue
		}
		written++
		newTerminal = newTerminal || r.NewTerminal
		for _, spec := range r.Released {
			a.release(spec, "its entry was rewritten")
		}
	}
	plan.SaveRecords(a.home())
	if written > 0 {
		fmt.Fprintf(a.stdout, "Changed %s, with backups in %s. Clients that are running need a restart.\n",
			text.Count(written, "file"), shownPath(a.home().Path(install.BackupFolder)))
	}
	if newTerminal {
		fmt.Fprintln(a.stdout, "Open a new terminal before you start Claude Code, so that it gets the shell prefix.")
	}
	return outcomeOf(plan)
}

// release ends a server's idle kept process, which could hold a port or a lock that its next start needs.
func (a *app) release(spec server.Spec, why string) {
	keeper := a.keeper()
	keeper.Home = spec.StateDir(a.home())
	keeper.Clear(context.Background(), spec, why)
}

func outcomeOf(plan install.Plan) error {
	if plan.Failed() {
		return errUnwell
	}
	return nil
}

func shownPath(path string) string { return text.Line(config.Abbreviate(path)) }

// reviewLine prints one line of a review, whose parts may come from anyone's config.
func (a *app) reviewLine(style color.Attribute, format string, args ...any) {
	indent := format[:len(format)-len(strings.TrimLeft(format, " "))]
	line := text.Line(fmt.Sprintf(format[len(indent):], args...))
	fmt.Fprintln(a.stdout, indent+color.New(style).Sprint(line))
}

func (a *app) showRewrites(plan install.Plan) {
	for _, r := range plan.Rewrites {
		if r.Err != nil {
			a.warnf("%v", r.Err)
		} else if len(r.Changes)+len(r.Notes) > 0 {
			a.showRewrite(r)
		}
	}
}

func (a *app) showRewrite(r *install.Rewrite) {
	a.reviewLine(color.Bold, "%s  %s", r.Title, config.Abbreviate(r.Path))
	if r.Shared && len(r.Changes) > 0 {
		a.reviewLine(color.FgYellow, "  This file is shared: everyone who shares it needs preheat while its entries are wrapped.")
	}
	for i, change := range r.Changes {
		if i == 0 || change.Name != r.Changes[i-1].Name {
			a.reviewLine(color.Reset, "  %s", change.Name)
		}
		if change.Before != "" {
			a.reviewLine(color.FgRed, "  - %s", change.Before)
		}
		if change.After != "" {
			a.reviewLine(color.FgGreen, "  + %s", change.After)
		}
	}
	for _, note := range r.Notes {
		a.reviewLine(color.Faint, "  %s: %s", note.Name, note.Text)
	}
	fmt.Fprintln(a.stdout)
}
