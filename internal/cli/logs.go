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

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// A logsCmd is `preheat logs` with its flags.
type logsCmd struct {
	*app
	follow, json bool
	lines        uint
}

func (a *app) logsCommand() *cobra.Command {
	c := &logsCmd{app: a}
	command := &cobra.Command{
		Use:   "logs NAME",
		Short: "Show what a server printed, and what preheat did about it",
		Long: `Logs shows what a server printed besides its MCP messages, and what preheat did, with secrets masked.
All sessions of a server share one log. The number in brackets is the process id of each session's preheat.`,
		Example: `  preheat logs github
  preheat logs github -f -n 20`,
		Args:              atMostOneServer,
		ValidArgsFunction: a.completeServerName,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return badInput(fmt.Errorf("logs needs the name of a server; %s", knownLogs(a.home())))
			}
			return c.run(command.Context(), args[0])
		},
	}
	command.Flags().BoolVarP(&c.follow, "follow", "f", false, "keep showing new lines until interrupted")
	command.Flags().UintVarP(&c.lines, "lines", "n", 0, "begin with only the last `N` lines (default all)")
	command.Flags().BoolVar(&c.json, "json", false, "print each line as a JSON object")
	return command
}

// completeServerName offers the names of the servers that have run.
func (a *app) completeServerName(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return journal.Logged(a.home()), cobra.ShellCompDirectiveNoFileComp
}

func (c *logsCmd) run(ctx context.Context, name string) error {
	log := journal.OpenLog(c.home(), name)
	lines, err := log.Next()
	absent := errors.Is(err, fs.ErrNotExist)
	switch {
	case absent && c.follow:
		c.warnf("waiting for %q, which has no log yet; %s", name, knownLogs(c.home()))
	case absent:
		return badInput(fmt.Errorf("%q has no log; %s", name, knownLogs(c.home())))
	case err != nil:
		return badInput(err)
	}
	all := slices.Collect(bytes.Lines(lines))
	if c.lines > 0 && c.lines < uint(len(all)) {
		lines = slices.Concat(all[uint(len(all))-c.lines:]...)
	}
	err = c.print(lines)
	if err != nil || !c.follow {
		return err
	}
	return every(ctx, 100*time.Millisecond, func() error {
		lines, err := log.Next()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return c.print(lines)
	})
}

func (c *logsCmd) print(lines []byte) error {
	if c.json {
		lines = journal.LogAsJSON(lines)
	}
	_, err := c.stdout.Write(lines)
	return err
}

func knownLogs(home state.Dir) string {
	if names := journal.Logged(home); len(names) > 0 {
		return "there are logs of " + strings.Join(names, ", ")
	}
	return "there are no logs in the state folder " + home.Path()
}
