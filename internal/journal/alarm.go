package journal

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/proc"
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
		command, err := j.startAlarm(f)
		if err != nil {
			j.Warn(fmt.Errorf("--on-failure did not run: %v", err)) //nolint:errorlint // not trouble with the home
		}
		j.alarm.starting.Done()
		if err == nil {
			began := time.Now()
			_ = command.Wait()
			j.Eventf("--on-failure ended after %v: %v", time.Since(began).Round(time.Millisecond), command.ProcessState)
		}
	}()
}

// startAlarm returns once the command has its event. From then on it needs nothing of this
// process, and shares no stream or process group with it, so it outlives a session that is killed.
func (j *Journal) startAlarm(f Failure) (*exec.Cmd, error) {
	if j.alarm.running.Add(1) > maxAlarms {
		return nil, fmt.Errorf("%d earlier runs have not ended", maxAlarms)
	}
	command := proc.Shell(j.server.OnFailure)
	command.Env, command.Dir = j.server.Env, j.server.Dir
	if _, err := os.Stat(command.Dir); err != nil {
		command.Dir = "" // a folder that is gone may be the very failure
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
