package config

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

// A launcher is a script that install writes for an entry whose arguments must stay as they are. A comment
// near its top says which command line it stands for, so that reading it takes no shell.
const (
	launcherLabel   = "preheat-launcher 1 " // with the version of the format
	maxLauncherHead = 64 << 10
)

// LauncherMark returns the text of the comment by which a launcher is recognised. The launcher runs head,
// which starts with preheat's path, followed by its own arguments.
func LauncherMark(head []string) string {
	words, _ := json.Marshal(head) // strings always encode
	return launcherLabel + string(words)
}

// ReadLauncher returns the command line that the script at path stands for, and reports whether it is a launcher.
func ReadLauncher(path string) (head []string, ok bool) {
	path = expandHome(path)
	if !filepath.IsAbs(path) || !isScript(path) {
		return nil, false
	}
	content, _ := readAtMost(path, maxLauncherHead)
	for line := range strings.Lines(string(content)) {
		_, comment, _ := strings.Cut(line, " ")
		if words, found := strings.CutPrefix(comment, launcherLabel); found {
			err := json.Unmarshal([]byte(words), &head)
			return head, err == nil && len(head) > 0
		}
	}
	return nil, false
}

// isScript reports whether path is a file that is small enough to be a launcher. Opening a pipe could block.
func isScript(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() <= maxLauncherHead
}
