package state

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// PruneEvery is how often one of the processes that use the folder prunes it.
	PruneEvery = time.Hour
	// ShortDigest is the least run of hexadecimal digits in the name of a file that preheat made.
	ShortDigest = 16

	day = 24 * time.Hour
)

// An allowance is what a folder may hold. The files that were written last stay.
type allowance struct {
	folder string
	age    time.Duration
	files  int
	bytes  int64
}

// allowances has a row for each folder whose files would otherwise pile up.
var allowances = [...]allowance{
	{"logs", 14 * day, 500, 200 << 20},
	{"history", 90 * day, 5000, 8 << 20},
	{"usage", 90 * day, 2000, 64 << 20},
	{"prompts", 14 * day, 500, 1 << 20},
	{"catalog", 90 * day, 2000, 128 << 20},
}

// PruneIfDue keeps the folder private and bounded, unless some process has done so within [PruneEvery].
// It reports whether it did. What cannot be removed now is tried again next time, so there is no error.
func (d Dir) PruneIfDue() bool {
	const folder, stamp = "status", ".tidied"
	info, err := os.Stat(d.Path(folder, stamp))
	if err == nil && time.Since(info.ModTime()).Abs() < PruneEvery {
		return false
	}
	err = d.Write(folder, stamp, nil)
	if err != nil {
		return false
	}
	d.makePrivate()
	for _, allowed := range allowances {
		d.enforce(allowed)
	}
	return true
}

// Prune holds one folder to its allowance now, for a writer that has just added much to it.
func (d Dir) Prune(folder string) {
	for _, allowed := range allowances {
		if allowed.folder == folder {
			d.enforce(allowed)
		}
	}
}

func (d Dir) enforce(left allowance) {
	files := d.OwnFiles(left.folder)
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		// A file that does not fit uses up nothing, so one huge file cannot push out all the others.
		if left.files == 0 || file.Size() > left.bytes || time.Since(file.ModTime()) > left.age {
			_ = os.Remove(d.Path(left.folder, file.Name()))
			continue
		}
		left.files--
		left.bytes -= file.Size()
	}
}

// OwnFiles lists the files in a folder of d that preheat made, and removes those that it left half written.
// Others are never touched, since --home may name a folder that has a logs folder of its own.
func (d Dir) OwnFiles(folder string) []fs.FileInfo {
	dir := d.Path(folder)
	entries, _ := os.ReadDir(dir) // a folder that cannot be read has nothing to remove
	var files []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || info.IsDir() || info.Mode()&fs.ModeSymlink != 0 || !HasDigest(entry.Name()) {
			continue
		}
		if !strings.HasSuffix(entry.Name(), ".tmp") {
			files = append(files, info)
		} else if time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

// HasDigest reports whether a name has a digest in it, as the name of a file that preheat made does.
func HasDigest(name string) bool {
	runs := strings.FieldsFunc(name, func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) })
	return slices.ContainsFunc(runs, func(run string) bool { return len(run) == ShortDigest || len(run) == 2*ShortDigest })
}

// makePrivate closes a folder that the user made beforehand, unless it holds anything that others can use.
func (d Dir) makePrivate() {
	const others = 0o077
	info, err := os.Stat(d.Path())
	if err != nil || info.Mode()&others == 0 || info.Mode()&fs.ModeSticky != 0 {
		return
	}
	entries, _ := os.ReadDir(d.Path())
	for _, entry := range entries {
		inside, err := entry.Info()
		if err != nil || inside.Mode()&others != 0 {
			return
		}
	}
	_ = os.Chmod(d.Path(), info.Mode()&^others)
}
