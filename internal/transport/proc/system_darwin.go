package proc

import (
	"errors"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	fionread = 0x4004667f
	zombie   = 5 // SZOMB
)

// resize does nothing: the kernel grows a pipe by itself.
func resize(*os.File, int) bool { return false }

func readProcessTable() processTable {
	groups := map[int][]int{}
	children := map[int][]int{}
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range processes {
		pid := int(processes[i].Proc.P_pid)
		leader := int(processes[i].Eproc.Pgid)
		parent := int(processes[i].Eproc.Ppid)
		groups[leader] = append(groups[leader], pid)
		children[parent] = append(children[parent], pid)
	}
	return processTable{groups, func(pid int) []int { return children[pid] }}
}

func isRunning(pid int) bool {
	process, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && process.Proc.P_stat != zombie
}

// usage is struct rusage_info_v1. Its times are in ticks of the machine's time base.
type usage struct {
	_                      [16]byte
	user, system           uint64
	_                      [5]uint64
	footprint              uint64
	_                      [2]uint64
	childUser, childSystem uint64
	_                      [4]uint64
}

// usageOf is proc_pid_rusage, which only cgo could reach by name.
func usageOf(pid int) (u usage) {
	const pidRusage, version = 9, 1
	//nolint:staticcheck // x/sys has no wrapper for this call
	_, _, _ = unix.Syscall6(unix.SYS_PROC_INFO, pidRusage, uintptr(pid), version, 0, uintptr(unsafe.Pointer(&u)), 0)
	return u
}

func cpuOf(pid int) time.Duration {
	perSecond, err := unix.SysctlUint64("hw.tbfrequency")
	if err != nil || perSecond == 0 {
		return 0
	}
	u := usageOf(pid)
	return time.Duration(float64(u.user+u.system+u.childUser+u.childSystem) / float64(perSecond) * float64(time.Second))
}

func memoryOf(pid int) int64 { return int64(usageOf(pid).footprint) }

// exits is the one kqueue, and so the one thread, that waits for all processes.
var exits struct {
	sync.Mutex
	queue   int
	waiting map[int]chan struct{} // by pid; nil until the queue exists
}

// awaitExit waits for the end of any process.
func awaitExit(pid int) error {
	exited, err := watchExit(pid)
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	if err == nil {
		<-exited
	}
	return err
}

func watchExit(pid int) (<-chan struct{}, error) {
	exits.Lock()
	defer exits.Unlock()
	if exits.waiting == nil {
		queue, err := unix.Kqueue()
		if err != nil {
			return nil, err
		}
		exits.queue = queue
		exits.waiting = map[int]chan struct{}{}
		go reportExits(queue)
	}
	if exits.waiting[pid] == nil {
		change := unix.Kevent_t{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD | unix.EV_ONESHOT, Fflags: unix.NOTE_EXIT}
		_, err := unix.Kevent(exits.queue, []unix.Kevent_t{change}, nil, nil)
		if err != nil {
			return nil, err
		}
		exits.waiting[pid] = make(chan struct{})
	}
	return exits.waiting[pid], nil
}

func reportExits(queue int) {
	events := make([]unix.Kevent_t, 16)
	for {
		n, _ := unix.Kevent(queue, nil, events, nil) // With these arguments it can only be interrupted.
		exits.Lock()
		for _, event := range events[:max(n, 0)] {
			if exited := exits.waiting[int(event.Ident)]; exited != nil {
				close(exited)
				delete(exits.waiting, int(event.Ident))
			}
		}
		exits.Unlock()
	}
}
