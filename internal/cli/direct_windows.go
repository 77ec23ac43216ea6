package cli

import (
	"errors"
	"os"
	"os/exec"
)

// becomeProgram runs a program on preheat's own streams, and passes on its exit status. Windows cannot replace a process.
func becomeProgram(path string, argv []string) error {
	child := exec.Command(path, argv[1:]...)
	child.Stdin = os.Stdin
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	err := child.Run()
	exit, ran := errors.AsType[*exec.ExitError](err)
	if ran {
		return exitError{status: exit.ExitCode()}
	}
	return err
}
