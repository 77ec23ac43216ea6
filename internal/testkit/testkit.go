// Package testkit lets a test use the real binary as a user or a client would.
//
// Start with [Run] for a command that ends by itself, or [Start] for a conversation over its pipes.
// Every wait is bounded and fails the test with what was seen, and what a test starts ends with it.
package testkit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

// Patience bounds every wait. It is long, because only a failing test should ever use it up.
const Patience = 2 * time.Minute

// Taken before any test can change them.
var (
	startEnv    = os.Environ()
	startDir, _ = os.Getwd()
)

// Root returns the folder that holds go.mod.
func Root() string {
	dir := startDir
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Binary returns the path of preheat, built once for the test binary.
// GOFLAGS=-race puts the race detector in it too.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	// Beside the test binary is a folder that go test removes.
	path := filepath.Join(filepath.Dir(self), "testkit", "preheat")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	// Go's test cache notes the folders that a test reads, and so learns of a change to the product.
	for _, sources := range []string{"cmd", "internal"} {
		_ = filepath.WalkDir(filepath.Join(Root(), sources), func(string, fs.DirEntry, error) error { return nil })
	}
	compile := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/preheat")
	compile.Dir = Root()
	compile.Env = startEnv
	if output, err := compile.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
})

// Home returns an empty state folder.
func Home(t testing.TB) state.Dir {
	t.Helper()
	return state.Dir(Scratch(t))
}

// Scratch is t.TempDir for a folder in which a process that is on its way out may still write.
// Its path is short enough to hold a Unix socket.
func Scratch(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "ph")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		Eventually(t, "the folder can be removed", func() bool { return os.RemoveAll(dir) == nil })
	})
	return dir
}

// WriteProgram puts a file that can be run at path, in place of any that is there, and returns path.
func WriteProgram[T string | []byte](t testing.TB, path string, content T) string {
	t.Helper()
	// A fork by a parallel test would hold the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), state.Replace(path, []byte(content), 0o700, nil)); err != nil {
		t.Fatal(err)
	}
	return path
}

// Command returns preheat with these arguments and this state folder, not yet started.
func Command(t testing.TB, h state.Dir, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = append(os.Environ(), state.Variable+"="+string(h), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	return cmd
}

// Mock returns the command line of a mock server.
func Mock(t testing.TB, name string, flags ...string) []string {
	t.Helper()
	return append([]string{Binary(t), "mock", name}, flags...)
}

// An Outcome is what a command left behind.
type Outcome struct {
	Stdout, Stderr string
	Status         int // -1 after a signal
}

// Run runs preheat to its end.
func Run(t testing.TB, h state.Dir, args ...string) Outcome {
	t.Helper()
	return RunCommand(t, Command(t, h, args...))
}

// RunCommand runs any command to its end.
func RunCommand(t testing.TB, cmd *exec.Cmd) Outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	limit := time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait() // the status says it
	inTime := limit.Stop()
	if !inTime {
		t.Fatalf("%v did not end within %v\nstdout: %s\nstderr: %s", cmd.Args, Patience, &stdout, &stderr)
	}
	return Outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Eventually waits until something outside the test's process holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("waited %v in vain until %s", Patience, what)
		}
	}
}

// Alive reports whether a process runs. One that only waits to be reaped does not.
func Alive(pid int) bool {
	if stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat"); err == nil {
		return !bytes.Contains(stat, []byte(") Z "))
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// Gone waits until these processes have ended.
func Gone(t testing.TB, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		Eventually(t, fmt.Sprintf("process %d has ended", pid), func() bool { return !Alive(pid) })
	}
}
