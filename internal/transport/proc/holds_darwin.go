package proc

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
)

// holdingsOf asks lsof, which is part of macOS. It knows of TCP ports, but of no locks.
func holdingsOf(pids []int) (Holdings, error) {
	list := make([]string, len(pids))
	for i, pid := range pids {
		list[i] = strconv.Itoa(pid)
	}
	listeners, err := exec.Command("/usr/sbin/lsof", "-t", "-nP", "-a", "-p", strings.Join(list, ","), "-iTCP", "-sTCP:LISTEN").Output()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() == 1 {
		err = nil // That is its status if one of the processes has no match.
	}
	return Holdings{Port: len(listeners) > 0}, err
}
