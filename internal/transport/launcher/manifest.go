package launcher

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// A manifest is a package.json. It is absent if the file is missing or damaged.
type manifest struct{ jsonrpc.Value }

func readManifest(dir string) manifest { return manifest{readJSON(filepath.Join(dir, "package.json"))} }

// readInstalled returns the manifest of a package in the node_modules under root.
func readInstalled(root, name string) manifest {
	return readManifest(filepath.Join(root, "node_modules", name))
}

func readJSON(file string) jsonrpc.Value {
	data, _ := os.ReadFile(file) // what cannot be read is not valid either
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if !jsonrpc.Valid(data) {
		return nil
	}
	return data
}

func (m manifest) name() string    { return m.Get("name").Text() }
func (m manifest) version() string { return m.Get("version").Text() }

// identity names the package and its version.
func (m manifest) identity() string { return m.name() + "@" + m.version() }

// A bin is a program that a package provides.
type bin struct{ name, file string }

func (m manifest) bins() []bin {
	declared := m.Get("bin")
	if declared.IsString() {
		return []bin{{path.Base(m.name()), path.Clean(declared.Text())}}
	}
	var bins []bin
	for name, file := range declared.Members() {
		bins = append(bins, bin{path.Base(name.Text()), path.Clean(file.Text())})
	}
	return bins
}

// binFile returns the file of a program, relative to the package, or "".
func (m manifest) binFile(name string) string {
	for _, b := range m.bins() {
		if b.name == name {
			return b.file
		}
	}
	return ""
}

func (m manifest) hasBin(name string) bool { return m.binFile(name) != "" }

// defaultBin returns the program that npx runs when it is given only the package, or "" if it would fail.
func (m manifest) defaultBin() string {
	bins := m.bins()
	files := map[string]bool{}
	for _, b := range bins {
		files[b.file] = true
	}
	if len(files) == 1 {
		return bins[0].name
	}
	if unscoped := path.Base(m.name()); m.hasBin(unscoped) {
		return unscoped
	}
	return ""
}

// workspaces returns the patterns of the folders that are this project's workspaces.
func (m manifest) workspaces() []string {
	list := m.Get("workspaces")
	if list.IsObject() {
		list = list.Get("packages")
	}
	var patterns []string
	for pattern := range list.Items() {
		patterns = append(patterns, strings.TrimPrefix(path.Clean(pattern.Text()), "/"))
	}
	return patterns
}
