// Package orphans checks that no process outlives a session, however the session ends.
package orphans

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`

// TestMain lets the test binary stand in for a client or a launcher: it runs a command, passes
// on no signal, and notes the command's process id in a file.
func TestMain(m *testing.M) {
	if len(os.Args) < 4 || os.Args[1] != "--launch" {
		m.Run()
		return
	}
	cmd := exec.Command(os.Args[3], os.Args[4:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if cmd.Start() != nil || os.WriteFile(os.Args[2], fmt.Append(nil, cmd.Process.Pid), 0o600) != nil || cmd.Wait() != nil {
		os.Exit(1)
	}
}

// launched returns argv behind a launcher, and a way to learn the id that argv gets.
func launched(t *testing.T, argv []string) ([]string, func() int) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "pid")
	return append([]string{self, "--launch", file}, argv...), func() (pid int) {
		testkit.Eventually(t, "the launcher has started its command", func() bool {
			written, _ := os.ReadFile(file)
			pid, _ = strconv.Atoi(string(written))
			return pid != 0
		})
		return pid
	}
}

// A session is client → preheat → launcher → server → child, where the last two ignore all but SIGKILL.
// The test holds preheat's input, so the client's death does not end it.
type session struct {
	client, preheat *os.Process
	input           *os.File
	processes       []int
	home            state.Dir
}

type ending func(session) error

func endings() map[string]ending {
	all := map[string]ending{
		"end of input":   func(s session) error { return s.input.Close() },
		"preheat killed": func(s session) error { return s.preheat.Kill() },
		"client killed":  func(s session) error { return s.client.Kill() },
	}
	maps.Copy(all, signals())
	return all
}

func open(t *testing.T, command, faults string) session {
	record := testkit.NewRecord(t)
	server, serverPID := launched(t, testkit.Mock(t, "db", "--record", record.Path, "--fault", faults))
	args := append([]string{"run", "--"}, server...)
	if command == "serve" {
		args = []string{"serve", "-c", config(t, server)}
	}
	home := testkit.Home(t)
	cmd := testkit.Command(t, home, args...)
	argv, preheatPID := launched(t, cmd.Args)
	theirs, input, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { _ = input.Close() })
	cmd.Path = argv[0]
	cmd.Args = argv
	cmd.Stdin = theirs
	cmd.SysProcAttr = ownGroup()
	check(t, cmd.Start())
	check(t, theirs.Close())
	go func() { _ = cmd.Wait() }()

	_, err = fmt.Fprintln(input, initialize)
	check(t, err)
	testkit.Eventually(t, "the server has a child", func() bool { return len(record.Children()) > 0 })
	if !strings.Contains(faults, "hang") {
		testkit.Eventually(t, "the server is up", func() bool { return len(record.Received("initialize")) > 0 })
	}
	preheat, err := os.FindProcess(preheatPID())
	check(t, err)
	if runtime.GOOS == "linux" {
		testkit.Eventually(t, "preheat has a launcher and a guardian", func() bool { return len(children(preheat.Pid)) == 2 })
	}
	processes := slices.Concat([]int{preheat.Pid, serverPID()}, record.Children(), children(preheat.Pid))
	return session{cmd.Process, preheat, input, processes, home}
}

func TestNothingOutlivesTheSession(t *testing.T) {
	t.Parallel()
	// The cases only wait, so they need not be held to one for each core.
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, end := range endings() {
		for _, c := range []struct{ command, faults string }{
			{"run", "stubborn,grandchild"},
			{"run", "stubborn,grandchild,hang"},
			{"serve", "stubborn,grandchild"},
		} {
			cases.Go(func() {
				t.Run(name+"/"+c.command+"/"+c.faults, func(t *testing.T) {
					s := open(t, c.command, c.faults)
					if slices.ContainsFunc(s.processes, func(pid int) bool { return !testkit.Alive(pid) }) {
						t.Fatal("a process ended before the session did")
					}
					check(t, end(s))
					if strings.Contains(c.faults, "hang") { // A first boot is carried on until it is stopped.
						testkit.Gone(t, s.preheat.Pid)
						testkit.Run(t, s.home, "stop")
					}
					testkit.Gone(t, s.processes...)
				})
			})
		}
	}
}

func TestRestartEndsTheOldTreeFirstAndLeavesNoZombie(t *testing.T) {
	t.Parallel()
	record := testkit.NewRecord(t)
	server := testkit.Mock(t, "db", "--record", record.Path, "--fault", "grandchild")
	client := testkit.Start(t, testkit.Command(t, testkit.Home(t), append([]string{"run", "--"}, server...)...))
	client.Initialize()
	before := children(client.Cmd.Process.Pid)
	client.Call("db_query", `{"crash":3}`)
	testkit.Eventually(t, "the server is started again", func() bool { return len(record.Starts()) == 2 })
	if child := record.Children()[0]; testkit.Alive(child) {
		t.Errorf("the first server's child %d runs beside the second server", child)
	}
	for _, pid := range children(client.Cmd.Process.Pid) {
		if slices.Contains(before, pid) {
			t.Errorf("process %d of the first start was not reaped", pid)
		}
	}
	client.Close()
	testkit.Gone(t, slices.Concat(record.Starts(), record.Children())...)
}

// children includes zombies. It finds none on a system without /proc.
func children(parent int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		content, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(content)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
	}
	return pids
}

func config(t *testing.T, server []string) string {
	command, _ := json.Marshal(server[0])
	args, _ := json.Marshal(server[1:])
	path := filepath.Join(t.TempDir(), "mcp.json")
	check(t, os.WriteFile(path, fmt.Appendf(nil, `{"mcpServers":{"db":{"command":%s,"args":%s}}}`, command, args), 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
