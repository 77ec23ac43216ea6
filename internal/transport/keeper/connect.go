package keeper

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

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

	lockRetry = 2 * time.Millisecond
	// listening is what a new keeper prints once it can be called.
	listening = "listening"
)

var (
	errNoKeeper = errors.New("the keeper has gone")
	errSilent   = errors.New("the keeper did not answer")
)

func sockets(h state.Dir) (paths []string) {
	files, _ := os.ReadDir(h.Path(folder)) // without the folder there is no keeper
	for _, file := range files {
		if strings.HasSuffix(file.Name(), socketSuffix) {
			paths = append(paths, h.Path(folder, file.Name()))
		}
	}
	return paths
}

func dialKeeper(socket string) (*conn, error) {
	if _, err := os.Lstat(socket); err != nil {
		return nil, errNoKeeper
	}
	// The request holds secrets, and the answer may be a process to trust.
	if err := keepPrivate(filepath.Dir(socket)); err != nil {
		return nil, err
	}
	raw, err := byShortPath(socket, func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
	if err != nil {
		return nil, errNoKeeper
	}
	return newConn(raw), nil
}

// call makes a request of the keeper at socket, and returns once it was heard.
func call(ctx context.Context, socket string, r request, timeout time.Duration) (*conn, error) {
	c, err := dialKeeper(socket)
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
		if _, err = c.await(ctx, dropWait); err == nil { // what it held may have had a lock or a port
			err = errNoKeeper
		}
	default:
		err = answer.End.err()
	}
	c.close()
	return nil, err
}

// ask makes a request of the present keeper.
func (c Client) ask(ctx context.Context, r request) (*conn, error) {
	if binary := stat(c.Executable); binary != nil {
		r.Built = binary.ModTime()
	}
	conn, err := call(ctx, c.Home.Path(folder, socketName), r, c.timeout(r.Op))
	if errors.Is(err, errSilent) {
		_ = c.Home.Write(folder, silentMark, nil) // without it the next session waits as long
	}
	return conn, err
}

// patience is how long the keeper gets to acknowledge a request.
func (c Client) timeout(asked op) time.Duration {
	switch {
	case asked != opTake && asked != opJoin:
		return hungAfter
	case stat(c.Home.Path(folder, silentMark)) != nil:
		return lastChance
	}
	return bootPatience
}

// summon is [Client.ask], starting a keeper if there is none.
func (c Client) requestOrStart(ctx context.Context, r request) (*conn, error) {
	if conn, err := c.ask(ctx, r); !errors.Is(err, errNoKeeper) {
		return conn, err
	}
	dir, err := c.Home.Make(folder)
	if err != nil {
		return nil, err
	}
	turn, cancel := context.WithTimeout(ctx, 2*hungAfter)
	defer cancel()
	lock := flock.New(filepath.Join(dir, starterLock))
	if _, err := lock.TryLockContext(turn, lockRetry); err != nil {
		return nil, fmt.Errorf("wait for a turn to start it: %w", err)
	}
	defer lock.Close()
	// A keeper that has just started exits again if its first caller leaves it nothing to hold.
	// One that fails to start may have lost to another, so that too is followed by a call.
	var failure error
	for started := 0; ; started++ {
		conn, err := c.ask(ctx, r)
		if !errors.Is(err, errNoKeeper) {
			return conn, err
		} else if failure != nil || started == 3 {
			return nil, cmp.Or(failure, err)
		}
		failure = c.startKeeper()
	}
}

// spawn starts a keeper that has nothing of this session's: no terminal, pipe, folder or secret.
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
	_ = report.SetReadDeadline(time.Now().Add(2 * hungAfter))
	line, _ := bufio.NewReader(report).ReadString('\n')
	if line = strings.TrimSpace(line); line != listening {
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
