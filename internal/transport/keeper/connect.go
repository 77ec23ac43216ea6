package keeper

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// The keeper's files. A retired keeper moves its socket aside, where only Stop looks.
const (
	folder       = "keeper"
	socketSuffix = ".sock"
	socketName   = "keeper" + socketSuffix
	keeperLock   = "keeper.lock" // held by the keeper that owns socketName
	starterLock  = "start.lock"  // held by the one session that is starting a keeper
	silentMark   = "silent"      // left by a session that got no answer, until a keeper answers again
)

// listening is what a new keeper prints once it can be called.
const listening = "listening"

var (
	errNoKeeper = errors.New("the keeper has gone")
	errSilent   = errors.New("the keeper did not answer")
)

func sockets(home state.Dir) (paths []string) {
	files, _ := os.ReadDir(home.Path(folder)) // Without the folder there is no keeper.
	for _, file := range files {
		if strings.HasSuffix(file.Name(), socketSuffix) {
			paths = append(paths, home.Path(folder, file.Name()))
		}
	}
	return paths
}

func connect(socket string) (*conn, error) {
	if stat(socket) == nil {
		return nil, errNoKeeper
	}
	// The request holds secrets, and the answer may be a process to trust.
	err := keepPrivate(filepath.Dir(socket))
	if err != nil {
		return nil, err
	}
	raw, err := state.DialSocket(socket)
	if err != nil {
		return nil, errNoKeeper
	}
	return newConn(raw), nil
}

// call makes a request of whoever listens at socket, and returns once it was heard.
func call(ctx context.Context, socket string, r request, timeout time.Duration) (*conn, error) {
	c, err := connect(socket)
	if err != nil {
		return nil, err
	}
	r.Version = protocolVersion
	c.out.Send(encode(r))
	c.out.Flush()
	answer, err := c.await(ctx, timeout)
	switch {
	case err != nil:
	case answer.Kind == noteHeard:
		return c, nil
	case answer.Kind == noteRetired:
		// Wait until it has dropped what it held, which may have had a lock or a port.
		_, err = c.await(ctx, stopTimeout)
		err = cmp.Or(err, errNoKeeper)
	default:
		err = answer.End.err()
	}
	c.close()
	return nil, err
}

// request makes a request of the present keeper.
func (c Client) request(ctx context.Context, r request) (*conn, error) {
	if binary := stat(c.Executable); binary != nil {
		r.Built = binary.ModTime()
	}
	r.Overlapping = c.Overlapping
	conn, err := call(ctx, c.Home.Path(folder, socketName), r, c.timeoutOf(r.Op))
	if errors.Is(err, errSilent) {
		c.markSilent()
	}
	return conn, err
}

// markSilent spares the next sessions a wait for a keeper that is frozen.
func (c Client) markSilent() { _ = c.Home.Write(folder, silentMark, nil) }

// timeoutOf returns how long the keeper gets to acknowledge a request.
func (c Client) timeoutOf(asked op) time.Duration {
	sessionWaits := asked == opTake || asked == opResume || asked == opJoin || asked == opFinish
	switch {
	case !sessionWaits:
		return answerTimeout
	case stat(c.Home.Path(folder, silentMark)) != nil:
		return silentKeeperTimeout
	case asked == opFinish: // No boot waits, and on a busy machine giving up early would kill an install.
		return answerTimeout
	}
	return dialTimeout
}

// requestOrStart is [Client.request], but starts a keeper if there is none.
func (c Client) requestOrStart(ctx context.Context, r request) (*conn, error) {
	conn, err := c.request(ctx, r)
	if !errors.Is(err, errNoKeeper) {
		return conn, err
	}
	dir, err := c.Home.Make(folder)
	if err != nil {
		return nil, err
	}
	// This lock only saves starting keepers in vain, since the keeper's own lets just one listen.
	// So a session that is suspended while it holds it need not stall the others.
	unlock := state.LockIfPossible(filepath.Join(dir, starterLock), answerTimeout)
	defer unlock()

	// A keeper that has just started exits again if its first caller leaves it nothing to hold.
	// One that fails to start may have lost to another, so that too is followed by a request.
	const maxStarts = 3
	var startErr error
	for starts := 0; ; starts++ {
		conn, err = c.request(ctx, r)
		if !errors.Is(err, errNoKeeper) {
			return conn, err
		}
		if startErr != nil || starts == maxStarts {
			return nil, cmp.Or(startErr, err)
		}
		startErr = c.startKeeper()
	}
}

// startKeeper starts a keeper that has nothing of this session's: no terminal, pipe, folder or secret.
func (c Client) startKeeper() error {
	report, reporter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer report.Close()
	root := filepath.VolumeName(c.Executable) + string(filepath.Separator)
	err = proc.StartDetached([]string{c.Executable, "keeper", "--home", string(c.Home)}, plainEnvironment(), root, nil, reporter)
	_ = reporter.Close()
	if err != nil {
		return err
	}
	_ = report.SetReadDeadline(time.Now().Add(2 * answerTimeout))
	line, _ := bufio.NewReader(report).ReadString('\n')
	line = strings.TrimSpace(line)
	if line != listening {
		return errors.New("it did not start: " + cmp.Or(strings.TrimPrefix(line, "preheat: "), "no word came from it"))
	}
	return nil
}

func plainEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		switch strings.ToUpper(name) {
		case "PATH", "HOME", "TZ", "USERPROFILE", "SYSTEMROOT", "COMSPEC", "PATHEXT":
			return false
		}
		return true
	})
}
