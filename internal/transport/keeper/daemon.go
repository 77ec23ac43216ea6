package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/state"
)

// firstCall is how long a new keeper waits for the session that started it.
const firstCall = 10 * time.Second

// A keeper is the running daemon.
type daemon struct {
	home       state.Dir
	executable string
	binary     os.FileInfo // as it was at launch
	relays     bool        // a spare's pipes cannot be passed
	maxBacklog int         // how far a shared session may fall behind with reading before it is cut off
	listener   *net.UnixListener
	lock       *flock.Flock
	done       chan struct{} // closed once it holds nothing

	mu      sync.Mutex
	socket  string
	bound   os.FileInfo // tells that socket from a later keeper's of the same name
	holds   int         // connections and processes
	retired bool
	entries map[string]*entry
}

// Serve is the keeper. It writes one line to report once it can be called, and returns when it
// holds nothing or ctx ends.
func (c Client) Serve(ctx context.Context, report io.Writer) error {
	closeInherited()
	return c.newKeeper().serve(ctx, report)
}

func (c Client) newKeeper() *daemon {
	return &daemon{
		home: c.Home, executable: c.Executable, binary: stat(c.Executable), relays: !passesPipes,
		maxBacklog: 2 * jsonrpc.MaxMessage, done: make(chan struct{}), entries: map[string]*entry{},
	}
}

func (k *daemon) serve(ctx context.Context, report io.Writer) error {
	if err := k.listen(ctx); err != nil {
		return err
	}
	fmt.Fprintln(report, listening)
	forgetOldOpenings(k.home)
	k.hold()
	called := sync.OnceFunc(k.release)
	defer time.AfterFunc(firstCall, called).Stop()
	go k.accept(called)
	select {
	case <-k.done:
	case <-ctx.Done():
		k.retire()
		k.stop("", "was stopped with the keeper")
		k.mu.Lock()
		defer k.mu.Unlock()
		k.leave()
	}
	return nil
}

func (k *daemon) listen(ctx context.Context) error {
	dir, err := k.home.Make(folder)
	if err == nil {
		err = keepPrivate(dir)
	}
	if err != nil {
		return err
	}
	// The last keeper may be on its way out.
	ctx, cancel := context.WithTimeout(ctx, hungAfter/4)
	defer cancel()
	k.lock = flock.New(filepath.Join(dir, keeperLock))
	if _, err := k.lock.TryLockContext(ctx, lockRetry); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("another keeper holds %s", k.lock.Path())
	} else if err != nil {
		return err
	}
	k.socket = filepath.Join(dir, socketName)
	_ = os.Remove(k.socket) // of a keeper that was killed
	k.clearSilentMark()
	k.listener, err = byShortPath(k.socket, func(address *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix("unix", address)
	})
	if err != nil {
		return errors.Join(err, k.lock.Close())
	}
	k.listener.SetUnlinkOnClose(false) // by then the name may be a newer keeper's
	_ = os.Chmod(k.socket, 0o600)      // the folder is what keeps others out
	k.bound = stat(k.socket)
	return nil
}

// ownsSocket is false once the state folder has been deleted, and may have another keeper.
func (k *daemon) ownsSocket() bool { return unchanged(k.bound, stat(k.socket)) }

func (k *daemon) clearSilentMark() { _ = os.Remove(k.home.Path(folder, silentMark)) }

// acknowledge reports whether the caller is still there. One that gave up on a hung keeper has
// started a server of its own, and nothing may be booted beside that on its behalf.
func (k *daemon) acknowledge(c *conn) bool {
	c.say(note{Kind: noteHeard})
	k.clearSilentMark()
	return c.out.Finish() == nil
}

func (k *daemon) accept(called func()) {
	for {
		socket, err := k.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(hungAfter / 20) // out of descriptors
			continue
		}
		if !k.hold() {
			_ = socket.Close()
			return
		}
		called()
		go func() {
			c := newConn(socket)
			k.handle(c)
			k.hangUp(c)
		}()
	}
}

// hangUp ends a connection. If nothing else is held, the socket is gone before the caller hears of it.
func (k *daemon) hangUp(c *conn) {
	_ = c.socket.SetDeadline(time.Now().Add(hungAfter))
	_ = c.out.Finish()
	k.release()
	c.close()
}

// hold keeps the keeper running until letGo, unless it is too late for that.
func (k *daemon) hold() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holds++
	return k.socket != ""
}

func (k *daemon) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.holds--; k.holds == 0 {
		k.leave()
	}
}

func (k *daemon) leave() {
	if k.socket != "" {
		if k.ownsSocket() {
			_ = os.Remove(k.socket)
		}
		_ = k.listener.Close()
		_ = k.lock.Close()
		k.socket = ""
		close(k.done)
	}
}

func (k *daemon) handle(c *conn) {
	r, err := read[request](context.Background(), c, dropWait)
	switch {
	case err != nil:
	case r.Op == opStop:
		k.acknowledge(c) // the user wants them gone even so
		c.say(note{Kind: noteDone, Stopped: k.stop(r.Name, "was stopped by preheat stop")})
	case k.outdated(r):
		k.retire()
		c.say(note{Kind: noteRetired})
		k.eachEntry((*entry).makeWay)
		c.say(note{Kind: noteDone})
	case r.Version != protocolVersion:
		c.say(note{Kind: noteEnded, End: ending{How: "it belongs to a newer preheat"}})
	case k.acknowledge(c):
		switch e, wanted := k.entry(r.Recipe), r.Recipe.now(); r.Op {
		case opJoin:
			e.join(c, wanted)
		case opPrepare:
			e.prepare(c, wanted)
		case opClear:
			e.mu.Lock()
			defer e.mu.Unlock()
			e.clear("was dropped: " + r.Why)
		default:
			e.attend(c, wanted, r.Op == opTake)
		}
	}
}

// outdated reports whether preheat has been upgraded. Of two installed side by side the later
// one wins, so that they do not take turns at replacing each other.
func (k *daemon) outdated(r request) bool {
	return k.isRetired() || r.Version > protocolVersion || !unchanged(k.binary, stat(k.executable)) ||
		k.binary != nil && r.Built.After(k.binary.ModTime())
}

// retire makes room for another keeper. This one goes on serving the sessions that it has.
func (k *daemon) retire() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.retired || k.socket == "" {
		return
	}
	aside := k.home.Path(folder, strconv.Itoa(os.Getpid())+socketSuffix)
	if k.ownsSocket() {
		_ = os.Rename(k.socket, aside) // if that fails, the next keeper takes the name anyway
	}
	k.retired, k.socket = true, aside
	_ = k.lock.Close()
}

func (k *daemon) isRetired() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.retired
}

func (k *daemon) entry(r launchSpec) *entry {
	s := r.server()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.entries[s.ID()] == nil {
		k.entries[s.ID()] = &entry{keeper: k, name: s.Name}
	}
	return k.entries[s.ID()]
}

// eachEntry runs f on all entries side by side, each under its lock.
func (k *daemon) eachEntry(f func(*entry)) {
	k.mu.Lock()
	entries := slices.Collect(maps.Values(k.entries))
	k.mu.Unlock()
	var all sync.WaitGroup
	for _, e := range entries {
		all.Go(func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			f(e)
		})
	}
	all.Wait()
}

func (k *daemon) stop(name, why string) (stopped []Stopped) {
	var mu sync.Mutex
	k.eachEntry(func(e *entry) {
		if name == "" || name == e.name {
			some := e.stop(why)
			mu.Lock()
			defer mu.Unlock()
			stopped = append(stopped, some...)
		}
	})
	return stopped
}
