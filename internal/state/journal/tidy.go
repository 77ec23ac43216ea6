package journal

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	tidyEvery = time.Hour
	day       = 24 * time.Hour
	// digestLength is the least run of hexadecimal digits in the name of a file that preheat made.
	digestLength = 16
)

// An allowance is what a folder may hold. The files that were used last stay.
type allowance struct {
	folder string
	age    time.Duration
	files  int
	bytes  int64
}

var allowances = [...]allowance{
	{logsFolder, 14 * day, 500, 200 << 20},
	{historyFolder, 90 * day, 2000, 8 << 20},
	{"catalog", 90 * day, 2000, 256 << 20},
}

// tidy keeps the home private and bounded. Of all the processes that use it, one does so each hour.
// What cannot be removed now is tried again next time, so errors are not reported.
func tidy(h state.Dir) {
	const stamp = ".tidied"
	if info, err := os.Stat(h.Path(rowsFolder, stamp)); err == nil && time.Since(info.ModTime()).Abs() < tidyEvery {
		return
	}
	if h.Write(rowsFolder, stamp, nil) != nil {
		return
	}
	makePrivate(h)
	for _, a := range allowances {
		a.enforce(h.Path(a.folder))
	}
	for _, file := range ownFiles(h.Path(rowsFolder)) {
		id, _, _ := strings.Cut(file.Name(), ".")
		// A lock file that is new may be about to be locked.
		if lock := h.Path(rowsFolder, id+".lock"); time.Since(file.ModTime()) > time.Minute && !isHeld(lock) {
			removeBoard(lock)
		}
	}
}

func (a allowance) enforce(dir string) {
	files := ownFiles(dir)
	slices.SortFunc(files, func(x, y fs.FileInfo) int { return y.ModTime().Compare(x.ModTime()) })
	var size int64
	for i, file := range files {
		if size += file.Size(); i >= a.files || size > a.bytes || time.Since(file.ModTime()) > a.age {
			_ = os.Remove(filepath.Join(dir, file.Name()))
		}
	}
}

// ownFiles lists the files in dir that preheat made, and removes those that it left half written.
// Others are never touched, since --home may name a folder that has a logs folder of its own.
func ownFiles(dir string) []fs.FileInfo {
	entries, _ := os.ReadDir(dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case err != nil || !info.Mode().IsRegular() || !isOwn(entry.Name()):
		case !strings.HasSuffix(entry.Name(), ".tmp"):
			files = append(files, info)
		case time.Since(info.ModTime()) > time.Hour:
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

func isOwn(name string) bool {
	digits := strings.FieldsFunc(name, func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) })
	return slices.ContainsFunc(digits, func(run string) bool { return len(run) == digestLength || len(run) == 2*digestLength })
}

// makePrivate closes a home that the user made beforehand, unless it holds anything that others can use.
func makePrivate(h state.Dir) {
	const others = 0o077
	info, err := os.Stat(h.Path())
	if err != nil || info.Mode()&others == 0 || info.Mode()&fs.ModeSticky != 0 {
		return
	}
	entries, _ := os.ReadDir(h.Path())
	for _, entry := range entries {
		if inside, err := entry.Info(); err != nil || inside.Mode()&others != 0 {
			return
		}
	}
	_ = os.Chmod(h.Path(), info.Mode()&^others)
}
