package install

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
)

const (
	shellTitle = "Your shell"
	prefixName = "Claude Code's shell prefix"
	// shellMark ends the line that install adds, which is how it is found again.
	shellMark = " # added by preheat install"

	// Each line exports the prefix only if its script is there, since Claude Code runs no command and no hook
	// through a missing one. A prefix that was exported before is kept, for the script to call.
	prefixInHome = `"$HOME/` + folderInHome + "/" + script.PrefixName + `"`
	posixLine    = `if [ -x ` + prefixInHome + ` ] && [ "${` + script.PrefixVariable + `-}" != ` + prefixInHome + ` ]; then ` +
		`export ` + script.NextVariable + `="${` + script.PrefixVariable + `-}" ` + script.PrefixVariable + `=` + prefixInHome + `; fi` + shellMark
	fishLine = `if test -x ` + prefixInHome + `; and test "$` + script.PrefixVariable + `" != ` + prefixInHome + `; ` +
		`set -gx ` + script.NextVariable + ` "$` + script.PrefixVariable + `"; set -gx ` + script.PrefixVariable + ` ` + prefixInHome + `; end` + shellMark
)

// A shell is one that install can add its line for.
type shell struct {
	name    string
	startup string // the file that it reads in a new terminal
	line    string
}

func shells() []shell {
	home, _ := os.UserHomeDir() // Install has made sure of it
	configs := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	return []shell{
		{"bash", bashStartup(home), posixLine},
		{"zsh", filepath.Join(cmp.Or(os.Getenv("ZDOTDIR"), home), ".zshrc"), posixLine},
		{"fish", filepath.Join(configs, "fish", "config.fish"), fishLine},
	}
}

// bashStartup returns the file that bash reads in a new terminal, which on macOS is a login shell.
func bashStartup(home string) string {
	if runtime.GOOS != "darwin" {
		return filepath.Join(home, ".bashrc")
	}
	for _, name := range []string{".bash_profile", ".bash_login", ".profile"} {
		if exists(filepath.Join(home, name)) {
			return filepath.Join(home, name)
		}
	}
	return filepath.Join(home, ".bash_profile")
}

// hidesZshFolder reports whether zsh may read its .zshrc from a folder that this process has not been told of.
func hidesZshFolder() bool {
	home, _ := os.UserHomeDir()                               // Install has made sure of it
	content, _ := os.ReadFile(filepath.Join(home, ".zshenv")) // most users have none
	setsFolder := func(line []byte) bool { return bytes.Contains(code(line), []byte("ZDOTDIR=")) }
	return os.Getenv("ZDOTDIR") == "" && slices.ContainsFunc(splitLines(content), setsFolder)
}

// startupFiles returns the start-up files that hold install's line.
func startupFiles() []string {
	var paths []string
	for _, sh := range shells() {
		paths = append(paths, sh.startup)
	}
	for _, r := range allRecords(shellFile) {
		if !slices.Contains(paths, r.Path) {
			paths = append(paths, r.Path)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		content, _ := config.ReadBytes(path) // one that cannot be read exports nothing
		return !slices.ContainsFunc(splitLines(content), exportsPrefix)
	})
}

// planShellLine plans to have the user's shell export the prefix. Where that cannot be done,
// the plan says which line to add by hand. It reports whether new terminals will have the prefix.
func (s Setup) planShellLine() (r *Rewrite, exported bool) {
	name := filepath.Base(os.Getenv("SHELL"))
	index := slices.IndexFunc(shells(), func(sh shell) bool { return sh.name == strings.TrimPrefix(name, "-") })
	sh := shell{line: posixLine}
	if index >= 0 {
		sh = shells()[index]
	}
	r = &Rewrite{Path: sh.startup, Title: shellTitle}
	var why error
	switch {
	case slices.Contains(startupFiles(), sh.startup):
		r.note(prefixName, "already there")
		return r, true
	case s.NoShell:
		why = errors.New("--no-shell was given")
	case index < 0:
		why = errors.New("SHELL names none of bash, zsh and fish")
	case sh.name == "zsh" && hidesZshFolder():
		why = errors.New("~/.zshenv sets ZDOTDIR without exporting it, so the place of .zshrc is not known")
	default:
		why = whyUnwritable(sh.startup)
	}
	if why != nil {
		r.note(prefixName, fmt.Sprintf("not exported, so %s: %v. To cover them, add this line to your shell's start-up file: %s", uncovered, why, sh.line))
		return r, false
	}
	r = s.planShellFile(sh.startup, func(r *Rewrite) { addLine(r, sh.line) })
	return r, r.Err == nil
}

func (s Setup) planShellFile(path string, change func(*Rewrite)) *Rewrite {
	r := &Rewrite{Path: path, Title: shellTitle, record: loadRecord(s.Home, path)}
	r.again = func() *Rewrite { return s.planShellFile(path, change) }
	content, err := config.ReadBytes(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Err = err
		return r
	}
	r.before = content
	change(r)
	r.checkWritable()
	return r
}
