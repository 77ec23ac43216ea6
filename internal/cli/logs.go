package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/state/journal"
)

type logsOptions struct {
	follow, json bool
	lines        uint
}

func (a *app) logsCommand() *cobra.Command {
	var o logsOptions
	command := &cobra.Command{
		Use:   "logs NAME",
		Short: "Show a server's stderr, its stray stdout and what preheat did",
		Long: `Show what a server printed besides messages, and what preheat did about it, with secrets redacted.
Sessions share one log for each name; the number in brackets is the process id of each one's preheat.`,
		Example: `  preheat logs github
  preheat logs github -f -n 20`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeServerName,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return badInput(fmt.Errorf("give a server's name; %s", a.knownLogs()))
			}
			return a.logs(command.Context(), args[0], o)
		},
	}
	command.Flags().BoolVarP(&o.follow, "follow", "f", false, "keep showing new lines until interrupted")
	command.Flags().UintVarP(&o.lines, "lines", "n", 0, "begin with only the last `N` lines (default all)")
	command.Flags().BoolVar(&o.json, "json", false, "print each line as a JSON object")
	return command
}

// completeServerName offers the names of the servers that have run.
func (a *app) completeServerName(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return journal.Logged(a.home()), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) logs(ctx context.Context, name string, o logsOptions) error {
	log := journal.OpenLog(a.home(), name)
	lines, err := log.Next()
	absent := errors.Is(err, fs.ErrNotExist)
	switch {
	case absent && o.follow:
		a.warnf("waiting for %q, which has no log yet; %s", name, a.knownLogs())
	case absent:
		return badInput(fmt.Errorf("%q has no log; %s", name, a.knownLogs()))
	case err != nil:
		return badInput(err)
	}
	all := slices.Collect(bytes.Lines(lines))
	if o.lines > 0 && o.lines < uint(len(all)) {
		lines = slices.Concat(all[uint(len(all))-o.lines:]...)
	}
	err = a.printLog(lines, o)
	if err != nil || !o.follow {
		return err
	}
	return every(ctx, 100*time.Millisecond, func() error {
		lines, err := log.Next()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return a.printLog(lines, o)
	})
}

func (a *app) printLog(lines []byte, o logsOptions) error {
	if o.json {
		lines = journal.LogAsJSON(lines)
	}
	_, err := a.stdout.Write(lines)
	return err
}

func (a *app) knownLogs() string {
	if names := journal.Logged(a.home()); len(names) > 0 {
		return "there are logs of " + strings.Join(names, ", ")
	}
	return "there are no logs in the state folder " + a.home().Path()
}
