//go:build unix

package proc

import (
	"os"
	"os/exec"
	"syscall"
)

// StartDetached starts a program that outlives this one, in a session of its own. It goes by way of
// a shell that exits at once, since some clients end a server by killing all that descends from it.
// A nil input or output is the null device.
func StartDetached(argv, env []string, dir string, input, output *os.File) error {
	// A shell gives a background command the null device as input, unless it is redirected.
	cmd := exec.Command(shell, append([]string{"-c", `exec 3<&0; "$@" <&3 3<&- &`, "sh"}, argv...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	setSurroundings(cmd, env, dir, input, output)
	return cmd.Run()
}
