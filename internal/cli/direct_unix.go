//go:build unix

package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// runDirect replaces preheat by command, which so keeps the process id and the parent that the client gave it.
// It returns only if the command cannot be started.
func runDirect(command []string) error {
	program, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // the client would have taken a relative folder in PATH too
		return exitError{status: 127, err: err}
	}
	err = syscall.Exec(program, command, os.Environ())
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line goes to the shell, as under execvp
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, command[1:]...), os.Environ())
	}
	return exitError{status: 126, err: fmt.Errorf("%s cannot be started: %w", command[0], err)}
}
