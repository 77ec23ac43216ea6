//go:build unix

package proc

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// StartDetached starts a program that outlives this one, in a session of its own. It goes by way of
// a shell that exits at once, since some clients end a server by killing all that descends from it.
// It gets no descriptor but its input and output, for which nil is the null device.
func StartDetached(argv, env []string, dir string, input, output *os.File) error {
	// A shell gives a background command the null device as input, unless it is redirected.
	cmd := exec.Command(shell, append([]string{"-c", `exec 3<&0; "$@" <&3 3<&- &`, "sh"}, argv...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	setSurroundings(cmd, env, dir, input, output)
	// The child closes each descriptor whose entry is nil.
	cmd.ExtraFiles = make([]*os.File, highestInherited()-2)
	return cmd.Run()
}

// highestInherited returns the highest descriptor that a child would get unasked, or that of stderr.
// A client may have leaked a pipe whose end it waits for. All that Go opens is closed on exec.
func highestInherited() int {
	highest := 2
	open, _ := os.ReadDir("/dev/fd") // Without that folder there is no telling.
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if err == nil && flags&unix.FD_CLOEXEC == 0 {
			highest = max(highest, fd)
		}
	}
	return highest
}
