package launcher

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A project is the folder whose packages and settings npm uses.
type project struct {
	root     string
	manifest manifest

	// workspace is the folder of the workspace in which npm was started, if any. npx runs its program there.
	workspace string
}

// findProject returns the nearest folder with a package.json or node_modules, or the root of the
// workspaces that it belongs to.
func findProject(dir string) (project, error) {
	var p project
	for folder := range foldersUp(dir) {
		if p.root == "" {
			if exists(filepath.Join(folder, "package.json")) || exists(filepath.Join(folder, "node_modules")) {
				p = project{root: folder, manifest: readManifest(folder)}
			}
			continue
		}
		outer := readManifest(folder)
		member, err := isWorkspace(p.root, folder, outer.workspaces())
		if err != nil {
			return p, err
		}
		if member && p.manifest.Present() {
			return project{root: folder, manifest: outer, workspace: p.root}, nil
		}
	}
	p.root = cmp.Or(p.root, dir)
	return p, nil
}

func isWorkspace(dir, root string, patterns []string) (member bool, err error) {
	relative, err := filepath.Rel(root, dir)
	if err != nil {
		return false, err
	}
	for _, pattern := range patterns {
		if strings.Contains(pattern, "**") || strings.ContainsAny(pattern, `!{(\`) {
			return false, fmt.Errorf("the workspace pattern %q is not a simple one", pattern)
		}
		matches, err := path.Match(pattern, filepath.ToSlash(relative))
		if err != nil {
			return false, err
		}
		member = member || matches
	}
	return member, nil
}

// declaresBin reports whether the project itself provides a program of this name.
func (p project) declaresBin(name string) bool {
	return p.manifest.hasBin(name) || p.workspace != "" && readManifest(p.workspace).hasBin(name)
}

// findBin returns the nearest node_modules/.bin that has a program of this name, or "".
func (p project) findBin(name string) string {
	start := p.root
	if p.workspace != "" {
		start = filepath.Join(p.root, "node_modules", cmp.Or(readManifest(p.workspace).name(), filepath.Base(p.workspace)))
	}
	for folder := range foldersUp(start) {
		if isFile(filepath.Join(binFolder(folder), name)) {
			return binFolder(folder)
		}
	}
	return ""
}

// holdsElsewhere reports whether the project's tree may have a package in any place but the top of
// its node_modules: as the project itself, below another package, or under an alias.
func (p project) holdsElsewhere(name string) bool {
	nested := []byte(`/node_modules/` + name + `"`)
	aliased := []byte(`"name": "` + name + `"`)
	return p.manifest.name() == name || fileContains(lockfile(p.root), nested, aliased) // only npm keeps such a list
}

// fileContains reports whether a file holds any of some short texts. It reads a piece at a time,
// since a large project's list has megabytes, which a shim would hold for the rest of the session.
func fileContains(path string, texts ...[]byte) bool {
	const piece, overlap = 32 << 10, 1 << 10
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	reader := bufio.NewReaderSize(file, piece)
	for {
		data, err := reader.Peek(piece)
		if slices.ContainsFunc(texts, func(text []byte) bool { return bytes.Contains(data, text) }) {
			return true
		}
		if err != nil {
			return false
		}
		_, _ = reader.Discard(piece - overlap) // that much is in the buffer
	}
}

// lockfile returns the list of installed packages, which npm writes when all else is done.
func lockfile(root string) string { return filepath.Join(root, "node_modules", ".package-lock.json") }

func binFolder(root string) string { return filepath.Join(root, "node_modules", ".bin") }

// foldersUp yields dir and each folder above it.
func foldersUp(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(dir) && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
