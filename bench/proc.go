package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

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

// processes returns all that runs in the lab, also what has detached itself, such as the keeper.
func (l *lab) processes() (pids []int) {
	home := []byte("\x00HOME=" + l.dir + "\x00")
	for _, entry := range must(os.ReadDir("/proc")) {
		pid, err := strconv.Atoi(entry.Name())
		environment, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "environ")) // only our own can be read
		if err == nil && bytes.Contains(append([]byte{0}, environment...), home) {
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
	file, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", pid)) // nil is no file
	return os.SameFile(file, must(os.Stat(program)))
}

// running returns those of the processes that run a program.
func running(program string, pids []int) []int {
	return slices.DeleteFunc(pids, func(pid int) bool { return !runs(pid, program) })
}

// cpuTime adds up what processes, and the children that they have waited for, have used, in milliseconds.
func cpuTime(pids []int) (total float64) {
	const tick = 10 // Linux reports in hundredths of a second everywhere
	for _, pid := range pids {
		stat := must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))
		afterName := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		for _, ticks := range afterName[11:15] { // utime, stime, cutime and cstime
			total += tick * must(strconv.ParseFloat(ticks, 64))
		}
	}
	return total
}

// pss adds up proportional set sizes, in MiB: a page that n processes share counts 1/n for each.
func pss(pids []int) float64 { return rolledUp(pids, "Pss") }

// privateMemory leaves out the pages of files, which the page cache holds once for all and can drop.
func privateMemory(pids []int) float64 { return rolledUp(pids, "Pss_Anon") }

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
		key, value, _ := strings.Cut(line, ":")
		if strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
