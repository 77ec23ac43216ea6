//go:build unix

package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// HandoverFDs is how many descriptors a [Handover] has: the server's three streams, its
// guardian's input, and a pipe on which its parent reports its exit.
const HandoverFDs = 5

// A Handover is a running server on its way to another process, which calls [Adopt].
// The server lives as long as someone holds these descriptors, and no longer.
type Handover struct {
	PID   int
	files []*os.File
}

// FDs returns the descriptors to send. They are valid until Close.
func (h *Handover) FDs() (fds []int) {
	for _, file := range h.files {
		_ = control(file, func(fd uintptr) { fds = append(fds, int(fd)) })
	}
	return fds
}

// Close lets go of our copies. If they were not sent, that ends the server.
func (h *Handover) Close() { closeAll(h.files...) }

// Release gives the server up. Receive delivers what has been written so far and returns
// [ErrReleased] before Release does, so the caller must not hold a lock that the receiver takes.
// Receive must have been called, and nothing may be sent from here on.
// Whether or not it succeeds, the Process is finished with, and Close does nothing.
func (p *Process) Release() (*Handover, error) {
	if p.tree.guardian == 0 || p.over.Load() || p.Backlog() > 0 || !p.claimed.Load() {
		p.Close()
		return nil, errors.New("is in no state to be handed over")
	}
	report, reporter, err := os.Pipe()
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("could not be handed over: %w", err)
	}
	if p.end.Do(func() { p.released.Store(true) }); !p.released.Load() {
		closeAll(report, reporter)
		return nil, errors.New("was stopped")
	}
	p.closeInput.Do(func() {})
	p.stdout.cut()
	<-p.received
	p.flushStderr(false)
	go func() {
		<-p.exited
		_, _ = fmt.Fprint(reporter, p.exit.Status, " ", p.exit.How)
		closeAll(reporter)
		reap(p.tree.guardian)
	}()
	h := &Handover{p.tree.pid, []*os.File{p.stdin.file, p.stdout.file, p.stderr.file, p.tree.guardianInput, report}}
	if p.stdout.midLine || len(h.FDs()) != HandoverFDs {
		h.Close()
		return nil, errors.New("ended, or was in the middle of a message, as it was handed over")
	}
	return h, nil
}

// Adopt takes over a server from the descriptors of a [Handover], which it owns from here on.
// The server then ends with this process, and no longer with the one that started it.
func Adopt(s server.Spec, pid int, fds []int, out transport.Output) (*Process, error) {
	var files []*os.File
	for _, fd := range fds {
		syscall.CloseOnExec(fd)
		_ = syscall.SetNonblock(fd, true)
		files = append(files, os.NewFile(uintptr(fd), "adopted pipe"))
	}
	// As a group, 0 is our own and 1 is everyone.
	if pid <= 1 || len(files) != HandoverFDs {
		closeAll(files...)
		return nil, fmt.Errorf("was handed over as process %d with %d of %d descriptors", pid, len(files), HandoverFDs)
	}
	return attach(s, &tree{pid: pid, guardianInput: files[3], report: files[4]}, files[:3], out), nil
}

// awaitReport returns how an adopted leader ended. Only its parent can know, and that may die first.
func (t *tree) awaitReport() *transport.ExitError {
	report, _ := io.ReadAll(t.report)
	closeAll(t.report)
	number, how, _ := strings.Cut(string(report), " ")
	if status, err := strconv.Atoi(number); err == nil {
		return &transport.ExitError{Status: status, How: how}
	}
	if awaitExit(t.pid) != nil {
		// With status 0 the server counts as alive for as long as it holds its pipes.
		return &transport.ExitError{How: "exited"}
	}
	return &transport.ExitError{Status: 1, How: "exited (the status was lost with the keeper)"}
}
