package catalog

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
)

// ScratchPrefix begins the name of an empty folder that is made only to warm a server in.
const ScratchPrefix = "preheat-warm-"

// A folderKind says what a server's answer in a folder can prove about other folders.
type folderKind string

const (
	emptyFolder folderKind = "empty"
	realProject folderKind = "project"
	otherFolder folderKind = "other" // the home folder or the root, which hold files but are no project
)

func kindOf(dir string) folderKind {
	switch {
	case isScratch(dir): // The server may have written to it by now.
		return emptyFolder
	case !CanBeProject(dir):
		return otherFolder
	case isEmpty(dir):
		return emptyFolder
	}
	return realProject
}

// IsRealProject reports whether dir holds files, and is neither the home folder nor the root.
func IsRealProject(dir string) bool { return kindOf(dir) == realProject }

// CanBeProject reports whether dir is a folder other than the home folder and the root.
func CanBeProject(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() || dir == filepath.Dir(dir) {
		return false
	}
	home, err := os.Stat(homeFolder())
	return err != nil || !os.SameFile(info, home)
}

func isScratch(dir string) bool { return strings.HasPrefix(filepath.Base(dir), ScratchPrefix) }

func isEmpty(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return true
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(1)
	return len(names) == 0
}

func homeFolder() string {
	home, _ := os.UserHomeDir() // With no home folder, no path is in it.
	return home
}

// ProjectOf returns the folder that stands for all worktrees and subfolders of the project that dir is in.
func ProjectOf(dir string) string {
	project := server.Project(dir)
	if project != dir && !CanBeProject(project) {
		return resolved(dir) // A repository of dotfiles does not make one project of all that is in the home folder.
	}
	return project
}

func resolved(dir string) string {
	target, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return dir
	}
	return target
}

// folderNames are the ways in which a server's answer may name its working folder.
type folderNames [][]byte

// namesOf returns the names of the checkout that dir is in. The names of dir itself begin with them.
func namesOf(dir string) folderNames {
	if isScratch(dir) {
		return folderNames{[]byte(ScratchPrefix)}
	}
	var names folderNames
	for _, path := range []string{checkoutOf(dir), checkoutOf(resolved(dir))} {
		if path == filepath.Dir(path) {
			continue // Every path begins with the root.
		}
		names.add(path)
		names.add(filepath.ToSlash(path))
		names.add((&url.URL{Path: filepath.ToSlash(path)}).EscapedPath())
		if name := filepath.Base(path); isDistinctive(name) {
			names.add(name)
		}
		if inHome, found := strings.CutPrefix(path, homeFolder()+string(filepath.Separator)); found {
			names.add("~/" + filepath.ToSlash(inHome))
		}
	}
	return names
}

// isDistinctive reports whether a folder's own name is unlikely to be in a text by chance, as "docs" may be.
func isDistinctive(name string) bool {
	const shortest = 6
	return len(name) >= shortest && strings.ContainsAny(name, "-_0123456789")
}

// checkoutOf returns the top of the git worktree that dir is in, or else dir.
func checkoutOf(dir string) string {
	for top := dir; CanBeProject(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top
		}
	}
	return dir
}

// add adds a name as each of the usual JSON encoders writes it.
func (n *folderNames) add(name string) {
	quoted := jsonrpc.String(name)
	plain := string(quoted[1 : len(quoted)-1])
	spellings := []string{plain, strings.ReplaceAll(plain, "/", `\/`)}
	if i := strings.IndexFunc(plain, func(r rune) bool { return r >= utf8.RuneSelf || r == '&' }); i > 0 {
		spellings = append(spellings, plain[:i]+`\u`)
	}
	for _, spelling := range spellings {
		if !slices.ContainsFunc(*n, func(known []byte) bool { return string(known) == spelling }) {
			*n = append(*n, []byte(spelling))
		}
	}
}

// in returns the parts of a catalogue that name the folder.
func (n folderNames) in(c *Catalogue) parts {
	return partsWhere(c, func(answer jsonrpc.Value) bool {
		return slices.ContainsFunc(n, func(name []byte) bool { return bytes.Contains(answer, name) })
	})
}
