package proc

import (
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/preheat-mcp/preheat/internal/transport"
)

// A tree is a job object, which the system ends when our handle to it closes, as it does when we die.
type tree struct {
	pid       int
	leader    *os.Process
	unguarded error // why there is no job

	mu  sync.Mutex
	job windows.Handle // zero once dismissed
}

// spawn starts the leader suspended, so that it has no child before it is in the job.
func spawn(argv []string, dir string, env []string, stdio []*os.File, _ bool) (*tree, error) {
	cmd, err := command(argv, env)
	if err != nil {
		return nil, err
	}
	cmd.Dir = dir
	cmd.Stdin = stdio[0]
	cmd.Stdout = stdio[1]
	cmd.Stderr = stdio[2]
	// In a group of its own, it is spared the Ctrl+C that is meant for us.
	cmd.SysProcAttr.CreationFlags = windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP
	if _, err := windows.GetConsoleCP(); err != nil { // with no console to share, it would open a window
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_NO_WINDOW
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrCannotStart, err)
	}
	t := &tree{pid: cmd.Process.Pid, leader: cmd.Process}
	err = t.leader.WithHandle(func(process uintptr) {
		t.unguarded = t.enclose(windows.Handle(process))
		_, _, _ = resumeProcess.Call(process)
	})
	return t, err
}

// enclose puts the leader in a job that a descendant can leave only by asking to.
func (t *tree) enclose(leader windows.Handle) (err error) {
	t.job, err = windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	if err := callJob(setJobInformation, t.job, windows.JobObjectExtendedLimitInformation, &limits); err != nil {
		return err
	}
	return windows.AssignProcessToJobObject(t.job, leader)
}

func (t *tree) wait() *transport.ExitError {
	state, err := t.leader.Wait()
	if err != nil {
		return &transport.ExitError{Status: 1, How: fmt.Sprintf("was lost: %v", err)}
	}
	return exitedWith(state.ExitCode())
}

func (t *tree) alive() bool {
	var accounts struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}
	t.withJob(func(job windows.Handle) {
		_ = callJob(queryJobInformation, job, windows.JobObjectBasicAccountingInformation, &accounts)
	})
	return accounts.active > 0
}

// callJob sets or queries one class of information. The wrappers in x/sys take its address as
// a number, which a growing stack would leave behind.
func callJob[T any](call *windows.LazyProc, job windows.Handle, class uintptr, info *T) error {
	if ok, _, err := call.Call(uintptr(job), class, uintptr(unsafe.Pointer(info)), unsafe.Sizeof(*info), 0); ok == 0 {
		return err
	}
	return nil
}

func (t *tree) withJob(use func(windows.Handle)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.job != 0 {
		use(t.job)
	}
}

// terminate kills, since Windows has no gentler way to end a process without a window.
func (t *tree) terminate() { t.kill() }

func (t *tree) kill() {
	t.withJob(func(job windows.Handle) { _ = windows.TerminateJobObject(job, 1) })
	if t.unguarded != nil {
		_ = t.leader.Kill()
	}
}

func (t *tree) dismiss() {
	t.withJob(func(job windows.Handle) {
		_ = windows.CloseHandle(job)
		t.job = 0
	})
}
