package proc

import (
	"os"
	"path/filepath"
	"strings"
)

// Scripts returns the paths of the files among a command's arguments that are part of its program.
// Any other file is taken for data, such as a database, which changes all the time.
func Scripts(args []string, dir string) []string {
	var scripts []string
	for _, path := range args {
		if strings.HasPrefix(path, "-") {
			continue
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if isScript(path) {
			scripts = append(scripts, path)
		}
	}
	return scripts
}

func isScript(path string) bool {
	var mustBeExecutable bool
	switch strings.ToLower(filepath.Ext(path)) {
	case ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".py", ".pyz", ".rb", ".php", ".pl", ".lua", ".exs", ".go",
		".sh", ".bash", ".ps1", ".bat", ".cmd", ".jar", ".dll", ".exe", ".wasm":
	case "":
		mustBeExecutable = true
	default:
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && (!mustBeExecutable || info.Mode()&0o111 != 0)
}
