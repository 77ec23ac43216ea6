package config

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Find reads the user's own config files, of one client or, if that is nil, of all.
// It reads those of the project around the working folder only if asked: they are a stranger's code.
// A file that cannot be read is there with its Err.
func Find(only *Client, project bool) []*File {
	var files []*File
	add := func(path string, place place) {
		if isNew(path, files) {
			files = append(files, read(path, place))
		}
	}
	for i := range table {
		client := &table[i]
		if only != nil && only != client {
			continue
		}
		first := len(files)
		for _, path := range client.userFiles() {
			add(path, place{client: client, scope: User})
		}
		if project {
			client.eachProjectFile(add)
		}
		if client.layered {
			stack(files[first:])
		}
	}
	return files
}

// Unselected returns, without reading them, the project's config files that are not among files.
func Unselected(files []*File) (paths []string) {
	for i := range table {
		table[i].eachProjectFile(func(path string, _ place) {
			if isNew(path, files) && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		})
	}
	return paths
}

// isNew reports whether a file exists and is none of files, by any name.
func isNew(path string, files []*File) bool {
	_, err := os.Stat(path)
	return err == nil && !slices.ContainsFunc(files, func(f *File) bool { return sameFile(f.Path, path) })
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func (c *Client) userFiles() []string {
	var paths []string
	for _, pattern := range c.user {
		paths = append(paths, locate(pattern)...)
	}
	return paths
}

// locate returns the paths that a pattern from the table stands for. A pattern starts with ~, ${VARIABLE}
// or ${VARIABLE:-default}, and a star may follow. APP is the system's folder for settings, and
// CONFIG the same except on macOS, where it is ~/.config.
func locate(pattern string) []string {
	base, rest := "~", strings.TrimPrefix(pattern, "~")
	if variable, after, found := strings.Cut(strings.TrimPrefix(pattern, "${"), "}"); found {
		name, fallback, _ := strings.Cut(variable, ":-")
		base, rest = cmp.Or(os.Getenv(name), fallback), after
		switch {
		case name == "CONFIG" && runtime.GOOS == "darwin":
			base = "~/.config"
		case name == "CONFIG" || name == "APP":
			base, _ = os.UserConfigDir()
		}
	}
	if base = expandHome(base); base == "" || base[0] == '~' {
		return nil
	}
	base, _ = filepath.Abs(base)
	return glob(base, strings.TrimPrefix(rest, "/"))
}

// glob matches below dir, whose own name may hold any character. A pattern with no star need not exist.
func glob(dir, pattern string) []string {
	matches := []string{pattern}
	if strings.Contains(pattern, "*") {
		matches, _ = fs.Glob(os.DirFS(dir), pattern)
	}
	for i, match := range matches {
		matches[i] = filepath.Join(dir, match)
	}
	return matches
}

func expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`) {
		if home, err := os.UserHomeDir(); err == nil {
			return home + path[1:]
		}
	}
	return path
}

// eachProjectFile visits the paths at which a client started in the working folder looks, the nearest first.
func (c *Client) eachProjectFile(visit func(path string, place place)) {
	dir, err := os.Getwd()
	if err != nil {
		return
	}
	for root := RepositoryRoot(dir); ; dir = filepath.Dir(dir) {
		for _, pattern := range c.project {
			for _, path := range glob(dir, pattern) {
				visit(path, place{client: c, scope: Project, dir: dir})
			}
		}
		if !c.climbs || dir == root {
			return
		}
	}
}

// RepositoryRoot returns the root of the git work tree that dir is in, or else dir.
func RepositoryRoot(dir string) string {
	for root := dir; ; root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil {
			return root
		}
		if root == filepath.Dir(root) {
			return dir
		}
	}
}

// A place is what a file's path says about it.
type place struct {
	client *Client // nil if the path says nothing
	scope  Scope
	dir    string // the project
	over   []*File
}

// placeOf recognises an absolute path as one of a client's, or of any client's if only is nil.
func placeOf(file string, only *Client) place {
	var candidates []*Client
	for i := range table {
		if only == nil || only == &table[i] {
			candidates = append(candidates, &table[i])
		}
	}
	for _, client := range candidates {
		if slices.ContainsFunc(client.userFiles(), func(path string) bool { return sameFile(path, file) }) {
			return place{client: client, scope: User}
		}
	}
	for _, client := range candidates {
		for _, pattern := range client.project {
			if dir, found := cutEnding(file, pattern); found {
				return place{client: client, scope: Project, dir: dir}
			}
		}
		for _, pattern := range client.names {
			if _, found := cutEnding(file, pattern); found {
				return place{client: client, scope: Elsewhere}
			}
		}
	}
	return place{client: only, scope: Elsewhere}
}

// cutEnding returns the folder that is left when pattern matches the last parts of file.
func cutEnding(file, pattern string) (dir string, found bool) {
	for _, part := range slices.Backward(strings.Split(pattern, "/")) {
		if matched, _ := path.Match(part, filepath.Base(file)); !matched {
			return "", false
		}
		file = filepath.Dir(file)
	}
	return file, true
}

// Abbreviate writes a path for a person, with ~ for the home folder.
func Abbreviate(path string) string {
	if home, err := os.UserHomeDir(); err == nil {
		if rest, found := strings.CutPrefix(path, home+string(filepath.Separator)); found {
			return filepath.Join("~", rest)
		}
	}
	return path
}
