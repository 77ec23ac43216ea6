package install

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/state/overrides"

	"github.com/preheat-mcp/preheat/internal/state"
)

// A storage is one place in the state folder where preheat keeps files. The folder may be one that the user
// keeps other things in, so a file is preheat's only if its name fits.
type storage struct {
	folder     string
	withDigest []string // patterns of the files that also have a digest in their name
	names      []string // patterns of those that have none
}

var storages = []storage{
	{"bin", nil, []string{"preheat.exe.old"}},
	{BackupFolder, []string{"*.[0-9]*" + backupSuffix + "*"}, nil},
	{recordFolder, []string{"*.json*"}, nil},
	{"catalog", []string{"*"}, nil},
	{"keeper", []string{"*"}, []string{"keeper.sock", "[0-9]*.sock", "keeper.lock", "start.lock", "silent"}},
	{"http", nil, []string{"token.json", "token.json.lock"}},
	{"logins", []string{"*"}, nil},
	{"history", []string{"*"}, nil},
	{"usage", []string{"*"}, nil},
	{"prompts", []string{"*.json*"}, nil},
	{"status", []string{"*"}, []string{".tidied"}},
	{"logs", []string{"*-" + strings.Repeat("[0-9a-f]", state.ShortDigest) + ".log*"}, []string{"failures.jsonl", "failures.jsonl.1", "changes.jsonl", "changes.jsonl.1"}},
}

func (s storage) holds(name string) bool {
	matches := func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name) // the patterns are sound
		return matched
	}
	return name == ".lock" || slices.ContainsFunc(s.names, matches) || state.HasDigest(name) && slices.ContainsFunc(s.withDigest, matches)
}

// Files at the top of the state folder, and trees that are preheat's as a whole.
var (
	topFiles   = []string{overrides.File, overrides.File + ".lock", "catalog.lock", "boot.lock"}
	wholeTrees = []string{"npx/1"}
)

// Purge follows an uninstall. It removes what preheat stored in the state folder and in the [Folder], and nothing else.
// It keeps the backups of each file that the plan could not restore, and returns those.
// If there is a shell prefix the scripts stay too, since terminals that are open go on naming them.
func (s Setup) Purge(plan Plan) (keptBackups []string, err error) {
	for _, r := range plan.Rewrites {
		if r.Err != nil || r.Unfinished {
			keptBackups = append(keptBackups, backupsOf(s.Home, r.Path)...)
		}
	}
	var problems []error
	for _, path := range ownFiles(s.Home) {
		if !slices.Contains(keptBackups, path) {
			problems = append(problems, removeIfThere(path))
		}
	}
	for _, tree := range wholeTrees {
		problems = append(problems, os.RemoveAll(s.Home.Path(tree)))
		removeIfEmpty(filepath.Dir(s.Home.Path(tree)))
	}
	for _, place := range storages {
		removeIfEmpty(s.Home.Path(place.folder))
	}
	removeIfEmpty(s.Home.Path())

	if !plan.Unrestored() { // otherwise some entry may still name a script
		problems = append(problems, FindFolder().purge())
	}
	return keptBackups, errors.Join(problems...)
}

func ownFiles(home state.Dir) []string {
	paths := []string{earlierCopy(home)}
	for _, name := range topFiles {
		paths = append(paths, home.Path(name))
	}
	for _, place := range storages {
		files, _ := os.ReadDir(home.Path(place.folder)) // most are made only when they are needed
		for _, file := range files {
			if place.holds(file.Name()) && !file.IsDir() {
				paths = append(paths, home.Path(place.folder, file.Name()))
			}
		}
	}
	return paths
}

func (f Folder) purge() error {
	err := os.RemoveAll(f.dir().Path(recordFolder))
	if f.Leftover() != "" {
		return err
	}
	err = errors.Join(err, os.RemoveAll(f.launchers()), removeIfThere(f.dir().Path("preheat")))
	removeIfEmpty(string(f))
	return err
}

// removeIfEmpty removes a folder that holds nothing, but never a file or a link.
func removeIfEmpty(dir string) {
	info, err := os.Lstat(dir)
	if err == nil && info.IsDir() {
		_ = os.Remove(dir) // fails, as it should, if anything is left in it
	}
}

// Leftover returns the folder if the shell prefix is still in it, and otherwise "".
func (f Folder) Leftover() string {
	if !exists(f.prefix()) {
		return ""
	}
	return string(f)
}
