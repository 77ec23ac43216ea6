package journal

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	logsFolder = "logs"
	// olderSuffix marks the older of a rotating pair of files.
	olderSuffix = ".1"
	// coarsestClock is how far a file's modification time may lag behind the clock.
	coarsestClock = 2 * time.Second
)

// A rotatingFile is a pair of files in the logs folder, to which many processes append.
// When the current one would pass its limit, it takes the place of the older.
type rotatingFile struct {
	name   string
	limit  int64
	header func() string // returns the first line of a new file; may be nil
}

func (r rotatingFile) append(home state.Dir, lines []byte) error {
	if len(lines) == 0 {
		return nil
	}
	return home.Change(logsFolder, func(dir string) error {
		path := filepath.Join(dir, r.name)
		size := state.Size(path)
		if size > 0 && size+int64(len(lines)) > r.limit {
			err := state.Rename(path, path+olderSuffix)
			if err != nil {
				return err
			}
			size = 0
		}
		if size == 0 && r.header != nil {
			lines = append([]byte(r.header()), lines...)
		}
		return state.Append(path, lines)
	})
}

// appendValues adds a line of JSON for each value.
func appendValues[T any](home state.Dir, r rotatingFile, values []T) error {
	for _, value := range values {
		err := r.append(home, jsonLine(value))
		if err != nil {
			return err
		}
	}
	return nil
}

// readValues returns the values in both files, oldest first. It skips a file that was last written before since.
func readValues[T any](home state.Dir, r rotatingFile, since time.Time) ([]T, error) {
	var values []T
	for _, suffix := range []string{olderSuffix, ""} {
		path := home.Path(logsFolder, r.name+suffix)
		info, err := os.Stat(path)
		if err == nil && info.ModTime().Add(coarsestClock).Before(since) {
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		values = append(values, state.DecodeLines[T](data)...)
	}
	return values, nil
}

func jsonLine[T any](value T) []byte {
	data, _ := json.Marshal(value) // strings, numbers and the present time always encode
	return append(data, '\n')
}
