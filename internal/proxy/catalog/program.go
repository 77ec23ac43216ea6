package catalog

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/preheat-mcp/preheat/internal/server"
)

// maxHashed is the size up to which a program's file is known by its content, so that its copy in
// another worktree is the same program. Reading a larger one would slow the launch.
const maxHashed = 128 << 10

// stamp returns a text that changes when one of a program's files does.
func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	if info.Size() <= maxHashed {
		content, err := os.ReadFile(path)
		if err == nil && isInstalledCommand(path) {
			// Whole seconds are all that a container's image keeps.
			return server.Digest(string(content), fmt.Sprint(info.ModTime().Unix()))
		}
		if err == nil {
			return server.Digest(string(content))
		}
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

// isInstalledCommand reports whether a package manager seems to have written a file. Such a command
// is a few lines that stay the same from version to version, so only its time shows an upgrade.
func isInstalledCommand(path string) bool {
	folder := filepath.Dir(path)
	switch filepath.Base(folder) {
	case "bin", ".bin", "Scripts":
		_, err := os.Lstat(filepath.Join(filepath.Dir(folder), ".git"))
		isCheckedIn := err == nil
		suffix := filepath.Ext(path)
		return !isCheckedIn && (suffix == "" || suffix == ".exe" || suffix == ".cmd")
	}
	return false
}

func shortDigest(parts ...string) string { return server.Digest(parts...)[:12] }
