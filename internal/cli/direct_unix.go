//go:build unix

package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// becomeProgram replaces preheat by a program, which so keeps the process id and the parent that the client gave it.
// It returns only if the program cannot be started.
func becomeProgram(path string, argv []string) error {
	err := syscall.Exec(path, argv, os.Environ())
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line goes to the shell, as under execvp
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, argv[1:]...), os.Environ())
	}
	return exitError{status: 126, err: fmt.Errorf("%s cannot be started: %w", argv[0], err)}
}
