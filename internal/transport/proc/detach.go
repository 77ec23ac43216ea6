package proc

import (
	"os"
	"os/exec"
)

// setSurroundings leaves a stream unset for a nil file, which exec would take for a closed one.
func setSurroundings(cmd *exec.Cmd, env []string, dir string, input, output *os.File) {
	cmd.Env = env
	cmd.Dir = dir
	if input != nil {
		cmd.Stdin = input
	}
	if output != nil {
		cmd.Stdout = output
		cmd.Stderr = output
	}
}
