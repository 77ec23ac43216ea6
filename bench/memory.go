package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/spec"
)

func memoryRows(l *lab) {
	needProc()
	lineup := l.lineup()
	relays, shims := l.inUse(l.relayed(lineup...), "", lineup), l.inUse(l.shims(spec.Fresh, lineup...), "", lineup)
	l.report(row{Name: "PSS, five shims with guardians", Unit: mebibytes, Floor: pss(relays), Preheat: pss(shims)}.atMost(16, "16 MiB"))

	const idle = 3 * time.Second
	time.Sleep(2 * time.Second) // for what the calls have set off, such as a status row's update
	before := []float64{wakeUps(relays), wakeUps(shims)}
	time.Sleep(idle)
	floor, ours := wakeUps(relays)-before[0], wakeUps(shims)-before[1]
	l.report(row{Name: "wake-ups of five shims in 3 s of idling", Unit: count, Floor: floor, Preheat: ours}.atMost(floor, "floor"))
}

// inUse opens a route, calls each server once, and returns the processes that stand before the mocks.
// Through a gateway, a tool has its server's name and the separator before its own.
func (l *lab) inUse(r route, separator string, servers []spec.Server) []int {
	s := l.open(r)
	for i, server := range servers {
		tool := server.Name + "_query"
		if separator != "" {
			tool = server.Name + separator + tool
		}
		s.clients[i%len(s.clients)].call(callParams(tool, small))
	}
	return slices.DeleteFunc(s.processes(), func(pid int) bool { return runs(pid, l.mocks) })
}

func needProc() {
	if runtime.GOOS != "linux" {
		check(skipError("memory is read from Linux's /proc"))
	}
}

// processes returns the session's processes and their descendants.
func (s *session) processes() (pids []int) {
	for _, c := range s.clients {
		pids = append(pids, tree(c.cmd.Process.Pid)...)
	}
	return pids
}

func tree(pid int) []int {
	pids := []int{pid}
	for _, file := range ofThreads(pid, "children") {
		children, _ := os.ReadFile(file) // a thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			pids = append(pids, tree(must(strconv.Atoi(child)))...)
		}
	}
	return pids
}

func ofThreads(pid int, file string) []string {
	return must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/%s", pid, file)))
}

func runs(pid int, program string) bool {
	running, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", pid)) // nil is no file
	return os.SameFile(running, must(os.Stat(program)))
}

// pss adds up proportional set sizes, in MiB: a page that n processes share counts 1/n for each.
func pss(pids []int) (total float64) {
	for _, pid := range pids {
		total += procNumber(fmt.Sprintf("/proc/%d/smaps_rollup", pid), "Pss") / 1024
	}
	return total
}

// wakeUps counts how often the processes' threads have gone to sleep, which they do once for each waking.
func wakeUps(pids []int) (total float64) {
	for _, pid := range pids {
		for _, status := range ofThreads(pid, "status") {
			total += procNumber(status, "voluntary_ctxt_switches")
		}
	}
	return total
}

func procNumber(file, name string) float64 {
	number, err := strconv.ParseFloat(strings.TrimSuffix(procField(file, name), " kB"), 64)
	if err != nil {
		check(fmt.Errorf("%s has no figure for %s", file, name))
	}
	return number
}

// procField returns the value of the first "name: value" line, or "".
func procField(file, name string) string {
	data, _ := os.ReadFile(file)
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
