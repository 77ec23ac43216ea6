//go:build unix

package proc

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"
)

func release(t *testing.T, kept watched) *Handover {
	t.Helper()
	h, err := kept.Release()
	if err != nil {
		t.Fatal(err)
	}
	if err := next(t, kept.ended); !errors.Is(err, ErrReleased) {
		t.Fatalf("Receive = %v", err)
	}
	kept.Close()
	return h
}

func adopt(t *testing.T, h *Handover) watched {
	t.Helper()
	r := newRecorder()
	p, err := h.Adopt(server.Spec{}, r)
	if err != nil {
		t.Fatal(err)
	}
	return observe(t, p, r)
}

func TestAdoptedServerServesAndReportsItsExit(t *testing.T) {
	t.Parallel()
	kept := start(t, script("cat; echo bye >&2; sleep 60 & exit 9"))
	kept.echoes(t, note)
	session := adopt(t, release(t, kept))
	session.echoes(t, note)
	session.CloseInput()
	session.wantExit(t, 9, "exited with status 9")
	if got := next(t, session.recorder.stderr); got != "bye" {
		t.Errorf("stderr = %q", got)
	}
	session.Close()
	if slices.ContainsFunc(readProcessTable().groups[kept.PID()], isRunning) {
		t.Error("the server's child is still there")
	}
	eventually(t, "the guardian was reaped", func() bool { return syscall.Kill(kept.tree.guardian, 0) != nil })
}

func TestAdoptedServerIsWatchedWithoutItsParent(t *testing.T) {
	t.Parallel()
	kept := start(t, script("sleep 60 & exec cat"))
	kept.echoes(t, note)
	h := release(t, kept)
	silent, reporter, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	closeAll(reporter, h.files[4])
	h.files[4] = silent
	session := adopt(t, h)
	session.echoes(t, note)
	_ = syscall.Kill(h.PID, syscall.SIGKILL)
	session.wantExit(t, 1, "exited (the status was lost with the process that started it)")
}

func TestHandoverThatNobodyTakesEndsTheServer(t *testing.T) {
	t.Parallel()
	kept := start(t, script("read line; echo $line; exec sleep 60"))
	kept.echoes(t, note)
	release(t, kept).Close()
	awaitEnd(t, kept.PID(), kept.tree.guardian)
}

func TestServerInTheMiddleOfAMessageIsNotHandedOver(t *testing.T) {
	t.Parallel()
	kept := start(t, script(`printf '{"jsonrpc"'; cat`))
	eventually(t, "it wrote", func() bool { return !kept.Vitals().LastOutput.IsZero() })
	if _, err := kept.Release(); err == nil {
		t.Error("half a message was lost")
	}
	awaitEnd(t, kept.PID(), kept.tree.guardian)
}
