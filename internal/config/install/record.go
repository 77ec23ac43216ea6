package install

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	recordFolder  = "installs"
	recordVersion = 1
)

// A record holds the little about a file's original that the changed file no longer shows.
// Without it uninstall still restores every meaning, but may leave an empty list where there was none.
type record struct {
	Version int                 `json:"version"`
	Entries map[string]original `json:"entries,omitempty"`
	Hook    level               `json:"hook,omitempty"` // the outermost thing that was made for the hook
}

// An original is how an entry was written before it was wrapped.
type original struct {
	Command string  `json:"command,omitempty"` // set if the command had to be spelled anew
	Source  string  `json:"source,omitempty"`  // and how it was spelled
	NoArgs  bool    `json:"no_args,omitempty"`
	Null    *string `json:"null,omitempty"` // how a null in the place of the arguments was spelled
}

func entryKey(e config.Entry) string {
	if e.Scope == config.Local {
		return e.Project + "\n" + e.Name
	}
	return e.Name
}

func (r *record) keep(e config.Entry, was original) {
	if r.take(e); was != (original{}) {
		r.Entries[entryKey(e)] = was
	}
}

func (r *record) take(e config.Entry) original {
	defer delete(r.Entries, entryKey(e))
	return r.Entries[entryKey(e)]
}

// fileID names a file in the state folder. It is the same through any symbolic link, and before the file is made.
func fileID(path string) string { return server.Digest(resolved(path))[:16] }

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(resolved(dir), filepath.Base(path))
	}
	return path
}

// loadRecord returns an empty record for one that is absent, damaged or of another version.
func loadRecord(h state.Dir, path string) record {
	r := record{Entries: map[string]original{}}
	raw, _ := os.ReadFile(h.Path(recordFolder, fileID(path)+".json"))
	if json.Unmarshal(raw, &r) != nil || r.Version != recordVersion || r.Entries == nil {
		return record{Version: recordVersion, Entries: map[string]original{}}
	}
	return r
}

// with adds what a later record holds.
func (r record) with(later record) record {
	maps.Copy(r.Entries, later.Entries)
	r.Hook = cmp.Or(later.Hook, r.Hook)
	return r
}

func (r record) save(h state.Dir, path string) error {
	name := fileID(path) + ".json"
	if len(r.Entries) == 0 && r.Hook == 0 {
		if err := os.Remove(h.Path(recordFolder, name)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	raw, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return h.Write(recordFolder, name, raw)
}
