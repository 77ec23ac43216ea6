package proc

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"

	"golang.org/x/sys/windows"

	"github.com/preheat-mcp/preheat/internal/server"
)

// A JobExit is how a job ended.
type JobExit struct{ Status int }

// RunJob runs a command with our streams, and returns once it has ended. It ends if we are killed.
// If it cannot be run, the status is a shell's for that.
func RunJob(argv, env []string) (JobExit, error) {
	argv, err := Resolve(server.Spec{Command: argv})
	if err != nil {
		return JobExit{127}, err
	}
	cmd, err := command(argv, env)
	if err != nil {
		return JobExit{126}, err
	}
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	// The console sends Ctrl+C to the command as well, and it is for the command to act on.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	err = cmd.Start()
	if err != nil {
		return JobExit{126}, err
	}
	// The job runs just as well if it cannot be enclosed. The handle closes when this program ends.
	_ = cmd.Process.WithHandle(func(process uintptr) { _ = new(tree).enclose(windows.Handle(process)) })
	err = cmd.Wait()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return JobExit{126}, err
	}
	return JobExit{cmd.ProcessState.ExitCode()}, nil
}

// Repeat does nothing, since no process dies of a signal here.
func (JobExit) Repeat() {}
