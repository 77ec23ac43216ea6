package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/state"
)

// writeAttempts bounds how often a change is planned anew for a file that its client keeps saving.
const writeAttempts = 5

var errRewritten = errors.New("another program changed it meanwhile, so it was left as it is; run the command again")

// checkWritable turns a plan that could not be carried out into an error, before anyone is asked about it.
func (r *Rewrite) checkWritable() {
	if len(r.Changes) == 0 {
		return
	}
	err := whyUnwritable(r.Path)
	if err != nil {
		r.refuse(err)
	}
}

func whyUnwritable(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil && exists(path):
		return errors.New("it links to a file that does not exist")
	case err == nil && !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case err == nil && info.Mode()&0o200 == 0:
		return errors.New("it is read-only; make it writable, or change it where it comes from")
	}
	return nil
}

// Write makes the change, after saving a private copy of the file in the state folder.
//
// Clients rewrite their files while they run. If one has done so since the plan was made, the plan is
// made again from the new content, and carried out if it comes to the same changes.
func (r *Rewrite) Write(home state.Dir) error {
	if r.needs != nil && r.needs.Err != nil {
		return fmt.Errorf("%s was left as it is, since its change is only safe with that of %s", r.Path, r.needs.Path)
	}
	plan := r
	for range writeAttempts {
		err := plan.write(home)
		if !errors.Is(err, errRewritten) {
			return err
		}
		plan = r.again()
		same := slices.Equal(plan.Changes, r.Changes) && slices.EqualFunc(plan.commands, r.commands, slices.Equal)
		if plan.Err != nil || !same {
			break
		}
	}
	return fmt.Errorf("%s: %w", r.Path, errRewritten)
}

func (r *Rewrite) write(home state.Dir) error {
	err := r.checkUnchanged()
	if err != nil {
		return err
	}
	err = backUp(home, r.Path, r.before)
	if err != nil {
		return fmt.Errorf("%s: no backup could be made: %w", r.Path, err)
	}
	for path, content := range r.launchers {
		err = writeProgram(path, content)
		if err != nil {
			return err
		}
	}
	// Should this process end or the write fail, the record must cover the old content as well as the new.
	err = loadRecord(home, r.Path).with(r.record).save(home, r.Path)
	if err != nil {
		return err
	}
	err = r.replace()
	if err != nil {
		return err
	}
	return r.record.save(home, r.Path)
}

func (r *Rewrite) checkUnchanged() error {
	now, err := config.ReadBytes(r.Path)
	gone := errors.Is(err, fs.ErrNotExist)
	if err != nil && !gone {
		return err
	}
	if gone != (r.before == nil) || !bytes.Equal(now, r.before) {
		return errRewritten
	}
	return nil
}

// replace gives the file behind any symbolic links the new content, with the same mode and owner.
func (r *Rewrite) replace() error {
	target := resolved(r.Path)
	if r.deletes {
		err := os.Remove(target)
		if r.dropFolder {
			_ = os.Remove(filepath.Dir(target)) // fails, as it should, if anything else is there by now
		}
		return err
	}
	sibling, err := writeSibling(target, r.after)
	defer func() { _ = os.Remove(sibling) }() // it is gone already after a rename
	if err != nil {
		return fmt.Errorf("write %s: %w", target, err)
	}
	if r.before != nil && exchange(sibling, target) == nil {
		return r.checkDisplaced(sibling, target)
	}
	// Without an exchange, a save is lost only if it falls between these two steps.
	stamp, _ := os.Stat(target)
	err = r.checkUnchanged()
	if err != nil {
		return err
	}
	if stamp != nil && changedSince(target, stamp) {
		return errRewritten
	}
	return os.Rename(sibling, target)
}

func changedSince(path string, stamp fs.FileInfo) bool {
	now, err := os.Stat(path)
	return err != nil || !os.SameFile(now, stamp) || !now.ModTime().Equal(stamp.ModTime())
}

// checkDisplaced looks at what an exchange took out of the target's place, and puts it back if the client had saved it
// since the plan was made. No check before a rename could be sure of that, since a save may follow the check.
func (r *Rewrite) checkDisplaced(sibling, target string) error {
	expected := r.before
	placed := r.after
	var outcome error
	for {
		displaced, err := os.ReadFile(sibling)
		if err == nil && bytes.Equal(displaced, expected) {
			return outcome
		}
		// Putting it back may displace a still newer save, so that is checked in turn.
		err = errors.Join(err, exchange(sibling, target))
		if err != nil {
			return err
		}
		outcome = errRewritten
		expected = placed
		placed = displaced
	}
}

// writeSibling writes content to a new file beside target, with the mode and the owner that target has.
func writeSibling(target string, content []byte) (path string, err error) {
	dir := filepath.Dir(target)
	err = os.MkdirAll(dir, 0o700)
	if err != nil {
		return "", err
	}
	prefix := "." + filepath.Base(target) + "."
	for _, leftover := range numberedFiles(dir, prefix, ".tmp") { // of a run that was killed
		_ = os.Remove(leftover)
	}
	file, err := os.CreateTemp(dir, prefix+"*.tmp")
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	old, absent := os.Stat(target)
	if absent == nil {
		err = errors.Join(err, file.Chmod(old.Mode().Perm()), keepOwner(file, old))
	}
	return file.Name(), errors.Join(err, file.Sync(), file.Close())
}
