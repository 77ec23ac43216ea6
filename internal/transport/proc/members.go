package proc

import (
	"slices"
	"time"
)

// Memory returns the bytes that a process and all that it has started use: the proportional
// set size on Linux, the footprint on macOS and the working set on Windows.
func Memory(pid int) int64 { return sum(pid, memoryOf) }

// CPU returns the processor time that a process and all that it has started have used.
func CPU(pid int) time.Duration { return sum(pid, cpuOf) }

func sum[T ~int64](pid int, measure func(pid int) T) (total T) {
	if pid <= 0 {
		return 0
	}
	for _, member := range treeMembers(pid) {
		total += measure(member)
	}
	return total
}

// treeMembers returns a process, the group that it leads, and the descendants of them all.
func treeMembers(pid int) []int {
	members, children := []int{pid}, childFinder()
	add := func(pids []int) {
		for _, pid := range pids {
			if !slices.Contains(members, pid) {
				members = append(members, pid)
			}
		}
	}
	add(group(pid))
	for i := 0; i < len(members); i++ {
		add(children(members[i]))
	}
	return members
}

// ParentGone returns a channel that is closed when the process that started this one has ended.
// If the system cannot tell, it is never closed.
func ParentGone() <-chan struct{} {
	gone := make(chan struct{})
	go func() {
		if awaitParent() == nil {
			close(gone)
		}
	}()
	return gone
}
