package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/preheat-mcp/preheat/internal/state"
)

// OverridesFile is the file in the state folder that holds what `preheat set` has stored.
const OverridesFile = "overrides.json"

const overridesVersion = 1

// A Wrapping is what `preheat install` notes in an entry, so that `preheat set` can tell what applies to it.
type Wrapping struct {
	Client string   // the ID of the client whose config holds the entry, if that is known
	Chosen []string // the flags that install chose by itself, as opposed to those that the user gave
}

// Bind adds the flags that carry a wrapping.
func (w *Wrapping) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&w.Client, "client", "", "the `name` of the client that this entry is for, as preheat set --client takes it")
	flags.StringSliceVar(&w.Chosen, "chosen", nil, "the `flags` of this entry that install chose by itself, which preheat set overrides")
}

// Args returns the flags that set this wrapping.
func (w Wrapping) Args() []string {
	var args []string
	if w.Client != "" {
		args = append(args, "--client", w.Client)
	}
	if len(w.Chosen) > 0 {
		args = append(args, "--chosen", strings.Join(w.Chosen, ","))
	}
	return args
}

// Given returns an entry's options without those that install chose.
func (w Wrapping) Given(o Options) Options {
	for _, f := range o.flags() {
		// Install chooses no other mode, so any other has been edited in since.
		edited := f.name == "start" && o.Start != Auto
		if slices.Contains(w.Chosen, f.name) && !edited {
			f.field().SetZero()
		}
	}
	return o
}

// Choose fills the options that the user did not give from chosen, and notes which ones those are.
func (w *Wrapping) Choose(given, chosen Options) Options {
	merged := given.Over(chosen)
	givenFlags := given.flags()
	w.Chosen = nil
	for i, f := range merged.flags() {
		if givenFlags[i].field().IsZero() && !f.field().IsZero() {
			w.Chosen = append(w.Chosen, f.name)
		}
	}
	return merged
}

// ParseOptions reads per-server flags, as [Options.GivenArgs] writes them.
func ParseOptions(args []string) (Options, error) {
	var o Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.Bind(flags)
	err := flags.Parse(args)
	return o, err
}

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

// Overrides are all that `preheat set` has stored in one state folder.
type Overrides []Override

type overridesFile struct {
	Version int       `json:"version"`
	Servers Overrides `json:"servers"`
}

// LoadOverrides reads the stored overrides. There are none if the file is absent.
func LoadOverrides(home state.Dir) (Overrides, error) {
	path := home.Path(OverridesFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var file overridesFile
	err = json.Unmarshal(content, &file)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; mend or delete it: %w", path, err)
	}
	if file.Version != overridesVersion {
		return nil, fmt.Errorf("%s has version %d, which this preheat cannot read; upgrade preheat", path, file.Version)
	}
	return file.Servers, nil
}

// Save replaces the stored overrides.
func (o Overrides) Save(home state.Dir) error {
	content, err := json.MarshalIndent(overridesFile{Version: overridesVersion, Servers: o}, "", "  ")
	if err != nil {
		return err
	}
	return home.Write("", OverridesFile, append(content, '\n'))
}

// Stored is the sum of the overrides that apply to one server.
type Stored struct {
	Options Options
	Off     bool // preheat is to leave the server entirely alone
}

// For returns what is set for a server that a client starts in dir. A narrower override wins over a wider one.
func (o Overrides) For(name, client, dir string) Stored {
	var applying Overrides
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
		options, _ := ParseOptions(override.Flags) // a flag of a newer preheat must not keep the server from starting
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
	return dir != "" && strings.HasPrefix(Project(dir)+separator, strings.TrimSuffix(project, separator)+separator)
}

// Apply returns an entry's options with the stored ones among them: under those that the user gave
// the entry, and over those that install chose.
func (s Stored) Apply(entry Options, w Wrapping) Options {
	return w.Given(entry).Over(s.Options).Over(entry)
}
