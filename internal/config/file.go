package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// A Scope says whom an entry is for. Of two entries with one name, the greater scope counts.
type Scope int

// The scopes.
const (
	Plugin    Scope = iota - 1 // whoever has the plugin; an update replaces its files, so they are never edited
	User                       // this user, in every project
	Project                    // everyone who works on the project
	Local                      // this user, in one project
	Elsewhere                  // whoever reads this file, which is in none of its client's usual places
)

func (s Scope) String() string {
	return [...]string{"plugin", "user", "project", "local", "file"}[s-Plugin]
}

// A File is one client's config file.
type File struct {
	Path    string // absolute, with symbolic links as they are
	Client  *Client
	Guessed bool // only the shape points to Client, so the units of its timeouts are not certain
	Scope   Scope
	Entries []Entry
	Err     error // why it cannot be read, with its name and line

	Document *document.Document

	project  string  // the folder that a project's file belongs to
	workDir  string  // where its client was started, if the file was found from there
	plugin   *plugin // the plugin that it belongs to
	settings *settings

	// The files that its client merges it with, each list with the strongest first.
	stronger, weaker []*File
	overProject      bool // it is the user's, and yet stronger than a project's
}

// Read reads the config file at path. If client is nil, the file's place tells it, or else its shape.
func Read(path string, client *Client) (*File, error) {
	path, err := filepath.Abs(expandHome(path))
	if err != nil {
		return nil, err
	}
	file := identify(path, client).read()
	if file.Err == nil && file.Client.Merges && !file.Guessed && file.Scope > User {
		file.weaker = Find(file.Client, false)
		file = file.With(file.Document)
	}
	return file, file.Err
}

// read returns the file with its content. Before that, a File holds only what its place says about it.
func (f File) read() *File {
	f.Entries = nil
	if f.Guessed {
		f.Client = &unknown
	}
	f.Document, f.Err = ReadDocument(f.Path, f.Client.syntax)
	if f.Err != nil {
		return &f
	}
	if kind := f.Document.Root.Kind(); kind != document.Map && kind != document.Null {
		f.Err = fmt.Errorf("%s: this is no MCP config: its top level has no keys", f.Path)
		return &f
	}
	if f.Guessed {
		f.Client = guessClient(f.Document)
	}
	f.settings.remember(f.Path, f.Document)
	return f.With(f.Document)
}

// Same reports whether two files are one, under whatever names.
func (f *File) Same(other *File) bool { return sameFile(f.Path, other.Path) }

// Reread returns the file as it is now.
func (f *File) Reread() *File {
	file := *f
	file.settings = newSettings()
	return file.read()
}

// Synced reports whether the client may copy the file to the user's other machines, where no path of this one holds.
func (f *File) Synced() bool {
	inUserFolder := strings.Contains(filepath.ToSlash(f.Path), "/User/") // as the file of another profile is
	return f.Client.syncs && !f.Guessed && (f.Scope == User || f.Scope == Elsewhere && inUserFolder)
}

// TurnWait returns how long the client's first turn waits for servers, and whether the file sets that.
// A wait of 0 that is set has no limit.
func (f *File) TurnWait() (wait time.Duration, set bool) {
	limit := f.Client.TurnWait
	if limit.Key == "" {
		return 0, false
	}
	value := f.merged(true, func(layer *File) *document.Node { return layer.root().Get(limit.Key) })
	if f.Scope == Plugin {
		value = f.settings.at(f.Client.user[0]).Get(limit.Key)
	}
	if value == nil {
		return limit.Default, false
	}
	return duration(value.Text(), limit.Unit), true
}

// root returns the file's content, which is nil if it cannot be read.
func (f *File) root() *document.Node {
	if f.Document == nil {
		return nil
	}
	return f.Document.Root
}

// merged lays what pick finds in each of the client's files over that of the weaker ones. Unless all is set,
// it leaves out the files of a narrower scope, since those hold in one project only.
func (f *File) merged(all bool, pick func(layer *File) *document.Node) *document.Node {
	var merged *document.Node
	for _, layer := range slices.Backward(slices.Concat(f.stronger, []*File{f}, f.weaker)) {
		if all || layer.Scope <= f.Scope {
			merged = document.Overlay(merged, pick(layer))
		}
	}
	return merged
}

// mergedEntry returns all the keys that the client's files give the server of this name.
func (f *File) mergedEntry(name string, all bool) *document.Node {
	return f.merged(all, func(layer *File) *document.Node { return layer.Client.servers(layer.root()).Get(name) })
}

// With returns the file as it would read if it held doc.
func (f *File) With(doc *document.Document) *File {
	file := *f
	file.Document = doc
	file.Entries = nil
	if file.plugin != nil {
		file.addPluginEntries()
		return &file
	}
	servers := file.Client.servers(doc.Root)
	file.Err = file.checkShape(servers)
	file.addEntries(servers, file.Scope, file.project)
	if file.Client.localScope {
		for _, project := range doc.Root.Get("projects").Members() {
			file.addEntries(project.Get("mcpServers"), Local, project.Name)
		}
	}
	return &file
}

// checkShape reports servers that are in the wrong form or place. Reading such a file as empty would hide the mistake.
func (f *File) checkShape(servers *document.Node) error {
	if kind := servers.Kind(); kind == document.String || kind == document.Scalar {
		return fmt.Errorf("%s: line %d: %s must hold servers by name", f.Path, f.Document.Line(servers), servers.Name)
	}
	if servers != nil {
		return nil
	}
	stray := f.strayServers()
	if stray == nil {
		return nil
	}
	return fmt.Errorf("%s: line %d: servers belong under %q, so %q is not read", f.Path, f.Document.Line(stray), f.Client.serverPaths()[0], stray.Name)
}

// strayServers returns a top-level key that seems meant for servers: another client's, a misspelt one,
// or an entry that was pasted without any.
func (f *File) strayServers() *document.Node {
	holdsOnlyServers := f.Guessed || strings.Contains(filepath.Base(f.Path), "mcp") // other settings have commands too
	withoutSeparators := strings.NewReplacer("_", "", "-", "", " ", "")
	for _, member := range f.Document.Root.Members() {
		name := strings.ToLower(withoutSeparators.Replace(member.Name))
		if slices.Contains([]string{"mcpservers", "mcpserver", "servers"}, name) && member.Len() > 0 {
			return member
		}
		if holdsOnlyServers && member.First("command", "url").Kind() == document.String {
			return member
		}
	}
	return nil
}

func (f *File) addEntries(servers *document.Node, scope Scope, project string) {
	for _, node := range append(servers.Members(), servers.Items()...) {
		entry, isServer := f.entryAt(node, scope, project)
		if isServer {
			f.Entries = append(f.Entries, entry)
		}
	}
}

// entryAt reads one entry, and reports whether it has anything to launch or reach.
func (f *File) entryAt(node *document.Node, scope Scope, project string) (e Entry, isServer bool) {
	e = Entry{Name: cmp.Or(node.Name, node.Get("name").Text()), Client: f.Client, File: f, Scope: scope, Project: project, Node: node}
	e.workDir = f.workDir
	keys := node
	switch {
	case f.plugin != nil:
		e.Plugin = f.plugin.name
		keys = document.Overlay(node, f.plugin.adjustments.Get(e.Name).Without(launchKeys...))
	case len(f.stronger)+len(f.weaker) > 0:
		if !namesServer(node) && namesServer(f.mergedEntry(e.Name, true)) {
			return e, false // it only changes some keys of an entry in another file
		}
		// Whether it is on is all that another file may change here, since install edits what this one holds.
		keys = document.Overlay(node, f.mergedEntry(e.Name, false).Only("enabled", "disabled"))
	}
	e.locateCommand()
	isServer = e.interpret(keys)
	return e, isServer
}

// Entries returns the entries of all the files, the disabled and broken ones too. Where a file changes some keys
// of an entry in a file that is not among them, it gives that entry as changed.
func Entries(files []*File) []Entry {
	var entries []Entry
	for _, file := range files {
		entries = append(entries, file.Entries...)
	}
	for _, file := range files {
		for _, base := range file.weaker {
			if slices.ContainsFunc(files, base.Same) {
				continue
			}
			for _, e := range base.Entries {
				changes := file.Client.servers(file.root()).Get(e.Name)
				if changes != nil && !namesServer(changes) {
					entries = append(entries, file.changed(changes))
				}
			}
		}
	}
	return entries
}

// changed returns the entry that results from a few keys in this file and the rest in weaker ones.
func (f *File) changed(changes *document.Node) Entry {
	e := Entry{Name: changes.Name, Client: f.Client, File: f, Scope: f.Scope, Project: f.project, Node: changes}
	e.locateCommand()
	return e.asMerged()
}

// guessClient picks the client that a file's shape points to.
func guessClient(doc *document.Document) *Client {
	var fitting []*Client
	for _, client := range clients(nil) {
		servers := client.servers(doc.Root)
		if servers == nil || client.syntax != doc.Syntax {
			continue
		}
		for _, node := range slices.Concat([]*document.Node{doc.Root}, servers.Members(), servers.Items()) {
			if node.First(client.marks...) != nil {
				return client
			}
		}
		fitting = append(fitting, client)
	}
	// The first row has the shape that most clients share, so fitting it says nothing.
	if len(fitting) == 0 || fitting[0] == &table[0] {
		return &unknown
	}
	return fitting[0]
}
