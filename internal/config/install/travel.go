package install

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
)

// This file finds out whether a file reaches other machines, where no path of this one holds.

// whyItTravels returns how a file reaches other machines, or "" if it stays on this one.
func whyItTravels(file *config.File) string {
	if file.Synced() {
		return file.Client.Name + " can sync this file"
	}
	return whyPathTravels(file.Path)
}

func whyPathTravels(path string) string {
	switch {
	case path == "":
		return ""
	case isTracked(path) || isTrackedDotfile(path):
		return "git tracks this file"
	case isInSyncedFolder(resolved(path)):
		return "this file lies in a folder that is synced"
	}
	return ""
}

// isInSyncedFolder goes by the names that the usual services give their folders.
func isInSyncedFolder(path string) bool {
	services := []string{"Dropbox", "Google Drive", "Nextcloud", "Mobile Documents", "CloudStorage", "OneDrive"}
	return slices.ContainsFunc(strings.Split(filepath.ToSlash(path), "/"), func(folder string) bool {
		return slices.Contains(services, folder) || strings.HasPrefix(folder, "OneDrive - ")
	})
}

// isTracked reports whether git tracks a file, or the one it links to. Without git to ask, being in a work tree counts.
func isTracked(path string) bool {
	return slices.ContainsFunc(slices.Compact([]string{path, resolved(path)}), func(path string) bool {
		if !exists(path) || !exists(filepath.Join(config.RepositoryRoot(filepath.Dir(path)), ".git")) {
			return false
		}
		exit, answered := errors.AsType[*exec.ExitError](findInGit(path))
		return !answered || exit.ExitCode() != 1
	})
}

// isTrackedDotfile reports whether a file is in a repository that has the home folder as its work tree and
// lies apart from it: one in a hidden folder such as ~/.dotfiles, or yadm's. No .git gives such a repository away.
func isTrackedDotfile(path string) bool {
	home, err := os.UserHomeDir()
	if err != nil {
		return false
	}
	repositories := []string{filepath.Join(home, ".local", "share", "yadm", "repo.git")}
	files, _ := os.ReadDir(home) // one that cannot be read shows no repository
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ".") || strings.Contains(file.Name(), "dotfiles") {
			repositories = append(repositories, filepath.Join(home, file.Name()))
		}
	}
	return slices.ContainsFunc(repositories, func(repository string) bool {
		hasWorkTree := exists(filepath.Join(repository, "HEAD")) && exists(filepath.Join(repository, "index"))
		return hasWorkTree && findInGit(path, "--git-dir", repository, "--work-tree", home) == nil
	})
}

// findInGit runs a git command that exits with 1 if the file is not tracked.
func findInGit(path string, options ...string) error {
	// A stranger's repository could name a program to run as its file monitor.
	safely := []string{"-C", filepath.Dir(path), "-c", "core.fsmonitor=false", "--literal-pathspecs"}
	query := []string{"ls-files", "--error-unmatch", "--", filepath.Base(path)}
	return exec.Command("git", slices.Concat(safely, options, query)...).Run()
}
