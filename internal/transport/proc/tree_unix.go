//go:build unix

package proc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/preheat-mcp/preheat/internal/transport"
)

// guardianScript takes the steps of [Process.Close] for a preheat that no longer can. The first
// line of its input names the group, and a second dismisses it. The end of its input means that
// we are dead, which has closed the server's input too. If we died before we could name the
// group, it looks in /proc for whoever writes to the server's stdout, which it has as descriptor 3.
const guardianScript = `trap '' HUP INT TERM
read -r group || for process in /proc/[0-9]*; do
	[ $process/fd/1 -ef /dev/fd/3 ] && read -r stat <$process/stat && set -- ${stat##*) } && group=$3 && break
done
exec 3>&-
[ "$group" -gt 1 ] && ! read -r _ || exit
for signal in TERM KILL; do
	tenths=20
	while [ $((tenths -= 1)) -ge 0 ]; do
		kill -s 0 -- -$group || exit
		sleep 0.1
	done
	kill -s $signal -- -$group
done`

// A tree is a process group, led by the process that was started.
type tree struct {
	pid           int
	guardian      int      // zero unless it is our child
	guardianInput *os.File // When its last copy closes, the guardian ends the group.
	report        *os.File // of an adopted tree: where the leader's parent tells how it ended
	ended         atomic.Bool

	unguarded error // why there is no guardian
}

// spawn starts a session and not just a group: in a background group of the client's terminal,
// whatever touches that terminal, such as `bash -i`, would be stopped for good.
func spawn(argv []string, dir string, env []string, stdio []*os.File, guarded bool) (*tree, error) {
	// The guardian comes first: a client that wanted only the cached lists kills us just about now.
	t := new(tree)
	if guarded {
		t.unguarded = t.guard(guardianScript, stdio[1])
	}
	err := execute(argv, func(argv []string) (err error) {
		t.pid, err = forkExec(argv, dir, env, stdio...)
		return err
	})
	if err != nil {
		t.dismiss()
		return nil, err
	}
	if t.guardianInput != nil {
		_, t.unguarded = fmt.Fprintln(t.guardianInput, t.pid)
	}
	return t, nil
}

// forking bounds the starts that are under way, since each blocks a thread until its exec.
var forking = make(chan struct{}, 4)

// forkExec does without os.StartProcess, whose first use costs one more fork to probe the kernel.
func forkExec(argv []string, dir string, env []string, files ...*os.File) (int, error) {
	attr := &syscall.ProcAttr{Dir: dir, Env: env, Sys: &syscall.SysProcAttr{Setsid: true}}
	for _, file := range files {
		attr.Files = append(attr.Files, file.Fd())
	}
	forking <- struct{}{}
	defer func() { <-forking }()
	return syscall.ForkExec(argv[0], argv, attr)
}

// guard starts a guardian, in a session of its own, where no signal to our group reaches it.
// The script gets the files as descriptors from 3 on.
func (t *tree) guard(script string, files ...*os.File) error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer closeAll(null)
	ours, input, err := newPipe(true)
	if err != nil {
		return err
	}
	defer closeAll(input)
	argv := []string{shell, "-c", script, "preheat-guardian"}
	env := []string{"PATH=" + systemPath + ":" + os.Getenv("PATH")}
	t.guardian, err = forkExec(argv, "/", env, append([]*os.File{input, null, null}, files...)...)
	if err != nil {
		closeAll(ours)
		return fmt.Errorf("%s: %w", shell, err)
	}
	t.guardianInput = ours
	return nil
}

// wait returns how the leader ended.
func (t *tree) wait() *transport.ExitError {
	// The id of an empty group may be given to a stranger, so note at once if it is empty.
	defer t.alive()
	if t.report != nil {
		return t.awaitReport()
	}
	return exitOf(reap(t.pid))
}

func exitOf(status syscall.WaitStatus) *transport.ExitError {
	if !status.Signaled() {
		return exitedWith(status.ExitStatus())
	}
	signal := status.Signal()
	return &transport.ExitError{Status: 128 + int(signal), How: fmt.Sprintf("was killed by signal %d (%v)", signal, signal)}
}

// reap waits for a child. Wait4 alone would block a thread for as long as the child lives, and with
// one for each server, a limit on processes would crash a gateway.
func reap(pid int) (status syscall.WaitStatus) {
	_ = awaitExit(pid) // If the system cannot do that, Wait4 does the waiting.
	_ = uninterrupted(func() error {
		_, err := syscall.Wait4(pid, &status, 0, nil)
		return err
	})
	return status
}

// alive reports whether anything in the group still runs. The leader must have been waited for.
func (t *tree) alive() bool {
	if t.ended.Load() {
		return false
	}
	running := syscall.Kill(-t.pid, 0) == nil
	if running {
		// Zombies do not count, if we can see them: in a container, nobody may ever reap them.
		members := readProcessTable().groups[t.pid]
		running = len(members) == 0 || slices.ContainsFunc(members, isRunning)
	}
	// If this program is that container's first process, reaping them falls to it.
	for reaped := 1; reaped > 0; {
		reaped, _ = syscall.Wait4(-t.pid, nil, syscall.WNOHANG, nil)
	}
	if !running {
		t.ended.Store(true)
	}
	return running
}

func (t *tree) terminate() {
	t.signal(syscall.SIGTERM)
	t.signal(syscall.SIGCONT) // A stopped process could not act on it otherwise.
}

func (t *tree) kill() { t.signal(syscall.SIGKILL) }

func (t *tree) signal(signal syscall.Signal) {
	if !t.ended.Load() {
		_ = syscall.Kill(-t.pid, signal)
	}
}

// dismiss ends the guardian, which then leaves the group alone.
func (t *tree) dismiss() {
	if t.guardianInput != nil {
		_, _ = t.guardianInput.WriteString("\n")
		closeAll(t.guardianInput)
	}
	if t.guardian != 0 {
		_ = syscall.Kill(t.guardian, syscall.SIGKILL)
		reap(t.guardian)
	}
}

// firstParent is read at launch, since an orphan is given a new one.
var firstParent = os.Getppid()

func awaitParent() error {
	switch {
	case firstParent == 0:
		return errors.New("the parent is outside our container")
	case firstParent != os.Getppid():
		return nil
	}
	return awaitExit(firstParent)
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
