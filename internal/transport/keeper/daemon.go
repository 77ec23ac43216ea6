package keeper

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// firstCall is how long a new keeper waits for the session that started it.
	firstCall = 10 * time.Second
	// deletionLag lets the deletion of a state folder finish before the keeper writes its last log lines.
	deletionLag = 200 * time.Millisecond
)

// A daemon is the running keeper.
type daemon struct {
	home       state.Dir
	executable string
	binary     fs.FileInfo // as it was at launch
	clients    mcp.Clients
	learn      LearnFunc
	relays     bool // A spare's pipes cannot be passed.
	maxBacklog int  // how far a session or a server may fall behind with reading
	listener   *listener
	done       chan struct{} // closed once it holds nothing

	mu      sync.Mutex
	holds   int // connections and processes
	left    bool
	entries map[string]*entry
}

// Serve is the keeper. It writes one line to report once it can be called, and returns when it
// holds nothing or ctx ends.
func (c Client) Serve(ctx context.Context, report io.Writer, learn LearnFunc) error {
	return c.newDaemon(learn).serve(ctx, report)
}

func (c Client) newDaemon(learn LearnFunc) *daemon {
	return &daemon{
		home:       c.Home,
		executable: c.Executable,
		binary:     stat(c.Executable),
		clients:    c.Clients,
		learn:      learn,
		relays:     !passesPipes,
		maxBacklog: 2 * jsonrpc.MaxMessage,
		done:       make(chan struct{}),
		entries:    map[string]*entry{},
	}
}

func (d *daemon) serve(ctx context.Context, report io.Writer) (err error) {
	d.listener, err = listen(ctx, d.home)
	if err != nil {
		return err
	}
	fmt.Fprintln(report, listening)
	d.hold()
	called := sync.OnceFunc(d.release)
	defer time.AfterFunc(firstCall, called).Stop()
	go accept(d.listener.socket, func(c *conn) {
		if !d.hold() {
			c.close()
			return
		}
		called()
		go d.serveConn(c)
	})
	go d.listener.watch(d.done, d.becomeUnreachable)
	pruneFiles(d.home)

	select {
	case <-d.done:
	case <-ctx.Done():
		d.listener.retire()
		d.stop("", "was stopped with the keeper")
		d.mu.Lock()
		defer d.mu.Unlock()
		d.leave()
	}
	return nil
}

// becomeUnreachable is for a keeper whose socket was deleted, as a rule with the whole state folder.
// No session could take its processes, and `preheat stop` could not end them.
func (d *daemon) becomeUnreachable() {
	d.listener.retire()
	time.Sleep(deletionLag)
	d.eachEntry(func(e *entry) {
		const why = "was dropped: the keeper's files were deleted"
		e.retireAll(why)
		e.stopFinishing(why)
	})
}

// hold keeps the keeper running until release. It reports false if it is too late for that.
func (d *daemon) hold() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holds++
	return !d.left
}

func (d *daemon) release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holds--
	if d.holds == 0 {
		d.leave()
	}
}

// leave expects d.mu.
func (d *daemon) leave() {
	if !d.left {
		d.left = true
		d.listener.close()
		close(d.done)
	}
}

// serveConn ends a connection so that, if nothing else is held, the socket is gone before the caller hears of it.
func (d *daemon) serveConn(c *conn) {
	d.handle(c)
	_ = c.socket.SetDeadline(time.Now().Add(answerTimeout))
	_ = c.out.Finish()
	d.release()
	c.close()
}

func (d *daemon) handle(c *conn) {
	r, err := read[request](context.Background(), c, stopTimeout)
	switch {
	case err != nil:
	case r.Op == opStop:
		d.acknowledge(c) // The user wants them gone even if the caller has given up.
		c.say(note{Kind: noteDone, Stopped: d.stop(r.Name, "was stopped by preheat stop")})
	case d.isOutdated(r):
		d.listener.retire()
		c.say(note{Kind: noteRetired})
		d.eachEntry(func(e *entry) { e.retireAll("was dropped: preheat has been upgraded") })
		c.say(note{Kind: noteDone})
	case r.Version != protocolVersion:
		c.say(note{Kind: noteEnded, End: ending{How: "it belongs to a newer preheat"}})
	case d.acknowledge(c):
		d.dispatch(c, r)
	}
}

// acknowledge reports whether the caller is still there. One that gave up on a hung keeper has
// started a server of its own, and nothing may be booted beside that on its behalf.
func (d *daemon) acknowledge(c *conn) bool {
	c.say(note{Kind: noteHeard})
	clearSilentMark(d.home)
	return c.out.Finish() == nil
}

func (d *daemon) dispatch(c *conn, r request) {
	e := d.entry(r.Spec)
	wanted := takeSnapshot(r.Spec, d.home)
	switch r.Op {
	case opTake, opAttend:
		e.attend(c, r, wanted)
	case opResume:
		e.resume(c, wanted)
	case opFinish:
		e.adoptBoot(c, wanted)
	case opJoin:
		e.join(c, wanted)
	case opPrepare:
		e.prepare(c, wanted)
	case opClear:
		e.mu.Lock()
		defer e.mu.Unlock()
		e.dropUnused("was dropped: " + r.Why)
	default:
	}
}

// isOutdated reports whether preheat has been upgraded. Of two installed side by side the later
// one wins, so that they do not take turns at replacing each other.
func (d *daemon) isOutdated(r request) bool {
	return d.listener.isRetired() || r.Version > protocolVersion || !unchanged(d.binary, stat(d.executable)) ||
		d.binary != nil && r.Built.After(d.binary.ModTime())
}

func (d *daemon) entry(spec launchSpec) *entry {
	s := spec.server()
	id := s.ID()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.entries[id] == nil {
		d.entries[id] = &entry{daemon: d, name: s.Name}
	}
	return d.entries[id]
}

func (d *daemon) allEntries() []*entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.entries))
}

// eachEntry runs f on all entries side by side, each under its lock.
func (d *daemon) eachEntry(f func(*entry)) {
	var all sync.WaitGroup
	for _, e := range d.allEntries() {
		all.Go(func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			f(e)
		})
	}
	all.Wait()
}

// stop ends the processes of the entries with this name, or of all if it is empty.
func (d *daemon) stop(name, why string) (stopped []Stopped) {
	var mu sync.Mutex
	d.eachEntry(func(e *entry) {
		if name == "" || name == e.name {
			some := e.stop(why)
			mu.Lock()
			defer mu.Unlock()
			stopped = append(stopped, some...)
		}
	})
	return stopped
}
