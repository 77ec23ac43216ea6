package keeper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/preheat-mcp/preheat/internal/state"
)

// A listener is the keeper's socket, and the lock that makes it the only one of that name.
type listener struct {
	home   state.Dir
	socket *net.UnixListener
	file   fs.FileInfo // tells the socket from a later keeper's of the same name
	unlock func()

	mu      sync.Mutex
	path    string
	retired bool
}

func listen(ctx context.Context, home state.Dir) (*listener, error) {
	dir, err := home.Make(folder)
	if err == nil {
		err = keepPrivate(dir)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout) // The last keeper may be on its way out.
	defer cancel()
	lock := filepath.Join(dir, keeperLock)
	unlock, err := state.Lock(ctx, lock)
	if errors.Is(err, state.ErrLocked) {
		return nil, fmt.Errorf("another keeper holds %s", lock)
	}
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, socketName)
	_ = os.Remove(path) // A keeper that was killed has left it.
	clearSilentMark(home)
	socket, err := state.ListenSocket(path)
	if err != nil {
		unlock()
		return nil, err
	}
	return &listener{home: home, socket: socket, file: stat(path), unlock: sync.OnceFunc(unlock), path: path}, nil
}

func clearSilentMark(home state.Dir) { _ = os.Remove(home.Path(folder, silentMark)) }

// accept hands each new connection to serve, until the socket is closed.
func accept(socket *net.UnixListener, serve func(*conn)) {
	for {
		accepted, err := socket.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(100 * time.Millisecond) // The process is out of descriptors.
		default:
			serve(newConn(accepted))
		}
	}
}

// isReachable is false once the socket's file is gone, or is another keeper's. It expects l.mu.
func (l *listener) isReachable() bool { return unchanged(l.file, stat(l.path)) }

// watch calls lost once the socket can no longer be reached, unless done is closed first.
func (l *listener) watch(done <-chan struct{}, lost func()) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return // The user is out of watches. Kept processes still end after --idle.
	}
	defer watcher.Close()
	// The state folder is watched too, since moving it away is no event for a folder inside it.
	_ = watcher.Add(l.home.Path())
	_ = watcher.Add(l.home.Path(folder))
	for {
		l.mu.Lock()
		reachable := l.isReachable()
		l.mu.Unlock()
		if !reachable {
			lost()
			return
		}
		select {
		case <-done:
			return
		case <-watcher.Events:
		case <-watcher.Errors: //nolint:errcheck // Events may have been lost, which is a reason to look too.
		}
	}
}

// retire makes room for another keeper. The socket moves aside, where only Stop looks for it.
func (l *listener) retire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retired {
		return
	}
	aside := l.home.Path(folder, strconv.Itoa(os.Getpid())+socketSuffix)
	if l.isReachable() {
		_ = os.Rename(l.path, aside) // If that fails, the next keeper takes the name anyway.
	}
	l.retired = true
	l.path = aside
	l.unlock()
}

func (l *listener) isRetired() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.retired
}

func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isReachable() {
		_ = os.Remove(l.path)
	}
	l.retired = true
	_ = l.socket.Close()
	l.unlock()
}
