package install

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

// BackupFolder is where the state folder keeps the earlier content of changed files.
const BackupFolder = "backups"

const (
	backupsKept  = 5 // of each file
	backupSuffix = ".bak"
)

func backupPrefix(path string) string {
	return strings.TrimPrefix(filepath.Base(path), ".") + "." + fileID(path) + "."
}

// backupsOf returns the backups of the file at path, oldest first.
func backupsOf(home state.Dir, path string) []string {
	return numberedFiles(home.Path(BackupFolder), backupPrefix(path), backupSuffix)
}

// backUp saves a private copy of a file's content, and removes the oldest copies.
func backUp(home state.Dir, path string, content []byte) error {
	if content == nil {
		return nil
	}
	dir, err := home.Make(BackupFolder)
	if err != nil {
		return err
	}
	// A backup is numbered by the time, but always after the others, since the clock may have been set back.
	prefix := filepath.Join(dir, backupPrefix(path))
	number := digits(strings.Replace(time.Now().UTC().Format("20060102150405.000"), ".", "", 1))
	older := backupsOf(home, path)
	for _, backup := range older {
		number = max(number, 1+digits(strings.TrimSuffix(strings.TrimPrefix(backup, prefix), backupSuffix)))
	}
	err = state.Replace(prefix+strconv.FormatUint(number, 10)+backupSuffix, content, 0o600, (*os.File).Sync)
	if err != nil {
		return err
	}
	for _, backup := range older[:max(len(older)+1-backupsKept, 0)] {
		_ = os.Remove(backup) // one too many does no harm
	}
	return nil
}

// digits returns the number that s spells, or 0.
func digits(s string) uint64 {
	number, _ := strconv.ParseUint(s, 10, 63)
	return number
}

// numberedFiles returns the paths of the files in dir whose name is prefix, a number and suffix, by name.
func numberedFiles(dir, prefix, suffix string) []string {
	files, _ := os.ReadDir(dir) // a folder that is not there holds none
	var paths []string
	for _, file := range files {
		rest, starts := strings.CutPrefix(file.Name(), prefix)
		if starts && rest != suffix && strings.TrimLeft(rest, "0123456789") == suffix {
			paths = append(paths, filepath.Join(dir, file.Name()))
		}
	}
	return paths
}
