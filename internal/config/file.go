package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/text"
)

// MaxFile is the size of the largest file that is read.
const MaxFile = 64 << 20

// A Scope says whom an entry is for. Of two entries with one name, the greater scope counts.
type Scope int

// The scopes.
const (
	User      Scope = iota // this user, in every project
	Elsewhere              // whoever reads this file, which is in none of its client's usual places
	Project                // everyone who works on the project
	Local                  // this user, in one project
)

func (s Scope) String() string { return [...]string{"user", "file", "project", "local"}[s] }

// A File is one client's config file.
type File struct {
	Path    string // absolute, with symbolic links as they are
	Client  *Client
	Guessed bool // only the shape points to Client, so the units of its timeouts are not certain
	Scope   Scope
	Entries []Entry
	Err     error // why it cannot be read, with its name and line

	Document *document.Document
	dir      string  // the project, for a project's file
	over     []*File // the files that its client merges over it, the strongest first
}

// Read reads the config file at path. If client is nil, the file's place tells it, or else its shape.
func Read(path string, client *Client) (*File, error) {
	path, err := filepath.Abs(expandHome(path))
	if err != nil {
		return nil, err
	}
	file := read(path, placeOf(path, client))
	return file, file.Err
}

func read(path string, place place) *File {
	file := &File{Path: path, Client: cmp.Or(place.client, &unknown), Guessed: place.client == nil, Scope: place.scope, dir: place.dir, over: place.over}
	doc, err := ReadDocument(path, file.Client.syntax)
	if err == nil && doc.Root.Kind() != document.Map && doc.Root.Kind() != document.Null {
		err = fmt.Errorf("%s: this is no MCP config: its top level has no keys", path)
	}
	if err != nil {
		file.Err = err
		return file
	}
	if file.Guessed {
		file.Client = guess(doc)
	}
	return file.With(doc)
}

// Same reports whether two files are one, under whatever names.
func (f *File) Same(other *File) bool { return sameFile(f.Path, other.Path) }

// Reread returns the file as it is now.
func (f *File) Reread() *File {
	known := f.Client
	if f.Guessed {
		known = nil
	}
	return read(f.Path, place{known, f.Scope, f.dir, f.over})
}

// With returns the file as it would read if it held doc.
func (f *File) With(doc *document.Document) *File {
	file := *f
	file.Document, file.Entries = doc, nil
	servers := file.Client.servers(doc.Root)
	if kind := servers.Kind(); kind == document.String || kind == document.Scalar {
		file.Err = fmt.Errorf("%s: line %d: %s must hold servers by name", f.Path, doc.Line(servers), servers.Name)
	}
	if stray := file.strayServers(); servers == nil && stray != nil {
		key := append(slices.Clone(file.Client.maps), "mcpServers")[0]
		file.Err = fmt.Errorf("%s: line %d: servers belong under %q, so %q is not read", f.Path, doc.Line(stray), key, stray.Name)
	}
	file.addEntries(servers, file.Scope, file.dir)
	if file.Client.ID == ClaudeCode {
		for _, project := range doc.Root.Get("projects").Members() {
			first := len(file.Entries)
			file.addEntries(project.Get("mcpServers"), Local, project.Name)
			for i := first; i < len(file.Entries); i++ {
				e := &file.Entries[i]
				e.Disabled = e.Disabled || switchesOff(project, e.Name)
			}
		}
	}
	file.applySwitches()
	return &file
}

// strayServers returns a top-level key that seems meant for servers: another client's or a misspelt one,
// or an entry pasted without any. Reading such a file as empty would hide the mistake.
func (f *File) strayServers() *document.Node {
	onlyServers := f.Guessed || strings.Contains(filepath.Base(f.Path), "mcp") // other settings have commands too
	for _, member := range f.Document.Root.Members() {
		name := strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "").Replace(member.Name))
		if slices.Contains([]string{"mcpservers", "mcpserver", "servers"}, name) && member.Len() > 0 ||
			onlyServers && member.First("command", "url").Kind() == document.String {
			return member
		}
	}
	return nil
}

func (f *File) addEntries(servers *document.Node, scope Scope, project string) {
	for _, node := range append(servers.Members(), servers.Items()...) {
		entry := Entry{Name: cmp.Or(node.Name, node.Get("name").Text()), Client: f.Client, File: f, Scope: scope, Project: project, Node: node}
		if entry.read() {
			f.Entries = append(f.Entries, entry)
		}
	}
}

// servers returns the map or list that holds the client's servers.
func (c *Client) servers(root *document.Node) *document.Node {
	if c.maps == nil {
		return root.Get("mcpServers")
	}
	for _, path := range c.maps {
		// opencode's mcp.servers may also be one server that is called so.
		node := root.Get(strings.Split(path, ".")...)
		if node.Kind() != document.Null && node.Get("type").Kind() != document.String {
			return node
		}
	}
	return nil
}

// guess picks the client that a file's shape points to.
func guess(doc *document.Document) *Client {
	var fitting []*Client
	for i := range table {
		client := &table[i]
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
	if len(fitting) == 0 || fitting[0].ID == ClaudeCode { // most clients share Claude Code's shape
		return &unknown
	}
	return fitting[0]
}

// ReadDocument parses the file at path, in the syntax that its name gives, or else its content, trying usual first.
// Its errors name the file.
func ReadDocument(path string, usual document.Syntax) (*document.Document, error) {
	raw, err := ReadBytes(path)
	if err != nil {
		return nil, err
	}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json", ".jsonc":
		usual = document.JSON
	case ".toml":
		usual = document.TOML
	case ".yaml", ".yml":
		usual = document.YAML
	default:
		usual = syntaxOf(raw, usual)
	}
	doc, err := document.Parse(raw, usual)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
}

// syntaxOf returns the first syntax in which raw is a map, or else usual.
func syntaxOf(raw []byte, usual document.Syntax) document.Syntax {
	for _, syntax := range []document.Syntax{usual, document.TOML, document.YAML} {
		doc, err := document.Parse(raw, syntax)
		// YAML would also take JSON with mistakes in it.
		if err == nil && (syntax == usual || doc.Root.Kind() == document.Map && !strings.HasPrefix(doc.Source(doc.Root), "{")) {
			return syntax
		}
	}
	return usual
}

// ReadBytes reads a file of at most [MaxFile] bytes. Its errors name the file.
func ReadBytes(path string) (raw []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		var content bytes.Buffer
		if info, err := file.Stat(); err == nil {
			content.Grow(int(min(info.Size(), MaxFile)) + bytes.MinRead)
		}
		_, err = content.ReadFrom(io.LimitReader(file, MaxFile+1))
		raw = content.Bytes()
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s: %w", path, failure.Err)
	}
	if len(raw) > MaxFile {
		return nil, fmt.Errorf("%s: it is larger than the limit of %s", path, text.Bytes(MaxFile))
	}
	return raw, err
}
