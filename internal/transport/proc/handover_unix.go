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
	"time"

	"golang.org/x/sys/unix"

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

// Adopt takes the server over within this process. The Handover is closed.
func (h *Handover) Adopt(s server.Spec, out transport.Output) (*Process, error) {
	defer h.Close()
	var fds []int
	for _, fd := range h.FDs() {
		duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil { // Adopt notices what is missing.
			fds = append(fds, duplicate)
		}
	}
	return Adopt(s, h.PID, fds, out)
}

// Close lets go of our copies. If they were not sent, that ends the server.
func (h *Handover) Close() { closeAll(h.files...) }

// Release gives the server up. Receive delivers what has been written so far and returns
// [ErrReleased] before Release does, so the caller must not hold a lock that the receiver takes.
// Nothing may be sent from here on. Whether or not it succeeds, the Process is finished with,
// and Close does nothing.
func (p *Process) Release() (*Handover, error) {
	p.Flush()
	if p.tree.guardianInput == nil || p.over.Load() || p.Backlog() > 0 {
		p.Close()
		return nil, errors.New("is in no state to be handed over")
	}
	report, reporter, err := os.Pipe()
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("could not be handed over: %w", err)
	}
	p.end.Do(func() { p.released.Store(true) })
	if !p.released.Load() {
		closeAll(report, reporter)
		return nil, errStopped
	}
	p.closeInput.Do(func() {}) // The server's input must stay open for its next owner.
	if p.claimed.Swap(true) {
		p.stdout.cut()
		<-p.received
	}
	p.flushStderr(false)
	go p.reportExit(reporter)
	h := &Handover{p.tree.pid, []*os.File{p.stdin.file, p.stdout.file, p.stderr.file, p.tree.guardianInput, report}}
	if p.stdout.midLine || len(h.FDs()) != HandoverFDs {
		h.Close()
		return nil, errors.New("ended, or was in the middle of a message, as it was handed over")
	}
	return h, nil
}

// reportExit tells the next owner of a released server how it ended, which only its parent can know.
func (p *Process) reportExit(reporter *os.File) {
	<-p.exited
	_, _ = fmt.Fprint(reporter, p.exit.Status, " ", p.exit.How)
	closeAll(reporter)
	if p.tree.guardian != 0 {
		reap(p.tree.guardian)
	}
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

// reportWait is how long the parent of an adopted leader may take to report its exit. It may be frozen.
const reportWait = time.Second

// awaitReport returns how an adopted leader ended. Only its parent can know, and that may die first.
func (t *tree) awaitReport() *transport.ExitError {
	defer closeAll(t.report)
	sawExit := awaitExit(t.pid) == nil
	if sawExit {
		_ = t.report.SetReadDeadline(time.Now().Add(reportWait))
	}
	report, _ := io.ReadAll(t.report)
	number, how, _ := strings.Cut(string(report), " ")
	status, err := strconv.Atoi(number)
	switch {
	case err == nil:
		return &transport.ExitError{Status: status, How: how}
	case sawExit:
		return &transport.ExitError{Status: 1, How: "exited (the status was lost with the process that started it)"}
	}
	// With status 0 the server counts as alive for as long as it holds its pipes.
	return &transport.ExitError{How: "exited"}
}
