package install

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
)

// An entry that names a launcher no longer shows its own program. This file finds that again once the launcher is gone.

const lostLauncher = "its launcher is gone, and no record or backup holds its own command; put that back by hand"

// isLauncher reports whether a command is one of install's launchers, whether or not that is still there.
func isLauncher(command string) bool {
	return strings.HasPrefix(command, FindFolder().launchers()+string(filepath.Separator))
}

func hasLostLauncher(e config.Entry) bool {
	return e.Shim == nil && len(e.Argv) > 0 && isLauncher(e.Argv[0])
}

// recoverLauncher returns an entry whose launcher is gone as if that were there, with no flags, if its program can be found.
// It returns any other entry as it is.
func (s Setup) recoverLauncher(d *draft, e config.Entry) config.Entry {
	if !hasLostLauncher(e) {
		return e
	}
	was := d.record.Entries[entryKey(e)]
	if was.Command == "" {
		was = s.originalInBackups(e)
		d.record.keep(e, was)
	}
	if was.Command != "" {
		command := append([]string{was.Command}, e.Argv[1:]...)
		e.Shim = &config.Shim{Binary: FindFolder().binary(), Launcher: e.Argv[0], Spec: server.Spec{Name: e.Name, Command: command}}
	}
	return e
}

// originalInBackups returns an entry's program as it was when install last found it without a launcher.
func (s Setup) originalInBackups(e config.Entry) original {
	for _, path := range slices.Backward(backupsOf(s.Home, e.File.Path)) {
		doc, err := config.ReadDocument(path, e.File.Document.Syntax)
		if err != nil {
			continue
		}
		for _, old := range e.File.With(doc).Entries {
			if old.Name == e.Name && len(old.Argv) > 0 && old.Shim == nil && !hasLostLauncher(old) {
				return original{Command: old.Argv[0], Source: doc.Source(old.Command)}
			}
		}
	}
	return original{}
}
