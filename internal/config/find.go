package config

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// Find reads the user's own config files, of one client or, if that is nil, of all.
// It reads those of the project around the working folder only if asked, since they are a stranger's code.
// A file that cannot be read is there with its Err.
func Find(only *Client, project bool) []*File {
	var dir string
	if project {
		dir, _ = os.Getwd()
	}
	return find(only, dir, newSettings())
}

// Unwritten returns an empty file for each client, or only for one, that has been run but has no config yet,
// and whose wait for the first turn belongs in that config.
func Unwritten(only *Client) []*File {
	var files []*File
	for _, client := range clients(only) {
		if client.TurnWait.Key == "" {
			continue
		}
		for _, file := range client.userFiles() {
			_, err := os.Lstat(file.Path)
			if errors.Is(err, fs.ErrNotExist) && exists(filepath.Dir(file.Path)) {
				empty, _ := document.Parse(nil, client.syntax) // nothing always parses
				file.settings = newSettings()
				files = append(files, file.With(empty))
			}
		}
	}
	return files
}

// find reads the user's files and, unless dir is empty, those of the project around it.
func find(only *Client, dir string, s *settings) []*File {
	var files []*File
	for _, client := range clients(only) {
		first := len(files)
		for _, file := range slices.Concat(client.userFiles(), client.projectFiles(dir)) {
			if isNew(file.Path, files) {
				file.settings = s
				files = append(files, file.read())
			}
		}
		if client.Merges {
			stack(files[first:])
		}
	}
	return files
}

// stack tells each of a client's files which others are merged over and under it, and reads its entries again.
func stack(files []*File) {
	layers := slices.DeleteFunc(slices.Clone(files), func(f *File) bool { return f.Err != nil })
	rank := func(f *File) Scope {
		if f.overProject {
			return Project + 1
		}
		return f.Scope
	}
	slices.SortStableFunc(layers, func(a, b *File) int { return int(rank(b) - rank(a)) })
	for i, layer := range layers {
		layer.stronger = layers[:i]
		layer.weaker = layers[i+1:]
		files[slices.Index(files, layer)] = layer.With(layer.Document)
	}
}

// Unselected returns, without reading them, the project's config files that are not among files.
func Unselected(files []*File) []string {
	dir, _ := os.Getwd()
	var paths []string
	for _, client := range clients(nil) {
		for _, file := range client.projectFiles(dir) {
			if isNew(file.Path, files) && !slices.Contains(paths, file.Path) {
				paths = append(paths, file.Path)
			}
		}
	}
	return paths
}

// isNew reports whether a file exists and is none of files, by any name.
func isNew(path string, files []*File) bool {
	return exists(path) && !slices.ContainsFunc(files, func(f *File) bool { return sameFile(f.Path, path) })
}

// userFiles returns, unread, the places where the client looks for the user's servers.
func (c *Client) userFiles() []File {
	var files []File
	for i, pattern := range slices.Concat(c.overProject, c.user) {
		for _, path := range locate(pattern) {
			files = append(files, File{Path: path, Client: c, Scope: User, overProject: i < len(c.overProject)})
		}
	}
	return files
}

// projectFiles returns, unread, the places where the client looks when it is started in workDir, the nearest first.
func (c *Client) projectFiles(workDir string) []File {
	if workDir == "" {
		return nil
	}
	var files []File
	for _, dir := range foldersAbove(workDir, c.climbs) {
		for _, pattern := range c.project {
			for _, path := range glob(dir, pattern) {
				files = append(files, File{Path: path, Client: c, Scope: Project, project: dir, workDir: workDir})
			}
		}
	}
	return files
}

// identify returns, unread, the file at an absolute path with what that path says about it.
// It is one of a client's files, or of any client's if only is nil.
func identify(path string, only *Client) File {
	file := File{Path: path, Client: only, Guessed: only == nil, Scope: Elsewhere, settings: newSettings()}
	claim := func(client *Client, scope Scope) File {
		file.Client = client
		file.Scope = scope
		file.Guessed = false
		return file
	}
	for _, client := range clients(only) {
		if slices.ContainsFunc(client.userFiles(), func(f File) bool { return sameFile(f.Path, path) }) {
			return claim(client, User)
		}
	}
	for _, client := range clients(only) {
		file.plugin = client.pluginAround(path, file.settings)
		if file.plugin != nil {
			return claim(client, Plugin)
		}
	}
	for _, client := range clients(only) {
		if project := folderBefore(path, client.project...); project != "" {
			file.project = project
			return claim(client, Project)
		}
		if folderBefore(path, client.names...) != "" {
			return claim(client, Elsewhere)
		}
	}
	return file
}

// folderBefore returns the folder that is left when one of the patterns matches the last parts of file, or "".
func folderBefore(file string, patterns ...string) string {
	for _, pattern := range patterns {
		dir := file
		for range strings.SplitSeq(pattern, "/") {
			dir = filepath.Dir(dir)
		}
		ending, _ := filepath.Rel(dir, file)
		matched, _ := path.Match(pattern, filepath.ToSlash(ending))
		if matched {
			return dir
		}
	}
	return ""
}
