package journal

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/server"
)

// maxAlarms bounds the --on-failure commands that run at once, should they hang.
const maxAlarms = 8

// An alarm runs a server's --on-failure command.
type alarm struct {
	starting sync.WaitGroup // commands that do not have their event yet
	running  atomic.Int32
}

// raiseAlarm starts the --on-failure command in the background, if there is one. The caller holds j.mu.
func (j *Journal) raiseAlarm(failure Failure) {
	if j.server.OnFailure == "" {
		return
	}
	j.alarm.starting.Add(1)
	go func() {
		defer j.alarm.running.Add(-1)
		stderr, discard := scratchFile()
		defer discard()
		command, err := j.alarm.start(j.server, failure, stderr)
		if err != nil {
			j.Warn(fmt.Errorf("--on-failure did not run: %v", err)) //nolint:errorlint // wrapped, it could pass for trouble with the state folder
			j.alarm.starting.Done()
			return
		}
		j.alarm.starting.Done()
		err = command.Wait()
		if err == nil {
			j.Eventf("--on-failure has run")
			return
		}
		printed, _ := io.ReadAll(io.NewSectionReader(stderr, 0, 2*maxLine))
		j.Eventf("--on-failure ended with %v: %s", err, printed)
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

// start returns once the command has its event. From then on it needs nothing of this process,
// and shares no stream or process group with it, so it outlives a session that is killed.
func (a *alarm) start(s server.Spec, failure Failure, stderr *os.File) (*exec.Cmd, error) {
	running := a.running.Add(1)
	if running > maxAlarms {
		return nil, fmt.Errorf("%d earlier runs have not ended", maxAlarms)
	}
	command := detachedShell(s.OnFailure)
	command.Env = s.Env
	_, err := os.Stat(s.Dir)
	if err == nil { // a folder that is gone may be the very failure
		command.Dir = s.Dir
	}
	if stderr != nil {
		command.Stderr = stderr
	}
	stdin, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	err = command.Start()
	if err != nil {
		return nil, err
	}
	_, _ = stdin.Write(jsonLine(failure)) // it fits the pipe, and the command need not read it
	_ = stdin.Close()
	return command, nil
}
