package server

import (
	"os"
	"path/filepath"
	"strings"
)

// Project returns the folder that stands for the project around dir: the main checkout of its git repository,
// which all worktrees and subfolders share. Outside a repository it is dir itself. It runs no program.
func Project(dir string) string {
	resolved, err := filepath.EvalSymlinks(dir)
	if err == nil {
		dir = resolved
	}
	for root := dir; ; root = filepath.Dir(root) {
		info, err := os.Stat(filepath.Join(root, ".git"))
		switch {
		case err == nil && info.IsDir():
			return root
		case err == nil:
			return mainCheckout(root)
		case root == filepath.Dir(root):
			return dir
		}
	}
}

// mainCheckout follows the .git file of a worktree. A submodule has such a file too, and is a project of its own.
func mainCheckout(worktree string) string {
	gitDir := readPath(worktree, ".git", "gitdir: ")
	if gitDir == "" {
		return worktree
	}
	common := readPath(gitDir, "commondir", "")
	if common == "" {
		return worktree
	}
	return strings.TrimSuffix(common, string(filepath.Separator)+".git")
}

// readPath returns the path that one of git's files in dir holds after a label, or "".
func readPath(dir, name, label string) string {
	content, err := os.ReadFile(filepath.Join(dir, name))
	path, labelled := strings.CutPrefix(strings.TrimSpace(string(content)), label)
	if err != nil || !labelled {
		return ""
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
