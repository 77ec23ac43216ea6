// Package cli turns flags into calls and results into text. Each command has a file.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/version"
)

// An app is what every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	homeFlag       string
}

func (a *app) home() state.Dir { return state.Find(a.homeFlag) }

// commands returns the subcommands. A launch by a client is in a hurry, so it builds only its own.
func (a *app) commands(args []string) []*cobra.Command {
	switch cmp.Or(args...) {
	case "run":
		return []*cobra.Command{a.runCommand()}
	case "front":
		return []*cobra.Command{a.frontCommand()}
	case "serve":
		return []*cobra.Command{a.serveCommand()}
	case "hook":
		return []*cobra.Command{a.hookCommand()}
	}
	return []*cobra.Command{
		a.demoCommand(), a.installCommand(), a.uninstallCommand(), a.setCommand(), a.hookCommand(), a.frontCommand(),
		a.runCommand(), a.warmCommand(), a.serveCommand(), a.waitCommand(),
		a.doctorCommand(), a.profileCommand(),
		a.statusCommand(), a.statsCommand(), a.restartCommand(), a.logsCommand(), a.stopCommand(), a.loginCommand(),
		a.keeperCommand(), a.updateCommand(), a.mockCommand(),
	}
}

func (a *app) rootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:   "preheat",
		Short: "Put every MCP server's tools in an agent's first turn",
		Long: `preheat sits between an agent, such as Claude Code or Codex, and its MCP servers. It lists their tools
from disk at once and starts the servers meanwhile, so the agent has every tool on your first prompt.
It also restarts a server that dies, and tells you what is missing and why.`,
		Example: `  preheat demo       # measure the difference
  preheat install    # put preheat in front of your servers
  preheat status     # see what is running`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().StringVar(&a.homeFlag, "home", "", "keep what preheat stores in this `folder` (default $PREHEAT_HOME, or ~/.preheat if that is not set)")
	root.Flags().BoolP("version", "v", false, "print the version")
	root.SetHelpFunc(func(command *cobra.Command, _ []string) { printHelp(a.stdout, command) })
	root.AddCommand(a.commands(args)...)
	return root
}

// Main runs the command line and returns the exit status.
func Main() int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	var started bool
	root := a.rootCommand(os.Args[1:])
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	command, err := root.ExecuteContextC(context.Background())
	if err != nil && !started {
		err = badInput(fmt.Errorf("%s\nFor help, run: %s --help", strings.TrimSpace(err.Error()), command.CommandPath()))
	}
	return a.report(err)
}

// report prints err and returns the exit status that it calls for.
func (a *app) report(err error) int {
	if err == nil {
		return 0
	}
	exit := exitError{status: 1, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		a.warnf("%v", err)
	}
	return exit.status
}

// An exitError sets the exit status. Any other error exits with 1.
type exitError struct {
	status int
	err    error // nil if the output has said it all
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

// errUnwell ends a command whose output has shown that something is missing or broken.
var errUnwell = exitError{status: 1}

// badInput marks bad usage or unreadable input.
func badInput(err error) error { return exitError{status: 2, err: err} }
