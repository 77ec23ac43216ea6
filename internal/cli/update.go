package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
)

func (a *app) updateCommand() *cobra.Command {
	var (
		spec    server.Spec
		request string
	)
	command := &cobra.Command{
		Use:     "update --handshake JSON [flags] -- COMMAND [ARG...]",
		Short:   "Look for a newer version of an npx package; sessions start this themselves",
		Example: "  preheat warm    # looks at once",
		Hidden:  true,
		RunE: func(cmd *cobra.Command, args []string) error {
			var client handshake.Request
			err := json.Unmarshal([]byte(request), &client)
			if err != nil {
				return badInput(fmt.Errorf("--handshake cannot be read: %w", err))
			}
			err = finishHere(&spec, args)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return a.host().UpdateIfDue(ctx, spec, client)
		},
	}
	command.Flags().SetInterspersed(false)
	command.Flags().StringVar(&request, "handshake", "", "how the session's client introduced itself, as `JSON`")
	spec.Bind(command.Flags())
	spec.Options.Bind(command.Flags())
	return command
}
