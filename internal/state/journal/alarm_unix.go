//go:build unix

package journal

import (
	"os/exec"
	"syscall"
)

// detachedShell returns a command that has the system's shell run a line, in a session of its own.
func detachedShell(line string) *exec.Cmd {
	command := exec.Command("/bin/sh", "-c", line)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return command
}
