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
	server   server.Spec
	log      *output
	starting sync.WaitGroup // commands that do not have their event yet
	running  atomic.Int32
}

// raise starts the command in the background, if there is one.
func (a *alarm) raise(failure Failure) {
	if a.server.OnFailure == "" {
		return
	}
	a.starting.Add(1)
	go func() {
		defer a.running.Add(-1)
		stderr, discard := scratchFile()
		defer discard()
		command, err := a.start(failure, stderr)
		if err != nil {
			a.log.Warn(fmt.Errorf("--on-failure did not run: %v", err)) //nolint:errorlint // wrapped, it could pass for trouble with the state folder
			a.starting.Done()
			return
		}
		a.starting.Done()
		err = command.Wait()
		if err == nil {
			a.log.Eventf("--on-failure has run")
			return
		}
		printed, _ := io.ReadAll(io.NewSectionReader(stderr, 0, 2*maxLine))
		a.log.Eventf("--on-failure ended with %v: %s", err, printed)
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
func (a *alarm) start(failure Failure, stderr *os.File) (*exec.Cmd, error) {
	running := a.running.Add(1)
	if running > maxAlarms {
		return nil, fmt.Errorf("%d earlier runs have not ended", maxAlarms)
	}
	command := detachedShell(a.server.OnFailure)
	command.Env = a.server.Env
	_, err := os.Stat(a.server.Dir)
	if err == nil { // a folder that is gone may be the very failure
		command.Dir = a.server.Dir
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
