package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/mock"
)

func (a *app) mockCommand() *cobra.Command {
	var o mock.Options
	command := &cobra.Command{
		Use:   "mock NAME",
		Short: "Be an MCP server with chosen delays and faults",
		Example: `  preheat mock search --boot 140ms --init 890ms --tool 45ms
  preheat mock db --stderr 'DATABASE_URL is not set' --exit 1
  preheat mock files --weight heavy --root .`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			o.Name = args[0]
			if err := o.Check(); err != nil {
				return badInput(err)
			}
			return mock.Run(o, a.stdin, a.stdout, a.stderr)
		},
	}
	o.Bind(command.Flags())
	// Every launch builds this command, so the long text waits until it is asked for.
	command.SetHelpFunc(func(command *cobra.Command, _ []string) {
		fmt.Fprintf(a.stdout, "%s. Its tool is NAME_query.\n\n%s\n%s\n", command.Short, command.UsageString(), mock.Help())
	})
	return command
}
