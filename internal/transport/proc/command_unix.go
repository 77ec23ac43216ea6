//go:build unix

package proc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	shell        = "/bin/sh"
	systemPath   = "/usr/local/bin:/usr/bin:/bin"
	homeVariable = "HOME"
)

// Shell returns a command that has the system's shell run a line.
func Shell(line string) *exec.Cmd { return exec.Command(shell, "-c", line) }

// execute calls run, and like execvp gives a script without a #! line to the shell.
func execute(argv []string, run func(argv []string) error) error {
	err := run(argv)
	if errors.Is(err, syscall.ENOEXEC) {
		err = run(append([]string{shell}, argv...))
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOENT):
		return fmt.Errorf("%w: %s needs an interpreter that does not exist; check its #! line", transport.ErrCannotStart, argv[0])
	case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EINVAL), errors.Is(err, syscall.E2BIG):
		return fmt.Errorf("%w: %s: %w", transport.ErrCannotStart, argv[0], err)
	}
	return fmt.Errorf("could not be started: %s: %w", argv[0], err)
}

func sameVariable(a, b string) bool { return a == b }

func (f finder) folders() []string { return filepath.SplitList(cmp.Or(f.getenv("PATH"), systemPath)) }

// program returns path if it can be run.
func (finder) program(path string) string {
	if info, err := os.Stat(path); err != nil || info.IsDir() || unix.Access(path, unix.X_OK) != nil {
		return ""
	}
	return path
}
