package install

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	recordFolder  = "installs"
	recordVersion = 2
)

// A fileKind says which part of uninstall restores a file.
type fileKind string

const (
	configFile   fileKind = "config"
	settingsFile fileKind = "settings"
	shellFile    fileKind = "shell"
)

// A record says that install changed a file, and holds the little about its original that the file no longer shows.
// Without it uninstall still restores every server's meaning, but may leave an empty list where there was none.
//
// Records lie in the [Folder], so that they outlast the state folder. Those of version 1 lie in the state folder.
type record struct {
	Version int      `json:"version"`
	Path    string   `json:"path,omitempty"`
	Kind    fileKind `json:"kind,omitempty"`
	Client  string   `json:"client,omitempty"`

	Entries  map[string]original `json:"entries,omitempty"`
	TurnWait string              `json:"turn_wait,omitempty"` // the value that install gave the client's key

	Made        []string `json:"made,omitempty"`         // what was not there before: see madeFile and its like
	Variables   []string `json:"variables,omitempty"`    // those that install set in the settings
	PrefixFlags []string `json:"prefix_flags,omitempty"` // what the user gave install, for the servers behind the prefix

	Hook int `json:"hook,omitempty"` // version 1's form of Made
}

// What install may make besides the containers in a JSON file, which go by their paths, such as /hooks.
const (
	madeRoot     = "/"
	madeFile     = "file"
	madeFolder   = "folder"
	madeLineFeed = "line feed" // at the end of a last line that had none
)

// An original is how an entry was written before it was wrapped.
type original struct {
	Command string  `json:"command,omitempty"` // set if the file no longer shows how the command was spelled
	Source  string  `json:"source,omitempty"`  // that spelling
	NoArgs  bool    `json:"no_args,omitempty"`
	Null    *string `json:"null,omitempty"` // how a null in the place of the arguments was spelled
}

func newRecord() record {
	return record{Version: recordVersion, Entries: map[string]original{}}
}

// remember makes the record one that uninstall finds by itself.
func (r *record) remember(path string, kind fileKind) {
	r.Path = path
	r.Kind = kind
}

func entryKey(e config.Entry) string {
	if e.Scope == config.Local {
		return e.Project + "\n" + e.Name
	}
	return e.Name
}

func (r *record) keep(e config.Entry, was original) {
	delete(r.Entries, entryKey(e))
	if was != (original{}) {
		r.Entries[entryKey(e)] = was
	}
}

func (r *record) take(e config.Entry) original {
	was := r.Entries[entryKey(e)]
	delete(r.Entries, entryKey(e))
	return was
}

func (r record) isEmpty() bool { return r.Path == "" && len(r.Entries)+len(r.Made) == 0 }

func (r record) made(what string) bool { return slices.Contains(r.Made, what) }

// noteNewFile notes what has to be made for a file that does not exist.
func (r *record) noteNewFile(path string) {
	r.Made = append(r.Made, madeFile)
	if !exists(filepath.Dir(path)) {
		r.Made = append(r.Made, madeFolder)
	}
}

// fileID names a file among the records and backups. It is the same through any symbolic link, and before the file is made.
func fileID(path string) string { return server.Digest(resolved(path))[:16] }

func resolved(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		return target
	}
	dir := filepath.Dir(path)
	if dir == path {
		return path
	}
	return filepath.Join(resolved(dir), filepath.Base(path))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// recordPaths returns where a file's record lies, and where one of version 1 would.
func recordPaths(home state.Dir, path string) (current, old string) {
	name := fileID(path) + ".json"
	return FindFolder().dir().Path(recordFolder, name), home.Path(recordFolder, name)
}

// loadRecord returns a file's record, or an empty one if that is absent, damaged or of an unknown version.
func loadRecord(home state.Dir, path string) record {
	current, old := recordPaths(home, path)
	if exists(current) {
		return readRecord(current)
	}
	return readRecord(old)
}

func readRecord(path string) record {
	content, _ := os.ReadFile(path) // nothing does not parse
	r := record{Entries: map[string]original{}}
	err := json.Unmarshal(content, &r)
	if err != nil || r.Entries == nil || r.Version != 1 && r.Version != recordVersion {
		return newRecord()
	}
	// Version 1 counted outwards from the hook's group, up to the last thing that was made for it.
	outwards := []string{"/hooks/SessionStart/group", "/hooks/SessionStart", "/hooks", madeRoot, madeFile, madeFolder}
	r.Made = append(r.Made, outwards[:min(max(r.Hook, 0), len(outwards))]...)
	r.Hook = 0
	r.Version = recordVersion
	return r
}

// allRecords returns the records of some kinds that know their file's path.
func allRecords(kinds ...fileKind) []record {
	dir := FindFolder().dir().Path(recordFolder)
	files, _ := os.ReadDir(dir) // there is none before the first install
	var records []record
	for _, file := range files {
		r := readRecord(filepath.Join(dir, file.Name()))
		if slices.Contains(kinds, r.Kind) {
			records = append(records, r)
		}
	}
	return records
}

// with returns a record that is good for the file both before and after a change that leads to later.
func (r record) with(later record) record {
	maps.Copy(r.Entries, later.Entries)
	r.remember(cmp.Or(later.Path, r.Path), cmp.Or(later.Kind, r.Kind))
	r.Client = cmp.Or(later.Client, r.Client)
	r.TurnWait = cmp.Or(later.TurnWait, r.TurnWait)
	r.Made = slices.Concat(r.Made, later.Made)
	r.Variables = slices.Concat(r.Variables, later.Variables)
	return r
}

// save stores the record of the file at path, or removes it if it holds nothing.
func (r record) save(home state.Dir, path string) error {
	current, old := recordPaths(home, path)
	if r.isEmpty() {
		return errors.Join(removeIfThere(current), removeIfThere(old))
	}
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	err = FindFolder().dir().Write(recordFolder, filepath.Base(current), content)
	if err != nil {
		return err
	}
	return removeIfThere(old)
}

func removeIfThere(path string) error {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
