package launcher

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// keptCopies is how many versions of a package stay, besides those that sessions have.
	keptCopies = 2
	// unusedLife is how long all that is stored of a package outlasts its last use.
	unusedLife = 90 * 24 * time.Hour
	// compiledLife is how long compiled code is kept. Node never removes any, and writes anew what it needs.
	compiledLife = 30 * 24 * time.Hour
	// pruneDelay keeps pruning out of the way of a session's start.
	pruneDelay = 5 * time.Second
)

// pruneCopies removes the copies that are unfinished or old. The caller holds the update's lock.
func (v *invocation) pruneCopies() {
	var kept []string
	for _, found := range v.fetched() {
		if found.folder != "" && len(kept) < keptCopies {
			kept = append(kept, found.folder)
		}
	}
	for _, folder := range v.store.allFolders() {
		if !slices.Contains(kept, folder) {
			removeCopy(folder)
		}
	}
}

// removeCopy deletes a copy, unless a session has it, and reports whether it has gone.
func removeCopy(folder string) bool {
	whole := filepath.Join(folder, wholeFile)
	unlock, err := state.TryLock(whole)
	if err != nil {
		return false
	}
	_ = os.Remove(whole) // Windows refuses this while it is locked, and removes it with the rest
	unlock()
	err = os.RemoveAll(folder)
	return err == nil
}

// pruneUnused removes the packages that no session has run for long, and old compiled code.
// What cannot be removed is tried again the next time.
func pruneUnused(home state.Dir) {
	for _, s := range stores(home) {
		// Each use dates the folder anew, by replacing a file in it.
		if s.isOlder("", unusedLife) {
			inUse := slices.DeleteFunc(s.allFolders(), removeCopy)
			if len(inUse) == 0 {
				_ = os.RemoveAll(s.path(""))
			}
			continue
		}
		_ = filepath.WalkDir(s.path(compiledFolder), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && time.Since(modified(path)) > compiledLife {
				_ = os.Remove(path)
			}
			return nil
		})
	}
}
