//go:build unix

package proc

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/preheat-mcp/preheat/internal/server"
)

// jobGuardianScript ends a job whose preheat was killed. The first line of its input names the
// process or the group, and a second dismisses it.
const jobGuardianScript = `trap '' HUP INT TERM
read -r job && ! read -r _ || exit
kill -s TERM -- $job
tenths=20
while [ $((tenths -= 1)) -ge 0 ]; do
	kill -s 0 -- $job || exit
	sleep 0.1
done
kill -s KILL -- $job`

// A JobExit is how a job ended.
type JobExit struct {
	Status int            // as a shell would give it
	Signal syscall.Signal // that killed it, or 0
}

// RunJob runs a command with our streams, and returns once it has ended. Signals for us reach it
// once, and it ends if we are killed. If it cannot be run, the status is a shell's for that.
func RunJob(argv, env []string) (JobExit, error) {
	argv, err := Resolve(server.Spec{Command: argv})
	if err != nil {
		return JobExit{Status: 127}, err
	}
	signals := make(chan os.Signal, 4)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) { // Under nohup the job must inherit that.
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	guarded := new(tree)
	err = guarded.guard(jobGuardianScript)
	if err != nil {
		return JobExit{Status: 126}, err
	}
	defer guarded.dismiss()

	// At a terminal the job must stay in our group to use it. Elsewhere it gets a group of its own,
	// so that a signal to all of ours reaches it only through us.
	_, hasTerminal := foregroundGroup()
	attr := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: !hasTerminal}}
	var pid int
	err = execute(argv, func(argv []string) (err error) {
		pid, err = syscall.ForkExec(argv[0], argv, attr)
		return err
	})
	if err != nil {
		return JobExit{Status: 126}, err
	}
	target := pid
	if !hasTerminal {
		target = -pid
	}
	_, _ = fmt.Fprintln(guarded.guardianInput, target) // A guardian that was killed is no reason to stop the job.

	status := forwardUntilExit(pid, target, signals)
	exit := JobExit{Status: exitOf(status).Status}
	if status.Signaled() {
		exit.Signal = status.Signal()
	}
	return exit, nil
}

func forwardUntilExit(pid, target int, signals <-chan os.Signal) syscall.WaitStatus {
	exited := make(chan syscall.WaitStatus, 1)
	go func() { exited <- reap(pid) }()
	for {
		select {
		case status := <-exited:
			return status
		case s := <-signals:
			foreground, _ := foregroundGroup()
			fromKeyboard := (s == syscall.SIGINT || s == syscall.SIGQUIT) && foreground == syscall.Getpgrp()
			if number, ok := s.(syscall.Signal); ok && !fromKeyboard { // The terminal has signalled the job too.
				_ = syscall.Kill(target, number)
			}
		}
	}
}

// foregroundGroup returns the process group that our terminal signals, if we have a terminal.
func foregroundGroup() (group int, hasTerminal bool) {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(terminal)
	group, err = unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	return group, err == nil
}

// Repeat ends this program by the signal that ended the job, since a shell stops a script only for
// a child that died of Ctrl-C. It returns if the job exited, or if the signal would dump a core.
func (e JobExit) Repeat() {
	if e.Signal == syscall.SIGINT || e.Signal == syscall.SIGTERM || e.Signal == syscall.SIGHUP || e.Signal == syscall.SIGKILL {
		signal.Reset(e.Signal)
		_ = syscall.Kill(os.Getpid(), e.Signal)
		time.Sleep(time.Second) // Another thread may take the signal.
	}
}
