// Package watch tells when files change, so that a server can be restarted while someone writes it.
//
// Start with [Run]. The system's notifications only say when to look: a change is reported if the
// sizes and times of the files then differ, so a build's temporary files cause none.
package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settle is how long the files must be left alone before a change is reported, since a build writes many.
	settle = 200 * time.Millisecond
	// maxFiles bounds the cost of a look, and on macOS the descriptors, of which each file takes one.
	maxFiles = 10_000
)

// A Change is one burst of changes.
type Change struct {
	Path string    // of one file that was changed, added or removed
	Time time.Time // when the last of them was noticed
}

// Run calls changed after each change of the files and folders at paths, which are absolute and need
// not exist yet. It returns when ctx ends, or with the reason why it cannot watch them.
func Run(ctx context.Context, paths []string, changed func(Change)) error {
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer notifier.Close()
	w := watcher{notifier: notifier, paths: paths}
	before, err := w.look()
	if err != nil {
		return err
	}
	var settled <-chan time.Time // nil while nothing has happened
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-notifier.Events:
			if w.concerns(event.Name) {
				settled = time.After(settle)
			}
		case <-notifier.Errors: //nolint:errcheck // it means that events were lost, and a look makes up for them
			settled = time.After(settle)
		case now := <-settled:
			after, err := w.look()
			if err != nil {
				return err
			}
			path := after.differenceFrom(before)
			before = after
			if path != "" {
				changed(Change{path, now.Add(-settle)})
			}
		}
	}
}

type watcher struct {
	notifier *fsnotify.Watcher
	paths    []string
	roots    []string // the paths and what they link to, as of the last look
}

// A snapshot has the size and time of each file, by its path.
type snapshot map[string]stamp

type stamp struct{ size, modified int64 }

// differenceFrom returns the path of a file in which two snapshots differ, or "".
func (s snapshot) differenceFrom(before snapshot) string {
	for path, now := range s {
		if before[path] != now {
			return path
		}
	}
	for path := range before {
		_, exists := s[path]
		if !exists {
			return path
		}
	}
	return ""
}

// look takes a snapshot, and asks to be notified about every folder that it comes by.
func (w *watcher) look() (snapshot, error) {
	w.roots = slices.Clone(w.paths)
	for _, path := range w.paths {
		target, err := filepath.EvalSymlinks(path)
		if err == nil && target != path {
			w.roots = append(w.roots, target)
		}
	}
	files := snapshot{}
	for _, root := range w.roots {
		// Editors replace a file and builds replace a folder, which only the folder above gets to see.
		err := w.add(existingParent(root))
		if err != nil {
			return nil, err
		}
		err = w.walk(root, files)
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (w *watcher) walk(root string, files snapshot) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // what is gone or unreadable has no files
		}
		ignored := path != root && isIgnored(entry.Name())
		switch {
		case ignored && entry.IsDir():
			return filepath.SkipDir
		case ignored:
			return nil
		case entry.IsDir():
			return w.add(path)
		case len(files) == maxFiles:
			return fmt.Errorf("there are more than %d files in %s; name a smaller folder", maxFiles, root)
		}
		info, err := entry.Info()
		if err == nil {
			files[path] = stamp{info.Size(), info.ModTime().UnixNano()}
		}
		return nil
	})
}

func (w *watcher) add(folder string) error {
	err := w.notifier.Add(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s: %w", folder, err)
	}
	return nil
}

// concerns reports whether an event is about a watched file, or about a folder on the way to one.
func (w *watcher) concerns(path string) bool {
	return slices.ContainsFunc(w.roots, func(root string) bool {
		return isWithin(root, path) || isWithin(path, root) && !isIgnored(filepath.Base(path))
	})
}

func isWithin(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func existingParent(path string) string {
	for {
		parent := filepath.Dir(path)
		_, err := os.Stat(parent)
		if err == nil || parent == path {
			return parent
		}
		path = parent
	}
}

// isIgnored reports whether a name in a watched folder is one that editors, package managers or the
// running server write to. Watching the server's own files would restart it without end.
func isIgnored(name string) bool {
	switch filepath.Ext(name) {
	case ".log", ".pid", ".pyc", ".swp", ".tmp", ".db", ".db-journal", ".db-shm", ".db-wal", ".sqlite", ".sqlite-journal", ".sqlite-shm", ".sqlite-wal":
		return true
	}
	isHidden := strings.HasPrefix(name, ".") && name != ".env"
	return isHidden || strings.HasSuffix(name, "~") || name == "node_modules" || name == "__pycache__" || name == "venv"
}
