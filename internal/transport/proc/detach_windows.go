package proc

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// StartDetached starts a program that outlives this one. It gets a hidden console of its own, and
// leaves the client's job if that allows it. A nil input or output is the null device.
func StartDetached(argv, env []string, dir string, input, output *os.File) (err error) {
	for _, breakaway := range []uint32{windows.CREATE_BREAKAWAY_FROM_JOB, 0} {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP | breakaway}
		setSurroundings(cmd, env, dir, input, output)
		err = cmd.Start()
		if err == nil {
			return cmd.Process.Release()
		}
	}
	return err
}
