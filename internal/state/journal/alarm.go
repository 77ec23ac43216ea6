package journal

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// maxAlarms bounds the --on-failure commands that run at once, should they hang.
const maxAlarms = 8

// An alarm runs a server's --on-failure command.
type alarm struct {
	starting sync.WaitGroup // commands that do not have their event yet
	running  atomic.Int32
}

// raise starts the command in the background. The caller holds j.mu.
func (j *Journal) raise(f Failure) {
	j.alarm.starting.Add(1)
	go func() {
		defer j.alarm.running.Add(-1)
		stderr, discard := scratchFile()
		defer discard()
		command, err := j.startAlarm(f, stderr)
		if err != nil {
			j.Warn(fmt.Errorf("--on-failure did not run: %v", err)) //nolint:errorlint // not trouble with the home
		}
		j.alarm.starting.Done()
		if err != nil {
			return
		}
		if err := command.Wait(); err != nil {
			said, _ := io.ReadAll(io.NewSectionReader(stderr, 0, 2*maxLine))
			j.Eventf("--on-failure ended with %v: %s", err, said)
		} else {
			j.Eventf("--on-failure has run")
		}
	}()
}

// scratchFile returns a file to take a command's stderr, or nil. A pipe would break once preheat has gone.
func scratchFile() (_ *os.File, discard func()) {
	file, err := os.CreateTemp("", "preheat-alarm-")
	if err != nil {
		return nil, func() {}
	}
	_ = os.Remove(file.Name()) // Windows allows this only once it is closed
	return file, func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
}

// startAlarm returns once the command has its event. From then on it needs nothing of this
// process, and shares no stream or process group with it, so it outlives a session that is killed.
func (j *Journal) startAlarm(f Failure, stderr *os.File) (*exec.Cmd, error) {
	if j.alarm.running.Add(1) > maxAlarms {
		return nil, fmt.Errorf("%d earlier runs have not ended", maxAlarms)
	}
	command := proc.Shell(j.server.OnFailure)
	command.Env, command.Dir = j.server.Env, j.server.Dir
	if _, err := os.Stat(command.Dir); err != nil {
		command.Dir = "" // a folder that is gone may be the very failure
	}
	if stderr != nil {
		command.Stderr = stderr
	}
	detach(command)
	stdin, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	_, _ = stdin.Write(f.line()) // it fits the pipe, and the command need not read it
	_ = stdin.Close()
	return command, nil
}
