package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config/hook"
	"github.com/preheat-mcp/preheat/internal/server"
)

func (a *app) frontCommand() *cobra.Command {
	var given server.Options
	command := &cobra.Command{
		Use:   "front [flags] -- LINE COMMAND [ARG...]",
		Short: "Stand in front of a server that Claude Code starts through its shell prefix",
		Long: `Front is what the shell prefix calls for a command line that may be a server's.
If LINE is one, front runs it as preheat run would. Otherwise it runs COMMAND directly.`,
		Hidden: true,
		Args:   cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return front(cmd.Context(), a, given, args[0], args[1:])
		},
	}
	command.Flags().SetInterspersed(false)
	given.Bind(command.Flags())
	return command
}

func front(ctx context.Context, a *app, given server.Options, line string, otherwise []string) error {
	launch, isServer := hook.Recognize(line, given)
	if !isServer {
		return runDirect(otherwise)
	}
	for name, value := range launch.Restored {
		_ = os.Setenv(name, value) // the name was a variable's a moment ago
	}
	spec := launch.Spec
	if launch.Fronted {
		return runDirect(spec.Command)
	}
	err := finishHere(&spec, spec.Command)
	if err != nil {
		return err
	}
	return a.run(ctx, spec)
}
