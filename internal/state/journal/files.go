package journal

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/preheat-mcp/preheat/internal/state"
)

// olderSuffix marks the older of a rotating pair of files.
const olderSuffix = ".1"

// locked makes a folder of h, and runs change while no other preheat changes that folder.
// If the lock cannot be had in time, as when its holder is suspended, the change goes ahead:
// at worst a file then runs a little over its limit, or a start time is lost.
func locked(h state.Dir, folder string, change func(dir string) error) error {
	dir, err := h.Make(folder)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	lock := flock.New(filepath.Join(dir, ".lock"))
	defer lock.Close()
	_, _ = lock.TryLockContext(ctx, 2*time.Millisecond)
	return change(dir)
}

// appendBounded adds lines to a file that many processes share. A file that would pass limit
// becomes the older of the pair, and a new one begins with header.
func appendBounded(h state.Dir, folder, name string, limit int64, header func() string, lines []byte) error {
	return locked(h, folder, func(dir string) error {
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		if err == nil && info.Size()+int64(len(lines)) > limit {
			if err := retry(func() error { return os.Rename(path, path+olderSuffix) }); err != nil {
				return err
			}
			info = nil
		}
		if header != nil && (info == nil || info.Size() == 0) {
			lines = append([]byte(header()), lines...)
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(lines)
		return errors.Join(err, file.Close())
	})
}

// retry outlasts a reader on Windows, where an open file cannot be renamed or replaced.
func retry(rename func() error) error {
	err := rename()
	for try := 0; err != nil && runtime.GOOS == "windows" && try < 10; try++ {
		time.Sleep(5 * time.Millisecond)
		err = rename()
	}
	return err
}

// readJSON reads a file that may be absent or damaged.
func readJSON[T any](path string) (stored T, ok bool) {
	data, err := os.ReadFile(path)
	ok = err == nil && json.Unmarshal(data, &stored) == nil
	return stored, ok
}
