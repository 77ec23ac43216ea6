package proc

import (
	"slices"
	"sync"
	"time"
)

// Memory returns the bytes that a process and all that it has started use: the proportional
// set size on Linux, the footprint on macOS and the working set on Windows.
func Memory(pid int) int64 { return sum(readProcessTable().tree(pid), memoryOf) }

// CPU returns the processor time that a process and all that it has started have used.
// It is cheap enough to call for hundreds of servers each second.
func CPU(pid int) time.Duration { return sum(recentProcessTable().tree(pid), cpuOf) }

func sum[T ~int64](pids []int, measure func(pid int) T) (total T) {
	for _, pid := range pids {
		total += measure(pid)
	}
	return total
}

// A processTable tells how the system's processes are related.
type processTable struct {
	groups   map[int][]int // by their leaders
	children func(pid int) []int
}

// tableLife is how long one reading of the process table serves all who watch a boot. Reading it
// takes time for each process, so a reading for each server would be quadratic.
const tableLife = 500 * time.Millisecond

var recent struct {
	sync.Mutex
	table processTable
	read  time.Time
}

func recentProcessTable() processTable {
	recent.Lock()
	defer recent.Unlock()
	if time.Since(recent.read) > tableLife {
		recent.table = readProcessTable()
		recent.read = time.Now()
	}
	return recent.table
}

// tree returns a process, the group that it leads, and the descendants of them all.
func (t processTable) tree(pid int) []int {
	if pid <= 0 {
		return nil
	}
	members := []int{pid}
	add := func(pids []int) {
		for _, pid := range pids {
			if !slices.Contains(members, pid) {
				members = append(members, pid)
			}
		}
	}
	add(t.groups[pid])
	for i := 0; i < len(members); i++ {
		add(t.children(members[i]))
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
