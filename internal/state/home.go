// Package state finds preheat's private state folder and writes files in it safely.
package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
