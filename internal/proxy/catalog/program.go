package catalog

import (
	"fmt"
	"os"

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
		if err == nil {
			return server.Digest(string(content))
		}
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

func shortDigest(parts ...string) string { return server.Digest(parts...)[:12] }
