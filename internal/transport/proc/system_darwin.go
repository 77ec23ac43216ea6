package proc

import (
	"errors"
	"os"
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

func group(leader int) (members []int) {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.pgrp", leader)
	for i := range processes {
		members = append(members, int(processes[i].Proc.P_pid))
	}
	return members
}

func childFinder() func(pid int) []int {
	children := map[int][]int{}
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range processes {
		parent := int(processes[i].Eproc.Ppid)
		children[parent] = append(children[parent], int(processes[i].Proc.P_pid))
	}
	return func(pid int) []int { return children[pid] }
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

// awaitExit waits for the end of any process.
func awaitExit(pid int) error {
	queue, err := unix.Kqueue()
	if err != nil {
		return err
	}
	defer unix.Close(queue)
	events := []unix.Kevent_t{{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}}
	if _, err := unix.Kevent(queue, events, nil, nil); errors.Is(err, unix.ESRCH) {
		return nil
	} else if err != nil {
		return err
	}
	return uninterrupted(func() error { _, err := unix.Kevent(queue, nil, events, nil); return err })
}
