//go:build unix

package state

import (
	"os"
	"path/filepath"
)

// maxSocketPath is what macOS allows, which is the least.
const maxSocketPath = 103

// shortPath returns a path to the same file that fits a socket's address. It is valid until release is called.
func shortPath(path string) (short string, release func(), err error) {
	if len(path) <= maxSocketPath {
		return path, func() {}, nil
	}
	private, err := os.MkdirTemp("/tmp", "preheat") // TMPDIR may be just as long
	if err != nil {
		return "", nil, err
	}
	release = func() { _ = os.RemoveAll(private) }
	link := filepath.Join(private, "k")
	err = os.Symlink(filepath.Dir(path), link)
	if err != nil {
		release()
		return "", nil, err
	}
	return filepath.Join(link, filepath.Base(path)), release, nil
}
