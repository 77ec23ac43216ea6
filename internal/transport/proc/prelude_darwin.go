package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

func bornAt(pid int) time.Duration {
	process, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0
	}
	return time.Duration(process.Proc.P_starttime.Nano())
}
