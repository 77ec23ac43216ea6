//go:build unix

package launcher

import (
	"os/exec"
	"syscall"
)

// runTree runs a command in a process group of its own, so that cancelling it reaches install scripts too.
func runTree(cmd *exec.Cmd, lowPriority bool) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Start()
	if err != nil {
		return err
	}
	if lowPriority {
		_ = syscall.Setpriority(syscall.PRIO_PGRP, cmd.Process.Pid, 19) // this fails only if it has ended
	}
	return cmd.Wait()
}
