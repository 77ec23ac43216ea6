package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
)

// Effective returns those of the entries that a client started in the working folder would use: the ones that
// are switched on and belong here, merged as the client merges them. Of one client's entries with one name,
// the one in the narrowest scope counts.
func Effective(entries []Entry) []Entry {
	dir, _ := os.Getwd()
	return effective(entries, dir, false)
}

// effective is [Effective] for any folder. Files in no usual place are each on their own, unless together is set.
func effective(entries []Entry, dir string, together bool) []Entry {
	type identity struct {
		client *Client
		name   string
		file   *File
	}
	here := projectKeys(dir)
	var kept []Entry
	index := map[identity]int{}
	for _, e := range entries {
		if e.Scope == Local {
			if !slices.Contains(here, filepath.Clean(e.Project)) {
				continue
			}
			e = e.In(dir)
		}
		if e.Client.localScope && e.Scope == Project && e.Disabled {
			continue // a project's server that the user has turned down hides no other
		}
		id := identity{client: e.Client, name: e.ClientName()}
		if e.Scope == Elsewhere && !together {
			id.file = e.File
		}
		i, taken := index[id]
		if !taken {
			index[id] = len(kept)
			kept = append(kept, e.asMerged())
		} else if e.Scope > kept[i].Scope {
			kept[i] = e.asMerged()
		}
	}
	kept = slices.DeleteFunc(kept, func(e Entry) bool { return e.Disabled || e.switchedOffIn(here) })
	return withoutYielding(kept)
}

// projectKeys returns the folders under which a client may have recorded the project around dir.
// A worktree counts as its main checkout.
func projectKeys(dir string) []string {
	keys := []string{dir, RepositoryRoot(dir), resolved(dir), RepositoryRoot(resolved(dir)), server.Project(dir)}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// switchedOffIn reports whether the user has switched the entry off for a project with one of these keys.
func (e Entry) switchedOffIn(projects []string) bool {
	if !e.Client.localScope {
		return false
	}
	state := e.File.root()
	if e.Scope == Plugin || e.Scope == Project {
		state = e.File.settings.at(e.Client.user[0])
	}
	records := state.Get("projects")
	return slices.ContainsFunc(projects, func(project string) bool {
		return slices.Contains(records.Get(filepath.ToSlash(project), "disabledMcpServers").Texts(), e.ClientName())
	})
}

// withoutYielding drops the plugins' servers that their client takes for copies of another server.
func withoutYielding(entries []Entry) []Entry {
	if !slices.ContainsFunc(entries, Entry.yields) {
		return entries
	}
	taken := map[string]bool{}
	for _, e := range entries {
		if !e.yields() {
			taken[e.signature()] = true
		}
	}
	return slices.DeleteFunc(entries, func(e Entry) bool {
		if !e.yields() {
			return false
		}
		signature := e.signature()
		isCopy := taken[signature]
		taken[signature] = true
		return isCopy
	})
}

func (e Entry) yields() bool { return e.File.plugin != nil && e.File.plugin.yields && e.Err == nil }

// signature returns the client, and the URL or the command line as that client sees it.
func (e Entry) signature() string {
	return strings.Join(newExpander(e).expandAll(append([]string{e.Client.ID, e.URL}, e.Argv...)), "\x00")
}

// Session returns the entries that a client starts in dir: the user's, the project's and its plugins', less those
// that its rules forbid or that wait for the user's approval. args are the client's own arguments, or nil.
func Session(client *Client, dir string, args []string) []Entry {
	flags := parseClaudeFlags(args)
	entries := load(client, dir, flags)
	if !flags.headless {
		entries = slices.DeleteFunc(entries, awaitsApproval)
	}
	return slices.DeleteFunc(effective(entries, dir, true), func(e Entry) bool { return e.Err != nil || e.Blocked() != "" })
}

// Match returns the entry for which a client that was started in dir with args would run argv.
func Match(client *Client, dir string, args, argv []string) (e Entry, found bool) {
	entries := load(client, dir, parseClaudeFlags(args))
	// The client is running the command, so approvals and rules need no look, and a hidden entry may be the one.
	hidden := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Scope == Local })
	for _, candidate := range append(effective(entries, dir, true), hidden...) {
		if candidate.Err != nil || len(candidate.Argv) != len(argv) {
			continue
		}
		x := newExpander(candidate)
		if !slices.Equal(x.expandAll(candidate.Argv), argv) {
			continue
		}
		// Entries with one command line differ in their variables, which this process was started with.
		if !found || variablesMatched(candidate, x) > variablesMatched(e, newExpander(e)) {
			e = candidate
			found = true
		}
	}
	return e, found
}

// variablesMatched counts the entry's variables that this process has, or returns -1 if it lacks one.
func variablesMatched(e Entry, x *expander) int {
	variables := e.env().Members()
	for _, variable := range variables {
		if os.Getenv(variable.Name) != x.expand(variable.Text()) {
			return -1
		}
	}
	return len(variables)
}

// load returns all entries in the files that a client in dir reads.
func load(client *Client, dir string, flags claudeFlags) []Entry {
	s := flags.settings(dir)
	var files []*File
	if !flags.strict {
		projectDir := dir
		// Claude Code asks about each server of a project. The others ignore a project until it is trusted.
		if !client.localScope && client.distrusts(s, dir) {
			projectDir = ""
		}
		files = find(client, projectDir, s)
		files = append(files, client.pluginFiles(s, dir)...)
	}
	entries := slices.DeleteFunc(Entries(files), func(e Entry) bool { return !flags.loads(e.Scope) })
	if client.localScope {
		entries = append(entries, Entries(claudeExtraFiles(client, s, dir, flags))...)
	}
	for i := range entries {
		entries[i].workDir = dir
	}
	return entries
}
