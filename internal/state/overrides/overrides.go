// Package overrides keeps the flags that `preheat set` stores for servers, however they are covered.
package overrides

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// File is the file in the state folder that holds what `preheat set` has stored.
const File = "overrides.json"

const version = 1

// An Override is what `preheat set` has stored for the servers of one name.
type Override struct {
	Name    string   `json:"name"`
	Client  string   `json:"client,omitempty"`  // narrows it to one client
	Project string   `json:"project,omitempty"` // narrows it to one [Project]
	Off     *bool    `json:"off,omitempty"`     // nil if it says nothing about that
	Flags   []string `json:"flags,omitempty"`
}

// narrowness orders the overrides that apply to one server. A project counts for more than a client.
func (o Override) narrowness() int {
	var rank int
	if o.Project != "" {
		rank += 2
	}
	if o.Client != "" {
		rank++
	}
	return rank
}

// List are all that `preheat set` has stored in one state folder.
type List []Override

type storedFile struct {
	Version int  `json:"version"`
	Servers List `json:"servers"`
}

// Load reads the stored overrides. There are none if the file is absent.
func Load(home state.Dir) (List, error) {
	path := home.Path(File)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var file storedFile
	err = json.Unmarshal(content, &file)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; mend or delete it: %w", path, err)
	}
	if file.Version != version {
		return nil, fmt.Errorf("%s has version %d, which this preheat cannot read; upgrade preheat", path, file.Version)
	}
	return file.Servers, nil
}

// Save replaces the stored overrides.
func (o List) Save(home state.Dir) error {
	content, err := json.MarshalIndent(storedFile{Version: version, Servers: o}, "", "  ")
	if err != nil {
		return err
	}
	return home.Write("", File, append(content, '\n'))
}

// Stored is the sum of the overrides that apply to one server.
type Stored struct {
	Options server.Options
	Off     bool // preheat is to leave the server entirely alone
}

// For returns what is set for a server that a client starts in dir. A narrower override wins over a wider one.
func (o List) For(name, client, dir string) Stored {
	var applying List
	for _, override := range o {
		if override.Name != name || override.Client != "" && override.Client != client {
			continue
		}
		if override.Project == "" || covers(override.Project, dir) {
			applying = append(applying, override)
		}
	}
	slices.SortStableFunc(applying, func(a, b Override) int { return a.narrowness() - b.narrowness() })
	var stored Stored
	for _, override := range applying {
		options, _ := server.ParseOptions(override.Flags) // a flag of a newer preheat must not keep the server from starting
		stored.Options = options.Over(stored.Options)
		if override.Off != nil {
			stored.Off = *override.Off
		}
	}
	return stored
}

// covers reports whether dir belongs to a project, as a worktree or a subfolder does.
func covers(project, dir string) bool {
	separator := string(os.PathSeparator)
	return dir != "" && strings.HasPrefix(server.Project(dir)+separator, strings.TrimSuffix(project, separator)+separator)
}

// Apply returns an entry's options with the stored ones among them: under those that the user gave
// the entry, and over those that install chose.
func (s Stored) Apply(entry server.Options, w server.Wrapping) server.Options {
	return w.Given(entry).Over(s.Options).Over(entry)
}

// Apply returns a server with the flags that are stored for it, and whether it is to be left alone.
// usual is the state folder, unless the server's entry names another.
func Apply(s server.Spec, usual state.Dir) (_ server.Spec, off bool) {
	all, _ := Load(usual.For(s)) // `set` reports a damaged file, which must not stop a server
	if len(all) == 0 {
		s.Wrapping.Chosen = nil
		return s, false
	}
	stored := all.For(s.Name, s.Wrapping.Client, s.Dir)
	s.Options = stored.Apply(s.Options, s.Wrapping)
	s.Wrapping.Chosen = nil
	if stored.Off {
		// Where preheat cannot give way, as in a gateway, it starts the server as its client would.
		s.Start = server.Fresh
		s.Launcher = server.KeepLauncher
	}
	return s, stored.Off
}
