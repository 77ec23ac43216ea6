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
	"github.com/preheat-mcp/preheat/internal/text"
)

// A consent says whether a command may change the user's files.
type consent struct{ dryRun, yes bool }

func (c *consent) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&c.dryRun, "dry-run", false, "show the changes and make none")
	flags.BoolVarP(&c.yes, "yes", "y", false, "make the changes without asking")
}

// A review is a plan on its way past the user: shown, approved, and then written.
type review struct {
	*app
	consent consent
	plan    install.Plan
}

// rewrite shows planned changes, asks, and makes them.
func (a *app) rewrite(rewrites []*install.Rewrite, c consent) error {
	v := review{app: a, consent: c, plan: install.Plan{Rewrites: rewrites}}
	v.showRewrites()
	approved, err := v.approve()
	if !approved {
		return err
	}
	return v.write()
}

// approve reports whether to go on with the plan once it has been shown, as is also the case if it changes nothing.
// Besides names what else the command would do, in words such as "start 2 servers".
func (v *review) approve(besides ...string) (approved bool, err error) {
	var steps []string
	if len(v.plan.Changing()) > 0 {
		steps = append(steps, "change "+text.Count(len(v.plan.Changing()), "file"))
	}
	summary := strings.Join(append(steps, besides...), " and ")
	switch {
	case summary == "":
		fmt.Fprintln(v.stdout, "Nothing to change.")
		return !v.consent.dryRun, v.outcome()
	case v.consent.dryRun:
		fmt.Fprintf(v.stdout, "Would %s.\n", summary)
		return false, v.outcome()
	case v.consent.yes:
		return true, nil
	case !v.canAsk():
		return false, badInput(errors.New("nothing was changed, since there is no terminal to ask you in; add --yes to make the changes, or --dry-run to only show them"))
	}
	fmt.Fprintf(v.stderr, "%s%s? [y/N] ", strings.ToUpper(summary[:1]), summary[1:])
	answer, _ := bufio.NewReader(v.stdin).ReadString('\n') // the end of input is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		fmt.Fprintln(v.stdout, "Nothing was changed.")
		return false, errUnwell
	}
	return true, nil
}

func (v *review) canAsk() bool {
	input, isFile := v.stdin.(*os.File)
	return isFile && term.IsTerminal(int(input.Fd()))
}

// write changes the plan's files. One that fails does not stop the others.
func (v *review) write() error {
	var written int
	var newTerminal bool
	for _, r := range v.plan.Changing() {
		r.Err = r.Write(v.home())
		if r.Err != nil {
			v.warnf("%v", r.Err)
			continue
		}
		written++
		newTerminal = newTerminal || r.NewTerminal
		release(context.Background(), v.keeper(), r.Released, "its entry was rewritten")
	}
	v.plan.SaveRecords(v.home())
	if written > 0 {
		v.say("Changed %s, with backups in %s. Restart any client that is running.",
			text.Count(written, "file"), shownPath(v.home().Path(install.BackupFolder)))
	}
	if newTerminal {
		v.say("Open a new terminal before you start Claude Code, so that the new line in your shell's start-up file takes effect.")
	}
	return v.outcome()
}

func (v *review) outcome() error {
	if v.plan.Failed() {
		return errUnwell
	}
	return nil
}

func shownPath(path string) string { return text.Line(config.Abbreviate(path)) }

// line prints one line of a review, whose parts may come from anyone's config.
func (v *review) line(style color.Attribute, format string, args ...any) {
	indent := format[:len(format)-len(strings.TrimLeft(format, " "))]
	line := text.Line(fmt.Sprintf(format[len(indent):], args...))
	const continued = "  "
	width := columns(v.stdout)
	if style == color.FgRed || style == color.FgGreen {
		width = 0 // a changed line is shown exactly as it stands in the file
	}
	for i, part := range text.Wrap(line, width-len(indent)-len(continued)) {
		if i > 0 {
			part = continued + part
		}
		fmt.Fprintln(v.stdout, indent+color.New(style).Sprint(part))
	}
}

func (v *review) showRewrites() {
	for _, r := range v.plan.Rewrites {
		if r.Err != nil {
			v.warnf("%v", r.Err)
		} else if len(r.Changes)+len(r.Notes) > 0 {
			v.showRewrite(r)
		}
	}
}

func (v *review) showRewrite(r *install.Rewrite) {
	v.line(color.Bold, "%s  %s", r.Title, config.Abbreviate(r.Path))
	if r.Shared && len(r.Changes) > 0 {
		v.line(color.FgYellow, "  This file is shared: everyone who shares it needs preheat while its entries are wrapped.")
	}
	for i, change := range r.Changes {
		if i == 0 || change.Name != r.Changes[i-1].Name {
			v.line(color.Reset, "  %s", change.Name)
		}
		if change.Before != "" {
			v.line(color.FgRed, "  - %s", change.Before)
		}
		if change.After != "" {
			v.line(color.FgGreen, "  + %s", change.After)
		}
	}
	for _, note := range r.Notes {
		v.line(color.Faint, "  %s: %s", note.Name, note.Text)
	}
	fmt.Fprintln(v.stdout)
}
