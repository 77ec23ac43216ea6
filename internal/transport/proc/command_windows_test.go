package proc

import (
	"errors"
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/windows"
	"pgregory.net/rapid"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

var detached = syscall.SysProcAttr{CreationFlags: windows.CREATE_BREAKAWAY_FROM_JOB}

func isRunning(pid int) (running bool) {
	_ = withProcess(pid, windows.SYNCHRONIZE, func(process windows.Handle) error {
		event, err := windows.WaitForSingleObject(process, 0)
		running = event == uint32(windows.WAIT_TIMEOUT)
		return err
	})
	return running
}

// shim writes a batch file like those of npm, and returns a server that finds it through PATH.
func shim(t *testing.T, role string) server.Spec {
	folder := filepath.Join(t.TempDir(), "Program Files (x86)")
	writeFile(t, filepath.Join(folder, "tool.cmd"), "@\""+actor().Command[0]+"\" "+actorFlag+" "+role+" %*\r\n", 0o700)
	return server.Spec{Command: []string{"tool"}, Env: []string{"Path=" + folder}}
}

func TestBatchFileGetsItsArgumentsIntact(t *testing.T) {
	wantArgumentsIntact(t, shim(t, "args"), awkwardArguments)
}

func TestBatchFileExpandsNoVariableInAnArgument(t *testing.T) {
	wantArgumentsIntact(t, shim(t, "args"), percentArguments)
}

func TestBatchLineKeepsArgumentsAndHidesOperators(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	word := rapid.StringOfN(rapid.RuneFrom([]rune(`a "\&^`)), 0, 8, -1)
	rapid.Check(t, func(t *rapid.T) {
		argv := append([]string{"tool"}, rapid.SliceOf(word).Draw(t, "args")...)
		line := batchLine(argv)
		if got, err := windows.DecomposeCommandLine(line); err != nil || !slices.Equal(got, argv) {
			t.Fatalf("%s is read as %q, %v", line, got, err)
		}
		for i, part := range strings.Split(line, `"`) {
			if i%2 == 0 && strings.ContainsAny(part, "&^") {
				t.Fatalf("%s has an operator outside quotes", line)
			}
		}
	})
}

func TestBatchFileServes(t *testing.T) {
	w := start(t, shim(t, "echo"))
	w.echoes(t, note)
	w.CloseInput()
	w.wantExit(t, 0, "exited with status 0")
}

func TestLineBreakIsNotGivenToABatchFile(t *testing.T) {
	s := shim(t, "args")
	s.Command = append(s.Command, "a\necho injected")
	if _, err := Start(s, newRecorder()); !errors.Is(err, transport.ErrCannotStart) {
		t.Errorf("Start = %v", err)
	}
}
