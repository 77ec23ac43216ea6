package catalog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// maxHashed is the size up to which a program's file is known by its content, so that its copy in
// another worktree is the same program. Reading a larger one would slow the launch.
const maxHashed = 128 << 10

// programOf returns a digest that changes when a server's binary, script or package version does.
// packageVersion may be empty.
func programOf(s server.Spec, packageVersion string) string {
	if s.URL != "" || packageVersion != "" {
		return shortDigest(packageVersion)
	}
	command, err := proc.Resolve(s)
	if err != nil {
		return shortDigest()
	}
	var stamps []string
	for i, word := range command {
		path := word
		if !filepath.IsAbs(path) {
			path = filepath.Join(s.Dir, path)
		}
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && (i == 0 || isCode(info)) {
			stamps = append(stamps, stamp(path, info))
		}
	}
	return shortDigest(stamps...)
}

// isCode reports whether a file among the arguments is part of the program. Any other is taken
// for data, such as a database, which changes all the time.
func isCode(info os.FileInfo) bool {
	switch strings.ToLower(filepath.Ext(info.Name())) {
	case ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".py", ".pyz", ".rb", ".php", ".pl", ".lua", ".exs", ".go",
		".sh", ".bash", ".ps1", ".bat", ".cmd", ".jar", ".dll", ".exe", ".wasm":
		return true
	case "":
		return info.Mode()&0o111 != 0
	}
	return false
}

func stamp(path string, info os.FileInfo) string {
	if info.Size() <= maxHashed {
		if content, err := os.ReadFile(path); err == nil {
			return server.Digest(string(content))
		}
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

func shortDigest(parts ...string) string { return server.Digest(parts...)[:12] }
