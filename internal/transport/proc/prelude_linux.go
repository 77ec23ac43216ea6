package proc

import (
	"strconv"
	"time"
)

const statBirth = 19

// bornAt returns when a process began, from an arbitrary origin, or zero if it has gone.
func bornAt(pid int) time.Duration {
	fields := stat(pid)
	if len(fields) <= statBirth {
		return 0
	}
	ticks, _ := strconv.ParseInt(fields[statBirth], 10, 64)
	return time.Duration(ticks) * clockTick
}
