package journal

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

// A flusher does the disk work of all this process's journals in one state folder, so that a
// hundred journals cost one timer and one status file.
type flusher struct {
	home state.Dir
	id   string // names the status file, and begins the session id of each journal

	acceptsRestarts atomic.Bool

	mu       sync.Mutex
	journals []*Journal
	opened   int         // how many journals have ever joined
	timer    *time.Timer // nil while nothing is pending
	due      time.Time

	writing    sync.Mutex // guards the rest, and is taken before any other lock
	statusFile statusFile
	pruned     time.Time
	deleted    bool // the last flush found the state folder gone
}

var flushers struct {
	sync.Mutex
	byHome map[state.Dir]*flusher
}

// join gives j the flusher of its state folder, and its session id.
func join(j *Journal) {
	flushers.Lock()
	defer flushers.Unlock()
	f := flushers.byHome[j.home]
	if f == nil {
		f = &flusher{home: j.home, id: fmt.Sprintf("%016x", rand.Uint64())}
		f.statusFile = statusFile{home: f.home, id: f.id}
		if flushers.byHome == nil {
			flushers.byHome = map[state.Dir]*flusher{}
		}
		if j.home != "" { // without a folder there is nothing to share
			flushers.byHome[j.home] = f
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.opened++
	f.journals = append(f.journals, j)
	j.flusher = f
	j.session = fmt.Sprintf("%s-%d", f.id, f.opened)
}

// leave writes what a closed journal still has. The flusher ends with its last journal.
func (f *flusher) leave(j *Journal) {
	f.flush()
	flushers.Lock()
	defer flushers.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.journals = slices.DeleteFunc(f.journals, func(other *Journal) bool { return other == j })
	if len(f.journals) == 0 {
		delete(flushers.byHome, f.home)
		f.stopTimer()
	}
}

// schedule makes sure of a flush within delay.
func (f *flusher) schedule(delay time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	due := time.Now().Add(delay)
	if len(f.journals) == 0 || f.timer != nil && !due.Before(f.due) {
		return
	}
	f.stopTimer()
	f.timer = time.AfterFunc(delay, f.flush)
	f.due = due
}

func (f *flusher) stopTimer() {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
}

func (f *flusher) flush() {
	f.writing.Lock()
	defer f.writing.Unlock()
	f.mu.Lock()
	f.stopTimer()
	journals := slices.Clone(f.journals)
	f.mu.Unlock()
	if len(journals) == 0 {
		return
	}
	if f.statusFile.wasDeleted() {
		f.statusFile.remove()
		f.deleted = true
	}
	// A process that is ending must not bring back a state folder that the user has deleted.
	if f.deleted && !slices.ContainsFunc(journals, (*Journal).isOpen) {
		return
	}
	f.deleted = false

	var rows []Row
	for _, j := range journals {
		row, shown := j.currentRow()
		if shown {
			rows = append(rows, row)
		}
		j.write()
	}
	journals[0].warnOf(f.show(rows))
	f.prune()
}

// show puts the rows in the status file. Without any, the process has no files in the status folder.
func (f *flusher) show(rows []Row) error {
	if len(rows) == 0 {
		f.statusFile.remove()
		return nil
	}
	err := f.statusFile.lock()
	if err != nil {
		return err
	}
	if f.acceptsRestarts.Load() {
		// Some file systems have no sockets. The session is none the worse, and `preheat restart` says so.
		_ = f.statusFile.listen(f.serveRestarts)
	}
	return f.statusFile.write(rows)
}

func (f *flusher) prune() {
	if time.Since(f.pruned) < state.PruneEvery {
		return
	}
	f.pruned = time.Now()
	pruned := f.home.PruneIfDue()
	if pruned {
		removeAbandonedStatusFiles(f.home)
	}
}
