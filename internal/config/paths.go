package config

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// locate returns the paths that a pattern from the table stands for. A pattern starts with ~, ${VARIABLE}
// or ${VARIABLE:-default}, and a star may follow. Of several that are joined by |, the first whose variable is set counts.
func locate(patterns string) []string {
	for pattern := range strings.SplitSeq(patterns, "|") {
		base, rest := splitBase(pattern)
		base = expandHome(base)
		if base != "" && base[0] != '~' {
			base, _ = filepath.Abs(base)
			return glob(base, strings.TrimPrefix(rest, "/"))
		}
	}
	return nil
}

// locateOne is [locate] for a pattern with no star. It returns "" if the pattern stands for no path.
func locateOne(pattern string) string { return strings.Join(locate(pattern), "") }

// splitBase returns the folder that a pattern starts with, and the rest of it. Two names are no variables:
// APP is the system's folder for settings, and CONFIG is the same except on macOS, where it is ~/.config.
func splitBase(pattern string) (base, rest string) {
	variable, rest, found := strings.Cut(strings.TrimPrefix(pattern, "${"), "}")
	if !found {
		return "~", strings.TrimPrefix(pattern, "~")
	}
	name, fallback, _ := strings.Cut(variable, ":-")
	switch {
	case name == "CONFIG" && runtime.GOOS == "darwin":
		return "~/.config", rest
	case name == "CONFIG" || name == "APP":
		base, _ = os.UserConfigDir()
		return base, rest
	}
	return cmp.Or(os.Getenv(name), fallback), rest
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
	if path != "~" && !strings.HasPrefix(path, "~/") && !strings.HasPrefix(path, `~\`) {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return home + path[1:]
}

// absolute resolves a path from a config file against dir.
func absolute(path, dir string) string {
	path = expandHome(path)
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Abbreviate writes a path for a person, with ~ for the home folder.
func Abbreviate(path string) string {
	home, err := os.UserHomeDir()
	rest, found := strings.CutPrefix(path, home+string(filepath.Separator))
	if err != nil || !found {
		return path
	}
	return filepath.Join("~", rest)
}

// foldersAbove returns dir and the folders that hold it, the nearest first.
func foldersAbove(dir string, limit reach) []string {
	last := dir
	switch limit {
	case repository:
		last = RepositoryRoot(dir)
	case wholeDisk:
		last = ""
	}
	folders := []string{dir}
	for dir != last && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		folders = append(folders, dir)
	}
	return folders
}

// RepositoryRoot returns the root of the git work tree that dir is in, or else dir.
func RepositoryRoot(dir string) string {
	for _, folder := range foldersAbove(dir, wholeDisk) {
		_, err := os.Lstat(filepath.Join(folder, ".git"))
		if err == nil {
			return folder
		}
	}
	return dir
}

// resolved returns path without symbolic links, or as it is if it does not exist.
func resolved(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path
	}
	return target
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func byOS(linux, macOS, windows string) string {
	switch runtime.GOOS {
	case "darwin":
		return macOS
	case "windows":
		return windows
	}
	return linux
}
