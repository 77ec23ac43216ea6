package proc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	fionread  = unix.TIOCINQ
	clockTick = 10 * time.Millisecond // the unit of times in /proc, whatever the kernel's own
)

func resize(pipe *os.File, size int) (done bool) {
	_ = control(pipe, func(fd uintptr) {
		_, err := unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size)
		done = err == nil
	})
	return done
}

// readProcessTable asks the kernel for each process's group, which is far cheaper than reading its stat file.
func readProcessTable() processTable {
	groups := map[int][]int{}
	for _, pid := range numbers(namesIn("/proc")) {
		leader, err := unix.Getpgid(pid)
		if err == nil {
			groups[leader] = append(groups[leader], pid)
		}
	}
	return processTable{groups, childrenOf}
}

func childrenOf(pid int) (children []int) {
	for _, thread := range namesIn(fmt.Sprintf("/proc/%d/task", pid)) {
		children = append(children, numbers(strings.Fields(readProc(pid, "task/"+thread+"/children")))...)
	}
	return children
}

// Positions among the fields of /proc/PID/stat that follow the name.
const (
	statState   = 0
	statTimes   = 11 // user and system, then the same for children that were waited for
	statThreads = 17
)

func stat(pid int) []string {
	line := readProc(pid, "stat")
	if fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:]); len(fields) > statThreads {
		return fields
	}
	return nil
}

// isRunning counts threads too: a process whose first thread has ended looks like a zombie.
func isRunning(pid int) bool {
	fields := stat(pid)
	return fields != nil && (fields[statState] != "Z" || fields[statThreads] != "1")
}

func cpuOf(pid int) (total time.Duration) {
	if fields := stat(pid); fields != nil {
		for _, ticks := range numbers(fields[statTimes : statTimes+4]) {
			total += time.Duration(ticks) * clockTick
		}
	}
	return total
}

func memoryOf(pid int) int64 {
	var kib int64
	_, rest, _ := strings.Cut(readProc(pid, "smaps_rollup"), "\nPss:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib << 10
}

// awaitExit waits for the end of any process, on the runtime's poller. It needs Linux 5.3.
func awaitExit(pid int) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil
	} else if err != nil {
		return err
	}
	_ = unix.SetNonblock(fd, true)
	process := os.NewFile(uintptr(fd), "pidfd")
	defer closeAll(process)
	raw, err := process.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	})
}

// readProc returns nothing for a process that has gone.
func readProc(pid int, name string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(content)
}

func namesIn(path string) []string {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer closeAll(folder)
	names, _ := folder.Readdirnames(0)
	return names
}

func numbers(words []string) (found []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			found = append(found, n)
		}
	}
	return found
}
