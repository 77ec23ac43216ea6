package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/secret"
)

// These check a command's arguments. Cobra's own checks speak of "arg(s)", and call a stray word an unknown command.

func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, but was given %q", command.Name(), secret.Mask(args[0]))
	}
	return nil
}

func atMostOneServer(command *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("%s takes only one server, but was given %d arguments", command.Name(), len(args))
	}
	return nil
}

func oneServer(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("%s needs the name of a server", command.Name())
	}
	return atMostOneServer(command, args)
}
