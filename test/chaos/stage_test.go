//go:build linux

package chaos_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

const callTimeout = 500 * time.Millisecond

// A stage is the processes of one run. Each has the run's own folder in its command line.
type stage struct {
	t      *testing.T
	mode   server.StartMode
	self   string
	home   state.Dir
	record testkit.Record
	fronts []int // the preheat processes that clients talk to
}

func newStage(t *testing.T, mode server.StartMode) *stage {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := &stage{t: t, mode: mode, self: self, home: testkit.Home(t)}
	s.record.Path = s.home.Path("record")
	t.Cleanup(func() {
		for _, pid := range s.processes() {
			s.kill(pid)
		}
	})
	return s
}

func (s *stage) command(verb string, args ...string) *exec.Cmd {
	cmd := exec.Command(s.self, append([]string{verb, "--home", string(s.home)}, args...)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1", "PATH="+os.Getenv("PATH")+":"+s.home.Path("bin"))
	return cmd
}

func (s *stage) flags() []string {
	flags := []string{"--start", string(s.mode), "--call-timeout", callTimeout.String(), "--start-timeout", "10s"}
	if s.mode == server.Lazy {
		return append(flags, "--idle", "100ms")
	}
	return flags
}

func (s *stage) mock(name, era string) []string {
	return []string{s.self, "mock", name, "--era", era, "--record", s.record.Path}
}

// config writes a file with two servers, of which b has to be translated for a legacy client.
func (s *stage) config(eraOfA string) (path string, tools []string) {
	type entry struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	data, _ := json.Marshal(map[string]map[string]entry{"mcpServers": {
		"a": {s.self, s.mock("a", eraOfA)[1:]}, "b": {s.self, s.mock("b", "modern")[1:]},
	}})
	if err := s.home.Write("", "mcp.json", data); err != nil {
		s.t.Fatal(err)
	}
	return s.home.Path("mcp.json"), []string{"a__a_query", "b__b_query"}
}

func arguments(pid int) []string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // empty once it has ended
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}

func (s *stage) owns(args []string) bool {
	return args[0] == s.self && (slices.Contains(args, string(s.home)) || slices.Contains(args, s.record.Path))
}

func pids(matching func(args []string) bool) (found []int) {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		if pid, _ := strconv.Atoi(filepath.Base(folder)); matching(arguments(pid)) {
			found = append(found, pid)
		}
	}
	return found
}

func (s *stage) processes() []int { return pids(s.owns) }

func (s *stage) keepers() []int {
	return pids(func(args []string) bool { return s.owns(args) && args[1] == "keeper" })
}

// pinKeeper has the keeper hold a bystander, so that it stays the same process, and returns it.
func (s *stage) pinKeeper() []int {
	if !s.mode.Kept() {
		return nil
	}
	out := testkit.RunCommand(s.t, s.command("warm", append([]string{"--start", "spare", "--name", "c", "--"}, s.mock("c", "legacy")...)...))
	rows, _ := journal.Rows(s.home)
	i := slices.IndexFunc(rows, func(row journal.Row) bool { return row.Server == "c" })
	if i < 0 {
		s.t.Fatalf("warm: %+v", out)
	}
	return []int{rows[i].PreheatPID}
}

// signal reaches a process only if it is still this run's, whatever has become of its id.
func (s *stage) signal(pid int, signal syscall.Signal) bool {
	process, _ := os.FindProcess(pid)
	defer func() { _ = process.Release() }()
	return (s.owns(arguments(pid)) || s.isGuardian(pid)) && process.Signal(signal) == nil
}

func (s *stage) kill(pid int) bool { return s.signal(pid, syscall.SIGKILL) }

func (s *stage) assertNothingLeft() {
	if s.mode.Kept() {
		if out := testkit.RunCommand(s.t, s.command("stop")); out.Status != 0 {
			s.t.Errorf("stop: %+v", out)
		}
	}
	testkit.Eventually(s.t, "no server, guardian or keeper is left", func() bool { return len(s.processes())+len(s.guardians()) == 0 })
}

func (s *stage) guardians() []int {
	all := pids(namesGuardian)
	return slices.DeleteFunc(all, func(pid int) bool { return !s.isGuardian(pid) })
}

func namesGuardian(args []string) bool { return slices.Contains(args, "preheat-guardian") }

// isGuardian knows the run's own by their PATH, which is all that they inherit.
func (s *stage) isGuardian(pid int) bool {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return namesGuardian(arguments(pid)) && strings.Contains(string(environment), s.home.Path("bin"))
}

func (s *stage) servers() []int {
	return pids(func(args []string) bool { return s.owns(args) && args[1] == "mock" })
}

// usage asks a process what it holds now.
func (s *stage) usage(pid int) (u usage) {
	path := usagePath(string(s.home), pid)
	_ = os.Remove(path)
	if !s.signal(pid, syscall.SIGUSR1) {
		s.t.Fatalf("process %d has ended by itself", pid)
	}
	testkit.Eventually(s.t, "a process has reported its usage", func() bool {
		report, _ := os.ReadFile(path)
		_, err := fmt.Sscanf(string(report), usageFormat, &u.goroutines, &u.descriptors, &u.heapKiB)
		return err == nil
	})
	return u
}

func (s *stage) measure(pids []int) (all []usage) {
	for _, pid := range pids {
		all = append(all, s.usage(pid))
	}
	return all
}

// assertFlat waits until the processes hold no more than they did before, and words the outcome.
// The slack is far less than one goroutine or descriptor for each kill in between.
func (s *stage) assertFlat(pids []int, before []usage) (said string) {
	for i, pid := range pids {
		slack := usage{2, 2, 1 << 10}
		var now usage
		for limit := time.Now().Add(testkit.Patience); ; time.Sleep(50 * time.Millisecond) {
			now = s.usage(pid)
			if now.goroutines <= before[i].goroutines+slack.goroutines && now.descriptors <= before[i].descriptors+slack.descriptors &&
				now.heapKiB <= before[i].heapKiB+slack.heapKiB {
				break
			} else if time.Now().After(limit) {
				s.t.Errorf("%s grew from %v to %v", arguments(pid)[1], before[i], now)
				break
			}
		}
		said += fmt.Sprintf("\n%s: from %v to %v", arguments(pid)[1], before[i], now)
	}
	return said
}

func (s *stage) lastLog() string {
	lines := strings.Split(testkit.RunCommand(s.t, s.command("logs", "a")).Stdout, "\n")
	return strings.Join(lines[max(0, len(lines)-30):], "\n")
}
