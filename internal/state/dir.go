// Package state is preheat's private state folder: where it is, and how its files are written,
// locked and pruned. Many processes use the folder at once, and any of them may be killed at any time.
package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// Variable names the state folder in the environment.
const Variable = "PREHEAT_HOME"

// A Dir is the state folder. It need not exist: whoever writes first makes it.
// The zero Dir is no folder, where every read misses and every write fails.
type Dir string

// ErrNone is why a write to the zero [Dir] fails.
var ErrNone = errors.New("no home folder is known; set " + Variable)

// Find returns the folder given by flag, else by [Variable], else ~/.preheat.
// It ignores the XDG variables, which some clients drop before they start a server.
func Find(flag string) Dir {
	path := cmp.Or(flag, os.Getenv(Variable))
	if path == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		path = filepath.Join(user, ".preheat")
	}
	path, _ = filepath.Abs(path) // "" when the working folder is gone
	return Dir(path)
}

// For returns the state folder that a server's own shim would use: the one that its entry names,
// by --home or in its environment, or else d.
func (d Dir) For(s server.Spec) Dir {
	if s.Home == "" {
		return d
	}
	return Find(s.Home)
}

// Path returns a path inside the folder, or "" in the zero Dir.
func (d Dir) Path(parts ...string) string {
	if d == "" {
		return ""
	}
	return filepath.Join(string(d), filepath.Join(parts...))
}

// Make returns a private folder inside d, making it if need be.
func (d Dir) Make(parts ...string) (string, error) {
	if d == "" {
		return "", ErrNone
	}
	path := d.Path(parts...)
	return path, os.MkdirAll(path, 0o700)
}

// Write replaces a private file in a folder of d. Readers see the old content or the new.
func (d Dir) Write(folder, name string, data []byte) error {
	dir, err := d.Make(folder)
	if err != nil {
		return err
	}
	return Replace(filepath.Join(dir, name), data, 0o600, nil)
}

// Replace writes data beside path and renames it into place. If prepare is not nil, it gets the
// written file just before the rename, to sync it or to call the change off.
func Replace(path string, data []byte, mode fs.FileMode, prepare func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && mode != 0o600 {
		err = file.Chmod(mode)
	}
	if err == nil && prepare != nil {
		err = prepare(file)
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Rename is [os.Rename], but it outlasts a reader on Windows, where an open file cannot be renamed or replaced.
func Rename(from, to string) error {
	err := os.Rename(from, to)
	for try := 0; err != nil && runtime.GOOS == "windows" && try < 10; try++ {
		time.Sleep(5 * time.Millisecond)
		err = os.Rename(from, to)
	}
	return err
}
