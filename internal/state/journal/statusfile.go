package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Each running process has files in the status folder that are named by its id and these suffixes.
const (
	statusFolder = "status"
	rowsSuffix   = ".json"
	lockSuffix   = ".lock"
	socketSuffix = ".sock"
)

type storedRows struct {
	Version int   `json:"version"`
	Rows    []Row `json:"rows"`
}

// A statusFile holds one process's rows. The file counts only while the lock beside it is held,
// and the system releases that however the process ends. So a process that was killed shows no
// rows, even if its process id is used again.
type statusFile struct {
	home     state.Dir
	id       string
	unlock   func()       // nil while there is no file
	listener net.Listener // takes requests for restarts; may be nil
	written  []byte
}

func (s *statusFile) path(suffix string) string { return s.home.Path(statusFolder, s.id+suffix) }

// write replaces the rows. The caller has taken the lock.
func (s *statusFile) write(rows []Row) error {
	data, err := json.Marshal(storedRows{formatVersion, rows})
	if err != nil || bytes.Equal(data, s.written) {
		return err
	}
	err = s.home.Write(statusFolder, s.id+rowsSuffix, data)
	if err != nil {
		return err
	}
	s.written = data
	return nil
}

// wasDeleted reports whether the lock that this process holds has gone, as it does with the state folder.
func (s *statusFile) wasDeleted() bool {
	if s.unlock == nil {
		return false
	}
	_, err := os.Stat(s.path(lockSuffix))
	return err != nil
}

func (s *statusFile) lock() error {
	if s.unlock != nil {
		return nil
	}
	_, err := s.home.Make(statusFolder)
	if err != nil {
		return err
	}
	s.unlock, err = state.TryLock(s.path(lockSuffix))
	return err
}

// listen opens the process's socket if it has none, and has serve answer it.
func (s *statusFile) listen(serve func(net.Listener)) error {
	if s.listener != nil {
		return nil
	}
	listener, err := state.ListenSocket(s.path(socketSuffix))
	if err != nil {
		return err
	}
	s.listener = listener
	go serve(listener)
	return nil
}

func (s *statusFile) remove() {
	if s.unlock == nil {
		return
	}
	if s.listener != nil {
		_ = s.listener.Close()
		_ = os.Remove(s.path(socketSuffix))
		s.listener = nil
	}
	s.unlock()
	_ = os.Remove(s.path(rowsSuffix)) // what stays is removed as abandoned later
	_ = os.Remove(s.path(lockSuffix))
	s.unlock = nil
	s.written = nil
}

// processOf returns the id of the process in a session's id, or in the name of one of its files.
func processOf(name string) string { return name[:min(len(name), state.ShortDigest)] }

// isRunning reports whether the process is alive that a session's id, or the name of a file, belongs to.
func isRunning(home state.Dir, name string) bool {
	return state.IsLocked(home.Path(statusFolder, processOf(name)+lockSuffix))
}

func removeAbandonedStatusFiles(home state.Dir) {
	for _, file := range home.OwnFiles(statusFolder) {
		// A lock file that is new may be about to be locked.
		if time.Since(file.ModTime()) > time.Minute && !isRunning(home, file.Name()) {
			_ = os.Remove(home.Path(statusFolder, file.Name()))
		}
	}
}

// AwaitNewRows gives the sessions that have only just begun the time to show their rows.
func AwaitNewRows() { time.Sleep(5 * soon) }

// Rows returns the servers of every running preheat that uses a state folder, by name and then by age.
func Rows(home state.Dir) ([]Row, error) {
	files, err := os.ReadDir(home.Path(statusFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var rows []Row
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), rowsSuffix) || !isRunning(home, file.Name()) {
			continue
		}
		stored := state.ReadJSON[storedRows](home.Path(statusFolder, file.Name()))
		if stored.Version == formatVersion {
			rows = append(rows, stored.Rows...)
		}
	}
	for i, row := range rows {
		rows[i].InFlight = make([]InFlight, len(row.InFlight)) // an empty list in JSON, not null
		for k, call := range row.InFlight {
			call.ForMS = text.Millis(max(time.Since(call.Since), 0))
			rows[i].InFlight[k] = call
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), a.Started.Compare(b.Started))
	})
	return rows, nil
}
