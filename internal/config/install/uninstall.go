package install

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
)

// Uninstall plans to take preheat out of the files. Unless the user named them, it also takes it out of
// every other file that install has changed, and out of Claude Code's settings and the shell's start-up file.
func (s Setup) Uninstall(files []*config.File) Plan {
	if !s.Named {
		files = s.withChangedFiles(files)
	}
	var plan Plan
	for _, file := range files {
		plan.Rewrites = append(plan.Rewrites, s.planFile(file, s.uninstallIn))
	}
	switch {
	case s.selectsClaude():
		s.planPrefixRemoval(&plan)
	case slices.ContainsFunc(files, readByClaude) && !othersNeedHooks(files):
		plan.Rewrites = append(plan.Rewrites, s.planSettings(removeFromSettings))
	}
	return plan
}

// withChangedFiles adds the config files that install has changed, wherever they are.
func (s Setup) withChangedFiles(files []*config.File) []*config.File {
	known := files
	add := func(path string, client *config.Client) {
		if !exists(path) {
			return
		}
		file, _ := config.Read(path, client) // the file carries its error into the plan
		selected := file != nil && (s.Only == nil || file.Client == s.Only)
		if selected && !slices.ContainsFunc(files, file.Same) {
			files = append(files, file)
		}
	}
	for _, r := range allRecords(configFile) {
		client, _ := config.ByID(r.Client) // without one, the file tells it again
		add(r.Path, client)
	}
	// Records of version 1 hold no path. A backup shows which files of the clients' projects were changed.
	for _, file := range known {
		for _, path := range file.Client.KnownProjectFiles() {
			if len(backupsOf(s.Home, path)) > 0 && holdsWrappedEntries(path) {
				add(path, file.Client)
			}
		}
	}
	return files
}

func holdsWrappedEntries(path string) bool {
	file, err := config.Read(path, nil)
	return err == nil && hasWrappedEntries(file)
}

func hasWrappedEntries(file *config.File) bool {
	return slices.ContainsFunc(file.Entries, func(e config.Entry) bool { return e.Shim != nil })
}

// othersNeedHooks reports whether servers outside the unwrapped files still run through preheat in Claude Code.
func othersNeedHooks(unwrapped []*config.File) bool {
	remains := func(file *config.File) bool {
		return hasWrappedEntries(file) && !slices.ContainsFunc(unwrapped, file.Same)
	}
	return FindFolder().PrefixGap() == "" || slices.ContainsFunc(config.Find(claude(), false), remains)
}

func (s Setup) uninstallIn(d *draft) {
	s.unwrapAll(d)
	removeTurnWait(d)
	if !d.Unfinished {
		d.record = newRecord()
	}
}

func (s Setup) unwrapAll(d *draft) {
	for _, e := range d.file.Entries {
		e = s.recoverLauncher(d, e)
		switch {
		case hasLostLauncher(e):
			d.giveUp(e, lostLauncher)
		case e.Shim == nil && !config.Runs(e.Argv, "run") && !config.IsGateway(e.Argv):
		case e.Err != nil:
			d.giveUp(e, fault(e))
		case e.Shim == nil || e.Shim.URL != "":
			d.leave(e, "it uses preheat in a way that install did not write; edit it by hand")
		case !editable(e):
			d.giveUp(e, notEditable)
		default:
			d.unwrap(e)
		}
	}
}

// giveUp leaves an entry that install wrapped and that cannot be restored.
func (d *draft) giveUp(e config.Entry, reason string) {
	d.leave(e, reason)
	d.Unfinished = true
}

// SelectsAll reports whether the command is about every client and every file.
func (s Setup) SelectsAll() bool { return !s.Named && s.Only == nil }

// Finish follows an uninstall that was carried out. It forgets the files that are gone. If everything was undone
// it also unlinks the binary, so that terminals which are still open start their servers direct.
func (s Setup) Finish(plan Plan) {
	for _, r := range allRecords(configFile, settingsFile, shellFile) {
		if !exists(r.Path) {
			_ = newRecord().save(s.Home, r.Path) // a record that stays only costs the next uninstall a look
		}
	}
	// Where there are no scripts, an entry that could not be restored still needs the copy of the binary.
	if s.SelectsAll() && (script.Supported || !plan.Unrestored()) {
		binary := FindFolder().binary()
		_ = os.Remove(binary) // Windows refuses while it runs
		removeIfEmpty(filepath.Dir(binary))
	}
}

// Unrestored reports whether an uninstall leaves something of preheat in a file.
func (p Plan) Unrestored() bool {
	return slices.ContainsFunc(p.Rewrites, func(r *Rewrite) bool { return r.Err != nil || r.Unfinished })
}
