package config

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// settings reads the files that qualify a client's servers, such as its rules and its list of plugins.
// It reads each only once, since every entry asks and some are large. Files that were found together share one.
type settings struct {
	system string // the root of the machine's own folders, which is empty except in tests
	files  map[string]settingsFile
	lists  map[listKey][]string
}

type settingsFile struct {
	root *document.Node
	err  error
}

// A listKey names a list that is worked out from several files for a client in one folder.
type listKey struct{ name, dir string }

func newSettings() *settings {
	return &settings{files: map[string]settingsFile{}, lists: map[listKey][]string{}}
}

// list returns what compute gives, and calls it only the first time.
func (s *settings) list(name, dir string, compute func() []string) []string {
	key := listKey{name, dir}
	list, known := s.lists[key]
	if !known {
		list = slices.Clip(compute())
		s.lists[key] = list
	}
	return list
}

// load returns a file's content. A file that is absent has none, and that is no error.
func (s *settings) load(path string) (*document.Node, error) {
	return s.loadWith(path, func() (*document.Document, error) { return ReadDocument(path, document.JSON) })
}

// loadWith is [settings.load] for settings that are no ordinary file.
func (s *settings) loadWith(name string, read func() (*document.Document, error)) (*document.Node, error) {
	file, known := s.files[name]
	if known {
		return file.root, file.err
	}
	doc, err := read()
	if err == nil {
		file.root = doc.Root
	} else if !errors.Is(err, fs.ErrNotExist) {
		file.err = err
	}
	s.files[name] = file
	return file.root, file.err
}

// root returns a file's content. A broken file says nothing, as it does to its client.
func (s *settings) root(path string) *document.Node {
	root, _ := s.load(path)
	return root
}

// at is [settings.root] for the file that a pattern from the table stands for.
func (s *settings) at(pattern string) *document.Node { return s.root(locateOne(pattern)) }

// remember notes a file that was read for its servers, so that it is not read again for its settings.
func (s *settings) remember(path string, doc *document.Document) {
	s.files[path] = settingsFile{root: doc.Root}
}

// ignore makes a file seem absent.
func (s *settings) ignore(path string) { s.files[path] = settingsFile{} }
