package journal

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

// A desk does the disk work of all this process's journals in one home, so that a hundred
// journals cost one timer, one status file and one descriptor.
type desk struct {
	home state.Dir
	id   string // names the status file

	mu       sync.Mutex
	journals []*Journal
	opened   int
	timer    *time.Timer // nil while nothing is pending
	due      time.Time

	writing sync.Mutex // guards the rest; taken before any other lock
	board   board
	tidied  time.Time
}

var desks struct {
	sync.Mutex
	byHome map[state.Dir]*desk
}

// join seats j at the desk for h.
func join(h state.Dir, j *Journal) {
	desks.Lock()
	defer desks.Unlock()
	d := desks.byHome[h]
	if d == nil {
		d = &desk{home: h, id: fmt.Sprintf("%016x", rand.Uint64())}
		if desks.byHome == nil {
			desks.byHome = map[state.Dir]*desk{}
		}
		if h != "" { // without a folder there is nothing to share
			desks.byHome[h] = d
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opened++
	j.desk, j.row.Session = d, fmt.Sprintf("%s-%d", d.id, d.opened)
	d.journals = append(d.journals, j)
}

// leave writes the last of a closed journal. The desk goes with its last journal.
func (d *desk) leave(j *Journal) {
	d.flush()
	desks.Lock()
	defer desks.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.journals = slices.DeleteFunc(d.journals, func(other *Journal) bool { return other == j }); len(d.journals) == 0 {
		delete(desks.byHome, d.home)
		d.cancel()
	}
}

// schedule makes sure of a flush within delay.
func (d *desk) schedule(delay time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if due := time.Now().Add(delay); len(d.journals) > 0 && (d.timer == nil || due.Before(d.due)) {
		d.cancel()
		d.timer, d.due = time.AfterFunc(delay, d.flush), due
	}
}

func (d *desk) cancel() {
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
}

func (d *desk) flush() {
	d.writing.Lock()
	defer d.writing.Unlock()
	d.mu.Lock()
	d.cancel()
	journals := slices.Clone(d.journals)
	d.mu.Unlock()
	if len(journals) == 0 {
		return
	}

	var rows []Row
	for _, j := range journals {
		if row, ok := j.currentRow(); ok {
			rows = append(rows, row)
		}
		j.write()
	}
	journals[0].warnOf(d.board.post(d.home, d.id, rows))
	if time.Since(d.tidied) > tidyEvery {
		d.tidied = time.Now()
		tidy(d.home)
	}
}
