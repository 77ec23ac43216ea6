package proc

import (
	"errors"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Calls that x/sys does not wrap. They are looked up on first use.
var (
	kernel32            = windows.NewLazySystemDLL("kernel32.dll")
	peekNamedPipe       = kernel32.NewProc("PeekNamedPipe")
	processMemoryInfo   = kernel32.NewProc("K32GetProcessMemoryInfo")
	setJobInformation   = kernel32.NewProc("SetInformationJobObject")
	queryJobInformation = kernel32.NewProc("QueryInformationJobObject")
	resumeProcess       = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")
)

func withProcess(pid int, access uint32, use func(windows.Handle) error) error {
	process, err := windows.OpenProcess(access, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	return use(process)
}

// readProcessTable finds no groups, since a job cannot be found from a process id.
func readProcessTable() processTable {
	children := map[int][]int{}
	if snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0); err == nil {
		defer windows.CloseHandle(snapshot)
		var entry windows.ProcessEntry32
		entry.Size = uint32(unsafe.Sizeof(entry))
		for err = windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
			parent := int(entry.ParentProcessID)
			children[parent] = append(children[parent], int(entry.ProcessID))
		}
	}
	// An orphan keeps its parent's id, which may since have gone to a younger process.
	return processTable{children: func(pid int) []int {
		return slices.DeleteFunc(slices.Clone(children[pid]), func(child int) bool { return birth(child) < birth(pid) })
	}}
}

// times returns when a process began and how much it has run, in units of 100 ns.
func times(pid int) (began, ran int64) {
	var created, exited, kernel, user windows.Filetime
	_ = withProcess(pid, windows.PROCESS_QUERY_LIMITED_INFORMATION, func(process windows.Handle) error {
		return windows.GetProcessTimes(process, &created, &exited, &kernel, &user)
	})
	units := func(t windows.Filetime) int64 { return int64(t.HighDateTime)<<32 | int64(t.LowDateTime) }
	return units(created), units(kernel) + units(user)
}

func birth(pid int) int64 {
	began, _ := times(pid)
	return began
}

func cpuOf(pid int) time.Duration {
	_, ran := times(pid)
	return time.Duration(ran) * 100
}

// memoryCounters is PROCESS_MEMORY_COUNTERS.
type memoryCounters struct {
	_          [2]uint32
	_          uintptr
	workingSet uintptr
	_          [6]uintptr
}

func memoryOf(pid int) int64 {
	var counters memoryCounters
	_ = withProcess(pid, windows.PROCESS_QUERY_LIMITED_INFORMATION|windows.PROCESS_VM_READ, func(process windows.Handle) error {
		_, _, _ = processMemoryInfo.Call(uintptr(process), uintptr(unsafe.Pointer(&counters)), unsafe.Sizeof(counters))
		return nil
	})
	return int64(counters.workingSet)
}

// awaitParent fails if the parent is gone already: that was a launcher, and not the client.
func awaitParent() error {
	var self windows.PROCESS_BASIC_INFORMATION
	err := windows.NtQueryInformationProcess(windows.CurrentProcess(), windows.ProcessBasicInformation,
		unsafe.Pointer(&self), uint32(unsafe.Sizeof(self)), nil)
	if err != nil {
		return err
	}
	parent := int(self.InheritedFromUniqueProcessId)
	return withProcess(parent, windows.SYNCHRONIZE, func(process windows.Handle) error {
		if birth(parent) > birth(int(self.UniqueProcessId)) {
			return errors.New("the parent's id has gone to a younger process")
		}
		_, err := windows.WaitForSingleObject(process, windows.INFINITE)
		return err
	})
}
