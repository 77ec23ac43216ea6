package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/transport/keeper"
)

func (a *app) keeperCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "keeper",
		Short:   "Hold servers between sessions; sessions start this themselves",
		Example: "  preheat keeper",
		Hidden:  true,
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return a.keeper().Serve(ctx, a.stdout, a.host().LearnFrom)
		},
	}
}

func (a *app) keeper() keeper.Client {
	return keeper.Client{Home: a.home(), Executable: executable(), Clients: config.MCPClients()}
}

// executable returns "" if this program cannot be found, and then every server starts fresh.
func executable() string {
	path, _ := os.Executable()
	return path
}
