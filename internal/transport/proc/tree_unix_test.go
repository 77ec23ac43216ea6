//go:build unix

package proc

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

var detached = syscall.SysProcAttr{Setsid: true}

func script(text string, args ...string) server.Spec {
	return server.Spec{Command: append([]string{shell, "-c", text}, args...)}
}

// polite notes in a file the steps that it is asked to leave by, and leaves at the second.
const polite = `trap 'echo TERM >>"$0"; exit' TERM; echo $$ >&2; cat; echo EOF >>"$0"; sleep 60 & wait`

func wantBothSteps(t *testing.T, file string) {
	t.Helper()
	if steps, _ := os.ReadFile(file); string(steps) != "EOF\nTERM\n" {
		t.Errorf("the server went through %q, want the end of input and then SIGTERM", steps)
	}
}

func TestCloseAsksBeforeItKillsAndLeavesNoZombie(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "steps")
	w := start(t, script(polite, file))
	next(t, w.recorder.stderr)
	w.Close()
	wantBothSteps(t, file)
	for _, pid := range []int{w.PID(), w.tree.guardian} {
		if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
			t.Errorf("process %d is still there: %v", pid, err)
		}
	}
}

func TestGuardianTakesTheSameStepsAfterOurGroupIsKilled(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "steps")
	owner := actorCommand(append([]string{"own"}, script(polite, file).Command...)...)
	owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	server := nextPIDs(t, stderrOf(t, owner), 1)
	_ = syscall.Kill(-owner.Process.Pid, syscall.SIGKILL)
	awaitEnd(t, server...)
	wantBothSteps(t, file)
}

func TestSignalIsReported(t *testing.T) {
	t.Parallel()
	start(t, script("kill -9 $$")).wantExit(t, 137, "was killed by signal 9 (killed)")
}

func TestExitIsSeenThoughAChildKeepsWriting(t *testing.T) {
	t.Parallel()
	start(t, script("yes noise & exit 4")).wantExit(t, 4, "exited with status 4")
}

func TestScriptsWithoutAWorkingFirstLine(t *testing.T) {
	bare := writeFile(t, filepath.Join(t.TempDir(), "bare"), "exit $1\n", 0o700)
	start(t, server.Spec{Command: []string{bare, "6"}}).wantExit(t, 6, "exited with status 6")

	stale := writeFile(t, filepath.Join(t.TempDir(), "stale"), "#!/moved/venv/python\n", 0o700)
	_, err := Start(server.Spec{Command: []string{stale}}, newRecorder())
	if !errors.Is(err, transport.ErrCannotStart) || !strings.Contains(err.Error(), "interpreter") {
		t.Errorf("Start = %v", err)
	}
}

func BenchmarkStartAndClose(b *testing.B) {
	for b.Loop() {
		p, err := Start(server.Spec{Command: []string{"cat"}}, newRecorder())
		if err != nil {
			b.Fatal(err)
		}
		p.Close()
	}
}
