//go:build unix

package proc

import "os/exec"

// Shell returns the command that runs a line in the system's shell.
func Shell(line string) *exec.Cmd { return exec.Command(shell, "-c", line) }
