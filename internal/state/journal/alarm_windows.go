package journal

import (
	"cmp"
	"os/exec"
	"syscall"
)

func detach(command *exec.Cmd) {
	command.SysProcAttr = cmp.Or(command.SysProcAttr, &syscall.SysProcAttr{}) // it may hold the command line
	command.SysProcAttr.CreationFlags |= syscall.CREATE_NEW_PROCESS_GROUP
}
