package launcher

import (
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A picker takes one of the copies that were fetched, of which there is at least one. The newest comes first.
type picker func(fetched []installation) installation

func newest(fetched []installation) installation { return fetched[0] }

// serving picks the copy for this entry's new sessions. An entry stays with its version until an update
// has learned the next one's catalogue, or until npx itself replaces the copy in its cache.
// An entry that is new has no catalogue to keep, and takes the newest that another entry has taken.
func (v *invocation) serving(fetched []installation) installation {
	own, hasOwn := v.ownVersion(fetched)
	for _, found := range fetched {
		switch {
		case found.folder == "":
			return found
		case hasOwn && found.manifest.version() == own:
			return found
		case !hasOwn && exists(filepath.Join(found.folder, provenFile)):
			return found
		}
	}
	return newest(fetched)
}

// ownVersion returns the version that this entry runs, and whether that is still on disk.
func (v *invocation) ownVersion(fetched []installation) (version string, onDisk bool) {
	recorded, _ := os.ReadFile(v.store.path(versionPrefix + v.server.ID())) // a new entry has none
	version = string(recorded)
	return version, slices.ContainsFunc(fetched, func(found installation) bool { return found.manifest.version() == version })
}

// hasNewer reports whether a version is installed that this entry has yet to take.
func (v *invocation) hasNewer() bool {
	latest, errLatest := v.locate(newest)
	inUse, errInUse := v.locate(v.serving)
	return errLatest == nil && errInUse == nil && latest.folder != inUse.folder
}

// serve makes a fetched copy the one that this entry's new sessions run.
func (v *invocation) serve(found installation) error {
	if found.folder != "" {
		err := os.WriteFile(filepath.Join(found.folder, provenFile), nil, 0o600)
		if err != nil {
			return err
		}
	}
	return v.store.home.Write(v.store.folder(), versionPrefix+v.server.ID(), []byte(found.manifest.version()))
}

// recordUse notes that a session starts a copy. Sessions run without these notes, so a failure is not reported.
func (v *invocation) recordUse(found installation) {
	isFetched := !found.since.IsZero()
	if _, isOwn := v.ownVersion([]installation{found}); isFetched && !isOwn {
		// A session that began before an update must not undo it.
		if _, hasOwn := v.ownVersion(v.fetched()); !hasOwn {
			_ = v.serve(found)
		}
	}
	if v.store.isOlder(usedFile, 24*time.Hour) {
		err := v.store.touch(usedFile)
		if err == nil {
			time.AfterFunc(pruneDelay, func() { pruneUnused(v.store.home) })
		}
	}
}
