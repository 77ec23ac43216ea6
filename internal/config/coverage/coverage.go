// Package coverage says which of the configured servers are there on a session's first turn, and why each other one is not.
//
// Start with [Summarize]. It goes by config files and by what install has set up, and starts nothing.
package coverage

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/preheat-mcp/preheat/internal/state/overrides"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A Way is how a server comes to be there on the first turn.
type Way string

// The ways.
const (
	NotCovered    Way = ""
	ByEntry       Way = "entry"        // its entry runs preheat
	ByPrefix      Way = "prefix"       // its client starts it through the shell prefix
	ByClientWait  Way = "client-wait"  // its client holds the first turn for it
	ByClientCache Way = "client-cache" // its client keeps its catalogue
)

// BinaryGone is the reason for an entry that is wrapped with a preheat that no longer exists.
const BinaryGone = "the preheat that it was wrapped with has gone"

// A Server is the coverage of one entry. Its text is masked and safe to show.
type Server struct {
	Name   string `json:"name"`
	Client string `json:"client"`
	File   string `json:"file"`
	Way    Way    `json:"covered_by,omitzero"`
	Reason string `json:"reason,omitzero"` // why preheat is not in front of it
	Fix    string `json:"fix,omitzero"`    // a command that would change that, if there is one

	ClientName string `json:"-"`
}

// A Summary is the coverage of all servers that apply in the working folder.
type Summary struct {
	Total   int      `json:"total"`
	Covered int      `json:"covered"`
	Servers []Server `json:"servers"`
}

// Summarize returns the coverage of those entries of the files that apply in the working folder.
func Summarize(files []*config.File, home state.Dir) Summary {
	checker := NewChecker(home)
	summary := Summary{Servers: []Server{}}
	for _, entry := range config.Effective(config.Entries(files)) {
		server := checker.Check(entry)
		summary.Servers = append(summary.Servers, server)
		summary.Total++
		if server.Way != NotCovered {
			summary.Covered++
		}
	}
	return summary
}

// A Checker finds the coverage of single entries. It looks only once at what they share.
type Checker struct {
	home      state.Dir
	folder    install.Folder
	prefixGap string
	policies  map[*config.File]config.Policy
}

// NewChecker looks at what install has set up for this user.
func NewChecker(home state.Dir) *Checker {
	folder := install.FindFolder()
	return &Checker{home: home, folder: folder, prefixGap: folder.PrefixGap(), policies: map[*config.File]config.Policy{}}
}

// Check returns the coverage of one entry.
func (c *Checker) Check(e config.Entry) Server {
	s := c.judge(e)
	s.Name = text.Line(e.ClientName())
	s.Client = e.Client.ID
	s.ClientName = e.Client.Name
	s.File = text.Line(e.File.Path)
	s.Reason = secret.Mask(text.Line(s.Reason))
	s.Fix = text.Line(s.Fix)
	return s
}

func (c *Checker) judge(e config.Entry) Server {
	if e.Err != nil {
		return Server{Reason: "its entry has a mistake", Fix: Command("doctor", e)}
	}
	if blocked := e.Blocked(); blocked != "" {
		return Server{Reason: e.Client.Name + " does not allow it: " + blocked}
	}
	s := c.judgeFronting(e)
	if s.Way == NotCovered {
		s.Way = clientsOwnWay(e)
	}
	return s
}

// judgeFronting says whether preheat stands in front of the entry's server.
func (c *Checker) judgeFronting(e config.Entry) Server {
	spec, _ := e.Server() // its name and folder are known even if a variable is not
	_, off := overrides.Apply(spec, c.home)
	usesPrefix := e.Client.ShellPrefix != "" && e.Transport == config.Stdio && e.Scope != config.Elsewhere
	switch {
	case off:
		return Server{Reason: "it is switched off with preheat set", Fix: "preheat set " + text.Word(spec.Name) + " --reset"}
	case e.Shim != nil && c.isGone(e.Shim.Binary):
		return Server{Reason: BinaryGone, Fix: Command("install", e)}
	case e.Transport == config.Stdio && e.StartsPreheat():
		return Server{Way: ByEntry}
	case usesPrefix && c.prefixGap == "":
		return Server{Way: ByPrefix}
	}
	obstacle := c.obstacle(e)
	switch {
	case usesPrefix && (obstacle != "" || e.Scope == config.Project):
		return gapOf(c.prefixGap)
	case obstacle == "":
		return Server{Reason: "its entry is not wrapped", Fix: Command("install", e)}
	case canBeSetUp(e):
		return Server{Reason: obstacle, Fix: "preheat install"}
	}
	return Server{Reason: obstacle}
}

// gapOf parts a sentence about the prefix from the command that it may end with.
func gapOf(sentence string) Server {
	reason, fix, _ := strings.Cut(sentence, "; run ")
	return Server{Reason: reason, Fix: fix}
}

// isGone reports whether the program that a wrapped entry names leads to no preheat.
func (c *Checker) isGone(program string) bool {
	binary, ours := c.folder.Target(program)
	if ours {
		return binary == ""
	}
	_, err := os.Stat(program)
	return filepath.IsAbs(program) && err != nil
}

// obstacle returns why install would not wrap the entry, or "".
func (c *Checker) obstacle(e config.Entry) string {
	if obstacle := install.Obstacle(e); obstacle != "" {
		return obstacle
	}
	policy, known := c.policies[e.File]
	if !known {
		policy = config.PolicyOf(e.File, "")
		c.policies[e.File] = policy
	}
	rule, _ := policy.Covers(e)
	return rule
}

// clientsOwnWay returns how the entry's client has been set to have the server on the first turn by itself.
func clientsOwnWay(e config.Entry) Way {
	wait, set := e.File.TurnWait()
	if set && (wait == 0 || wait > e.Client.TurnWait.Default) || e.Required {
		return ByClientWait
	}
	if on, _ := e.CachedByClient(); on {
		return ByClientCache
	}
	return NotCovered
}

// canBeSetUp reports whether the client has such a way that install would turn on, since the user has not set it.
func canBeSetUp(e config.Entry) bool {
	_, waitIsSet := e.File.TurnWait()
	_, cacheIsUnset := e.CachedByClient()
	return e.Client.TurnWait.Key != "" && !waitIsSet || cacheIsUnset
}

// Command returns the command line with which a preheat command takes in the entry's file.
func Command(name string, e config.Entry) string {
	if e.Scope != config.Project && e.Scope != config.Elsewhere {
		return "preheat " + name
	}
	here, _ := os.Getwd()
	return "preheat " + name + " -c " + text.Word(strings.TrimPrefix(e.File.Path, here+string(filepath.Separator)))
}
