package cli

import (
	"os"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// runDirect gives way to a command, as if the client had started that.
func runDirect(command []string) error {
	resolved, err := proc.Resolve(server.Spec{Command: command, Env: os.Environ()})
	if err != nil {
		return exitError{status: 127, err: err}
	}
	if len(resolved) == len(command) { // the program keeps the name that it was called by
		return becomeProgram(resolved[0], command)
	}
	return becomeProgram(resolved[0], resolved)
}
