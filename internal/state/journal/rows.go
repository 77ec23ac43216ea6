package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

const rowsFolder = "status"

// A Row is one running server.
type Row struct {
	Server   string           `json:"server"`
	State    server.State     `json:"state"`
	Cause    string           `json:"cause"` // of the last failure; it stays after a recovery
	Client   string           `json:"client"`
	Folder   string           `json:"folder"`
	Start    server.StartMode `json:"start"`
	ReadyMS  float64          `json:"ready_ms"`
	Restarts int              `json:"restarts"`
	Calls    int64            `json:"calls"`
	Tools    int              `json:"tools"`
	Listed   bool             `json:"listed"` // the client has its tool list
	ListedAt time.Time        `json:"listed_at,omitzero"`
	StandIn  bool             `json:"stand_in"` // that list is only preheat_status
	Kept     bool             `json:"kept"`     // the row is the keeper's, not a session's
	Sessions int              `json:"sessions,omitempty"`
	Started  time.Time        `json:"started"`
	PID      int              `json:"pid"`     // the server's, if it has a process
	Entry    string           `json:"entry"`   // the server's ID, for [Starts]
	Session  string           `json:"session"` // ties the row to its failures
	Origin
}

// An Origin tells whose session a row or a failure belongs to.
type Origin struct {
	PreheatPID    int    `json:"preheat_pid"`
	ParentPID     int    `json:"parent_pid"`               // as a rule, the client
	ClientSession string `json:"client_session,omitempty"` // Claude Code's id for the conversation
}

// Taken once, since a process whose parent has gone is given another.
var origin = sync.OnceValue(func() Origin {
	return Origin{os.Getpid(), os.Getppid(), os.Getenv("CLAUDE_CODE_SESSION_ID")}
})

func (r *Row) set(s server.Status) {
	if s.Listed && (!r.Listed || r.StandIn != s.StandIn) {
		r.ListedAt = time.Now()
	}
	r.State, r.Cause, r.Client, r.PID = s.State, s.Cause, s.Client, s.PID
	r.ReadyMS, r.Restarts, r.Calls = text.Millis(s.ReadyIn), s.Restarts, s.Calls
	r.Tools, r.Listed, r.StandIn = s.Tools, s.Listed, s.StandIn
}

// currentRow returns the row to show, if there is one.
func (j *Journal) currentRow() (Row, bool) {
	j.counting.Store(false)
	j.mu.Lock()
	row, closed := j.row, j.closed
	j.mu.Unlock()
	row.Server, row.Folder, row.Start = j.server.Name, j.server.Dir, cmp.Or(j.server.Start, server.Fresh)
	row.Cause, row.Client = j.field(row.Cause), j.field(row.Client)
	row.Calls = max(row.Calls, j.calls.Load())
	row.Entry, row.Origin = j.entry(), origin()
	return row, row.State != "" && !closed
}

type rowsFile struct {
	Version int   `json:"version"`
	Rows    []Row `json:"rows"`
}

// A board is one process's status file. The file counts only while the lock beside it is held,
// and the system lets go of that however the process ends. So a kill leaves no ghost, and a
// reused process id fools nobody.
type board struct {
	lock   *flock.Flock
	posted []byte
}

func (b *board) post(h state.Dir, id string, rows []Row) error {
	if len(rows) == 0 {
		b.withdraw()
		return nil
	}
	if b.lock != nil {
		if _, err := os.Stat(b.lock.Path()); err != nil { // the home was deleted under us
			b.withdraw()
		}
	}
	data, err := json.Marshal(rowsFile{formatVersion, rows})
	if err != nil || bytes.Equal(data, b.posted) {
		return err
	}
	if b.lock == nil {
		dir, err := h.Make(rowsFolder)
		if err != nil {
			return err
		}
		lock := flock.New(filepath.Join(dir, id+".lock"))
		if held, err := lock.TryLock(); !held {
			return err
		}
		b.lock = lock
	}
	if err = retry(func() error { return h.Write(rowsFolder, id+".json", data) }); err == nil {
		b.posted = data
	}
	return err
}

func (b *board) withdraw() {
	if b.lock != nil {
		_ = b.lock.Close()
		removeBoard(b.lock.Path())
		*b = board{}
	}
}

func removeBoard(lockPath string) {
	_ = os.Remove(strings.TrimSuffix(lockPath, ".lock") + ".json")
	_ = os.Remove(lockPath)
}

func isHeld(lockPath string) bool {
	lock := flock.New(lockPath, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && err == nil
}

// Rows returns the servers of every running preheat that uses h, by name and then by age.
func Rows(h state.Dir) ([]Row, error) {
	files, err := os.ReadDir(h.Path(rowsFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var rows []Row
	for _, file := range files {
		id, ok := strings.CutSuffix(file.Name(), ".json")
		if ok && isHeld(h.Path(rowsFolder, id+".lock")) {
			if stored, ok := readJSON[rowsFile](h.Path(rowsFolder, file.Name())); ok && stored.Version == formatVersion {
				rows = append(rows, stored.Rows...)
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), a.Started.Compare(b.Started))
	})
	return rows, nil
}
