package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/transport"
)

var large = `{"jsonrpc":"2.0","method":"note","params":["` + strings.Repeat("x", 3<<20) + `"]}`

func TestAllThatWasSentArrivesBeforeTheEndOfInput(t *testing.T) {
	t.Parallel()
	w := start(t, actor("echo"))
	w.echoes(t, note)
	w.Send(message(t, large))
	w.CloseInput()
	if got := next(t, w.recorder.messages); got != large {
		t.Errorf("got %d bytes back, want %d", len(got), len(large))
	}
	w.wantExit(t, 0, "exited with status 0")
}

func TestExitIsSeenThoughAChildHoldsThePipes(t *testing.T) {
	t.Parallel()
	for _, status := range []int{0, 3} {
		w := start(t, actor("leave", strconv.Itoa(status)))
		w.wantExit(t, status, fmt.Sprint("exited with status ", status))
		messages := len(w.recorder.messages)
		lines := len(w.recorder.stderr)
		if messages != 1000 || lines != 2 {
			t.Fatalf("Receive returned after %d messages and %d lines of stderr, want 1000 and 2", messages, lines)
		}
		leftover := nextPIDs(t, w.recorder.stderr, 1)[0]
		if got := <-w.recorder.stderr; got != "last words" {
			t.Errorf("stderr ends with %q", got)
		}
		began := time.Now()
		w.Close()
		if time.Since(began) >= grace {
			t.Error("the leftovers of a dead server were waited for")
		}
		awaitEnd(t, leftover)
	}
}

func TestLauncherMayLeaveItsChildToServe(t *testing.T) {
	t.Parallel()
	w := start(t, actor("launch", "echo"))
	next(t, w.exited)
	w.echoes(t, note)
	w.CloseInput()
	w.wantExit(t, 0, "exited with status 0")
}

func TestClosedStdoutEndsTheLink(t *testing.T) {
	t.Parallel()
	w := start(t, actor("mute"))
	if err := next(t, w.ended); !errors.Is(err, errClosedStdout) {
		t.Errorf("Receive = %v", err)
	}
}

func TestCloseEndsATreeThatIgnoresEverything(t *testing.T) {
	t.Parallel()
	w := start(t, actor("deaf", "child", "grandchild"))
	pids := nextPIDs(t, w.recorder.stderr, 3)
	w.Send(message(t, large))
	w.Flush()
	if w.Backlog() == 0 {
		t.Error("no backlog, though the server reads nothing")
	}
	var closers sync.WaitGroup
	for range 2 {
		closers.Go(func() {
			w.Close()
			if isRunning(w.PID()) {
				t.Error("Close returned before the server was gone")
			}
		})
	}
	closers.Wait()
	awaitEnd(t, pids...)
	if next(t, w.ended) == nil {
		t.Error("Receive returned nil")
	}
	w.Drain()
}

func TestTreeEndsWhenItsOwnerIsKilled(t *testing.T) {
	t.Parallel()
	owner := actorCommand(append([]string{"own"}, actor("deaf", "child", "grandchild").Command...)...)
	pids := nextPIDs(t, stderrOf(t, owner), 3)
	_ = owner.Process.Kill()
	awaitEnd(t, pids...)
}

func TestDetachedProcessIsLeftAlone(t *testing.T) {
	t.Parallel()
	w := start(t, actor("detach"))
	daemon := nextPIDs(t, w.recorder.stderr, 1)[0]
	w.Close()
	if !isRunning(daemon) {
		t.Fatal("the detached process was ended")
	}
	if process, err := os.FindProcess(daemon); err == nil {
		_ = process.Kill()
	}
	_ = next(t, w.ended)
}

func TestStderrIsDrainedInBoundedLinesOfWholeWords(t *testing.T) {
	t.Parallel()
	w := start(t, actor("flood"))
	next(t, w.recorder.messages)
	_ = next(t, w.ended)
	words := 0
	for len(w.recorder.stderr) > 0 {
		line := <-w.recorder.stderr
		words += strings.Count(line, "wordy")
		if len(line) > maxLine {
			t.Fatalf("a line of %d bytes", len(line))
		}
	}
	if words != 200_000 {
		t.Errorf("%d whole words arrived, want 200000", words)
	}
}

func TestALongLineIsNeverBrokenInASecret(t *testing.T) {
	for _, value := range []string{"tok-0123456789", `two words, "quoted"`} {
		secrets := secret.Of(secret.Sources{Env: []string{"PASSWORD=" + value}})
		for shift := range len(value) + 1 {
			line := strings.Repeat("x", shift) + strings.Repeat(value+"x", 3*maxLine/len(value))
			var pieces string
			eachLine(strings.NewReader(line), secrets, func(piece []byte) { pieces += secrets.Redact(string(piece)) })
			if pieces != secrets.Redact(line) {
				t.Fatalf("of %q, this is left: %q", value, strings.NewReplacer(secret.Mark, "", "x", "").Replace(pieces))
			}
		}
	}
}

func TestOutputWithoutANewlineIsActivity(t *testing.T) {
	t.Parallel()
	began := time.Now()
	w := start(t, actor("dot"))
	eventually(t, "the output was noticed", func() bool { return !w.Vitals().LastOutput.Before(began) })
	if last := start(t, actor("echo")).Vitals().LastOutput; !last.IsZero() {
		t.Errorf("a silent server last wrote at %v", last)
	}
}

func TestCPUAndMemoryCoverTheTree(t *testing.T) {
	t.Parallel()
	w := start(t, actor("delegate"))
	next(t, w.recorder.stderr)
	if got := Memory(w.PID()); got < 64<<20 || got > 1<<30 {
		t.Errorf("Memory = %d, with a child that holds 64 MiB", got)
	}
	before := w.Vitals().CPU
	eventually(t, "the child's work was counted", func() bool { return w.Vitals().CPU > before+200*time.Millisecond })
	if got := Memory(0); got != 0 {
		t.Errorf("Memory of no process = %d", got)
	}
}

func TestPythonIsUnbufferedUnlessTheUserSaysOtherwise(t *testing.T) {
	t.Parallel()
	for want, env := range map[string][]string{"1": {}, "": {"PYTHONUNBUFFERED=2", "PYTHONUNBUFFERED="}} {
		s := actor("env", "PYTHONUNBUFFERED")
		s.Env = env
		if got := next(t, start(t, s).recorder.stderr); got != want {
			t.Errorf("with %q the server saw %q, want %q", env, got, want)
		}
	}
}

func TestParentGone(t *testing.T) {
	t.Parallel()
	parent := actorCommand("beget")
	if _, err := parent.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	lines := stderrOf(t, parent)
	next(t, lines)
	select {
	case line := <-lines:
		t.Fatalf("%s while the parent lives", line)
	case <-time.After(100 * time.Millisecond):
	}
	_ = parent.Process.Kill()
	if got := next(t, lines); got != "orphaned" {
		t.Errorf("the child said %q", got)
	}
}

func TestJobPassesOnItsStatus(t *testing.T) {
	t.Parallel()
	cmd := actorCommand("job", "status", "5")
	_ = cmd.Run()
	if cmd.ProcessState.ExitCode() != 5 {
		t.Errorf("the job: %v", cmd.ProcessState)
	}
	exit, err := RunJob([]string{"no-such-program"}, nil)
	if exit.Status != 127 || !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("a job of nothing = %+v, %v", exit, err)
	}
}

// stderrOf starts cmd and returns the lines that it and its descendants print.
func stderrOf(t *testing.T, cmd *exec.Cmd) <-chan string {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	err = errors.Join(err, cmd.Start())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	r := newRecorder()
	go eachLine(stderr, nil, r.Stderr)
	return r.stderr
}

// A failureRecorder notes the requests that were reported as unsent.
type failureRecorder struct {
	recorder
	unsent *[]string
}

func (r failureRecorder) Failed(f jsonrpc.Failure) { *r.unsent = append(*r.unsent, f.Unsent.Method) }

func TestServerThatClosedItsStdinIsGivenUp(t *testing.T) {
	t.Parallel()
	r := failureRecorder{newRecorder(), new([]string)}
	p, err := Start(actor("unplug"), r)
	if err != nil {
		t.Fatal(err)
	}
	pids := nextPIDs(t, r.stderr, 1)
	p.Send(jsonrpc.NewRequest(jsonrpc.Int(1), "tools/call", nil))
	p.Flush()
	err = p.Receive(r)
	if !errors.Is(err, transport.ErrHung) || !slices.Equal(*r.unsent, []string{"tools/call"}) {
		t.Errorf("Receive = %v, with %v unsent", err, *r.unsent)
	}
	p.Close()
	awaitEnd(t, pids...)
}
