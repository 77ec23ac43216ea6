package launcher

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// storeFolder is this package's part of the state folder, in its first layout. All of it can be fetched again.
//
//	node-DIGEST         the version of one Node
//	flush-DIGEST.cjs    see flushScript
//	KEY/                one package, as it is written, from one registry, under one set of rules for versions
//	  answer.json       what the registry last said
//	  asked             dated to the last time that it was asked
//	  used              dated to the last day on which a session ran the package
//	  version-ENTRY     the version that an entry's new sessions run
//	  tried-ENTRY       dated to an entry's last try of a new version
//	  update.lock       held during an update
//	  running           removed to end that update
//	  compiled/         Node's compile cache
//	  copy-RANDOM/      one version, laid out as npm's cache
//	    whole           npm has finished; those who run the copy share a lock on this file
//	    proven          some entry has taken this version
const storeFolder = "npx/1"

const (
	answerFile     = "answer.json"
	askedFile      = "asked"
	usedFile       = "used"
	versionPrefix  = "version-"
	triedPrefix    = "tried-"
	updateLock     = "update.lock"
	runningFile    = "running"
	compiledFolder = "compiled"
	copyPrefix     = "copy-"
	wholeFile      = "whole"
	provenFile     = "proven"
)

// A store holds the versions of one package that were installed beside the one in npx's cache.
type store struct {
	home state.Dir
	key  string
}

// stores returns the store of each package.
func stores(home state.Dir) (all []store) {
	entries, _ := os.ReadDir(home.Path(storeFolder)) // a folder that does not exist is empty
	for _, entry := range entries {
		if entry.IsDir() {
			all = append(all, store{home: home, key: entry.Name()})
		}
	}
	return all
}

func (s store) folder() string          { return filepath.Join(storeFolder, s.key) }
func (s store) path(name string) string { return s.home.Path(s.folder(), name) }

// touch makes an empty file, or dates it anew.
func (s store) touch(name string) error { return s.home.Write(s.folder(), name, nil) }

// allFolders returns the folders of copies, whole or not.
func (s store) allFolders() []string {
	entries, _ := os.ReadDir(s.path("")) // a store that does not exist is empty
	var folders []string
	for _, entry := range entries {
		if isCopy, _ := filepath.Match(copyPrefix+"*", entry.Name()); isCopy {
			folders = append(folders, s.path(entry.Name()))
		}
	}
	return folders
}

// folders returns the folders of the copies that are whole.
func (s store) folders() []string {
	var whole []string
	for _, folder := range s.allFolders() {
		if exists(filepath.Join(folder, wholeFile)) {
			whole = append(whole, folder)
		}
	}
	return whole
}

// An answer is what a registry said of a package.
type answer struct {
	Time        time.Time `json:"time"`
	Version     string    `json:"version"`
	Picked      string    `json:"picked"`       // the version that npm then installs
	ArchiveHost string    `json:"archive_host"` // a mirror may name another host than its own
}

// lastAnswer returns the zero answer if there is none.
func (s store) lastAnswer() answer {
	var last answer
	data, _ := os.ReadFile(s.path(answerFile))
	if json.Unmarshal(data, &last) != nil {
		return answer{}
	}
	return last
}

func (s store) saveAnswer(a answer) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return s.home.Write(s.folder(), answerFile, data)
}

// isOlder reports whether a file is missing, or was dated longer ago than age. So is one from the future.
func (s store) isOlder(name string, age time.Duration) bool {
	return time.Since(modified(s.path(name))).Abs() >= age
}

func (s store) compileCache() (string, error) { return s.home.Make(s.folder(), compiledFolder) }

// script returns a file with this content.
func (s store) script(content string) (string, error) {
	name := "flush-" + server.Digest(content)[:8] + ".cjs"
	path := s.home.Path(storeFolder, name)
	if isFile(path) {
		return path, nil
	}
	return path, s.home.Write(storeFolder, name, []byte(content))
}
