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
		Short: "Run a fake MCP server with delays and faults, for tests",
		Long:  `Mock is a fake MCP server for trying out preheat, or a client, against slow starts and failures. Its tool is called NAME_query.`,
		Example: `  preheat mock search --boot 140ms --init 890ms --tool 45ms
  preheat mock db --stderr 'DATABASE_URL is not set' --exit 1
  preheat mock files --weight heavy --root .`,
		Args: oneServer,
		RunE: func(_ *cobra.Command, args []string) error {
			o.Name = args[0]
			if err := o.Check(); err != nil {
				return badInput(err)
			}
			return mock.Run(o, a.stdin, a.stdout, a.stderr)
		},
	}
	o.Bind(command.Flags())
	// The table of faults is put together only when it is asked for.
	command.SetHelpFunc(func(command *cobra.Command, _ []string) {
		printHelp(a.stdout, command)
		fmt.Fprintf(a.stdout, "\n%s\n", mock.Help())
	})
	return command
}
