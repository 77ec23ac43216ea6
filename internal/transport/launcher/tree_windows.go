package launcher

import (
	"os/exec"
	"syscall"

	win "golang.org/x/sys/windows"
)

// runTree runs a command without a window. Its children inherit the priority.
func runTree(cmd *exec.Cmd, lowPriority bool) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: win.CREATE_NO_WINDOW}
	if lowPriority {
		cmd.SysProcAttr.CreationFlags |= win.IDLE_PRIORITY_CLASS
	}
	return cmd.Run()
}
