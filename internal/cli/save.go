package cli

import (
	"fmt"
	"os"
	"path/filepath"
)

// checkTarget refuses a file that cannot be written, before any time goes into its content.
func checkTarget(flag, path string) error {
	switch {
	case path == "":
		return nil
	case isFolder(path):
		return fmt.Errorf("%s needs the name of a file, but %s is a folder", flag, path)
	case !isFolder(filepath.Dir(path)):
		return fmt.Errorf("%s %s: there is no folder %s", flag, path, filepath.Dir(path))
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// save writes a file that a flag may have asked for.
func save(path string, content func() []byte) error {
	if path == "" {
		return nil
	}
	return os.WriteFile(path, content(), 0o644)
}
