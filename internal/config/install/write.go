package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	backupsKept = 5 // of each file
	attempts    = 5
)

var errRewritten = errors.New("another program changed it meanwhile, so it was left as it is; run the command again")

// checkWritable turns a plan that could not be carried out into an error, before anyone is asked about it.
func (r *Rewrite) checkWritable() *Rewrite {
	if len(r.Changes) == 0 {
		return r
	}
	switch info, err := os.Stat(r.Path); {
	case err != nil && exists(r.Path):
		r.Err = fmt.Errorf("%s: it links to a file that does not exist", r.Path)
	case err == nil && !info.Mode().IsRegular():
		r.Err = fmt.Errorf("%s: it is not a regular file", r.Path)
	case err == nil && info.Mode()&0o200 == 0:
		r.Err = fmt.Errorf("%s: it is read-only; make it writable, or change it where it comes from", r.Path)
	default:
		return r
	}
	r.Changes, r.Wrapped = nil, nil
	return r
}

// Write makes the change, after saving a private copy of the file under h.
//
// Clients rewrite their files while they run. If one has done so since the plan was made, the plan is
// made again from the new content, and carried out if it comes to the same changes.
func (r *Rewrite) Write(h state.Dir) error {
	plan := r
	for range attempts {
		err := plan.write(h)
		if !errors.Is(err, errRewritten) {
			return err
		}
		if plan = r.again(); plan.Err != nil || !slices.Equal(plan.Changes, r.Changes) {
			break
		}
	}
	return fmt.Errorf("%s: %w", r.Path, errRewritten)
}

func (r *Rewrite) write(h state.Dir) error {
	if err := r.unchanged(); err != nil {
		return err
	}
	if err := r.backUp(h); err != nil {
		return fmt.Errorf("%s: no backup could be made: %w", r.Path, err)
	}
	// Should this process end or the write fail, the record must cover the old content as well as the new.
	if err := loadRecord(h, r.Path).with(r.record).save(h, r.Path); err != nil {
		return err
	}
	if err := r.replace(); err != nil {
		return err
	}
	return r.record.save(h, r.Path)
}

func (r *Rewrite) unchanged() error {
	now, err := config.ReadBytes(r.Path)
	switch gone := errors.Is(err, fs.ErrNotExist); {
	case err != nil && !gone:
		return err
	case gone != (r.before == nil) || !bytes.Equal(now, r.before):
		return errRewritten
	}
	return nil
}

// replace swaps the file behind any symbolic links for one with the new content, and the same mode and owner.
func (r *Rewrite) replace() error {
	target := resolved(r.Path)
	dir := filepath.Dir(target)
	if r.after == nil {
		err := os.Remove(target)
		if r.dropFolder {
			_ = os.Remove(dir) // fails, as it should, if anything else is there by now
		}
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	mode := fs.FileMode(0o600)
	info, err := os.Stat(target)
	if err == nil {
		mode = info.Mode().Perm()
	}
	sweep(dir, "."+filepath.Base(target)+".", ".tmp", 0) // left by a run that was killed
	return state.Replace(target, r.after, mode, func(file *os.File) error {
		if err := errors.Join(keepOwner(file, info), file.Sync()); err != nil {
			return err
		}
		return r.unchanged()
	})
}

func (r *Rewrite) backUp(h state.Dir) error {
	if r.before == nil {
		return nil
	}
	dir, err := h.Make("backups")
	if err != nil {
		return err
	}
	prefix := strings.TrimPrefix(filepath.Base(r.Path), ".") + "." + fileID(r.Path) + "."
	stamp := strings.Replace(time.Now().UTC().Format("20060102150405.000"), ".", "", 1)
	defer sweep(dir, prefix, ".bak", backupsKept)
	return state.Replace(filepath.Join(dir, prefix+stamp+".bak"), r.before, 0o600, (*os.File).Sync)
}

// sweep removes all but the last few of the files whose name is prefix, digits and suffix.
func sweep(dir, prefix, suffix string, keep int) {
	files, _ := os.ReadDir(dir)
	files = slices.DeleteFunc(files, func(file fs.DirEntry) bool {
		rest, starts := strings.CutPrefix(file.Name(), prefix)
		return !starts || rest == suffix || strings.TrimLeft(rest, "0123456789") != suffix
	})
	for _, file := range files[:max(len(files)-keep, 0)] {
		_ = os.Remove(filepath.Join(dir, file.Name()))
	}
}
