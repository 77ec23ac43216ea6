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

	"github.com/preheat-mcp/preheat/internal/server"
)

func memoryRows(l *lab) {
	needProc()
	lineup := l.lineup()
	relays, shims := l.inUse(l.relayed(lineup...), lineup, query), l.inUse(l.shims(server.Fresh, lineup...), lineup, query)
	l.report(row{Name: "PSS, five shims with guardians", Unit: mebibytes, Floor: pss(relays), Preheat: pss(shims)}.atMost(16, "16 MiB"))
	l.report(row{Name: "of that, not backed by files", Unit: mebibytes, Floor: anonymous(relays), Preheat: anonymous(shims)})
	floor, ours := idleWakeUps(relays, shims)
	l.report(row{Name: "wake-ups in 3 s of idling, five shims", Unit: count, Floor: floor, Preheat: ours}.atMost(floor, "floor"))
}

func gatewayMemoryRows(l *lab) {
	needProc()
	lineup := l.lineup()
	relay, gateway := l.inUse(l.relayed(lineup[0]), lineup[:1], query), l.inUse(l.gateway(lineup...), lineup, prefixedQuery)
	usual := row{Name: "PSS, one gateway over five", Unit: mebibytes, Floor: pss(relay), Preheat: pss(gateway)}
	l.report(usual.atMost(10, "10 MiB"))
	l.report(row{Name: "of that, not backed by files", Unit: mebibytes, Floor: anonymous(relay), Preheat: anonymous(gateway)})
	floor, ours := idleWakeUps(relay, gateway)
	l.report(row{Name: "wake-ups in 3 s of idling, one gateway", Unit: count, Floor: floor, Preheat: ours}.atMost(floor, "floor"))

	l.closeSessions() // or the two gateways would share their pages
	crowd := l.crowd()
	large := pss(l.inUse(l.gateway(crowd...), crowd, prefixedQuery))
	l.report(row{Name: "PSS, 50 servers with 5,000 tools", Unit: mebibytes, Preheat: large}.atMost(10*usual.Preheat, "10 × over five"))
}

func query(s server.Spec) string         { return s.Name + "_query" }
func prefixedQuery(s server.Spec) string { return s.Name + "__" + query(s) }

// inUse opens a route, calls each server once, and returns the processes that stand before the mocks.
func (l *lab) inUse(r route, servers []server.Spec, tool func(server.Spec) string) []int {
	s := l.open(r)
	for i, server := range servers {
		s.clients[i%len(s.clients)].call(callParams(tool(server), small))
	}
	return slices.DeleteFunc(s.processes(), func(pid int) bool { return runs(pid, l.mocks) })
}

// idleWakeUps watches two sets of processes over the same three seconds.
func idleWakeUps(floor, ours []int) (float64, float64) {
	time.Sleep(2 * time.Second) // for what the calls have set off, such as a status row's update
	floorBefore, oursBefore := wakeUps(floor), wakeUps(ours)
	time.Sleep(3 * time.Second)
	return wakeUps(floor) - floorBefore, wakeUps(ours) - oursBefore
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

// preheats returns every process of the lab's own binary, the keeper among them, and their descendants.
func (l *lab) preheats() (pids []int) {
	for _, entry := range must(os.ReadDir("/proc")) {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && runs(pid, l.preheat) {
			pids = append(pids, tree(pid)...)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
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
func pss(pids []int) float64 { return rolledUp(pids, "Pss") }

// anonymous leaves out the program's own file, which the page cache holds once for all.
func anonymous(pids []int) float64 { return rolledUp(pids, "Pss_Anon") }

func rolledUp(pids []int, field string) (total float64) {
	for _, pid := range pids {
		total += procNumber(fmt.Sprintf("/proc/%d/smaps_rollup", pid), field) / 1024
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
