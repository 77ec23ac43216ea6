package install

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/state"
)

// folderInHome is the place of the [Folder]. No variable moves it, since start-up files and settings
// that travel between machines name it by way of $HOME.
const folderInHome = ".local/lib/preheat"

var errNoFolder = errors.New("no home folder is known, so there is no place for preheat's scripts; set HOME")

// A Folder holds what the user's configs depend on, so it lies apart from the state folder, which may be deleted at any time:
//
//	preheat          the script that entries name
//	preheat-prefix   Claude Code's shell prefix
//	launchers/       the scripts that Codex's entries name
//	bin/preheat      a link to the binary, or a copy; without it all the scripts run their servers direct
//	installs/        a record of each file that install has changed
type Folder string

// FindFolder returns the user's folder, which need not exist. It is "" if no home folder is known.
func FindFolder() Folder {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return Folder(filepath.Join(home, folderInHome))
}

func (f Folder) dir() state.Dir { return state.Dir(f) }

func (f Folder) binary() string { return binaryIn(f.dir()) }

func (f Folder) prefix() string { return f.dir().Path(script.PrefixName) }

func (f Folder) launchers() string { return f.dir().Path("launchers") }

// shim returns the program that entries name. Where there are no scripts, that is the copy of the binary.
func (f Folder) shim() string {
	if !script.Supported {
		return f.binary()
	}
	return f.dir().Path("preheat")
}

func binaryIn(dir state.Dir) string {
	if runtime.GOOS == "windows" {
		return dir.Path("bin", "preheat.exe")
	}
	return dir.Path("bin", "preheat")
}

// Target returns the binary that an entry's program comes to, if that program lies in the folder.
// The binary is "" if it is gone, in which case the entry's server runs direct.
func (f Folder) Target(program string) (binary string, ours bool) {
	if program != f.shim() && program != f.binary() {
		return "", false
	}
	binary, _ = filepath.EvalSymlinks(f.binary())
	return binary, true
}

// OutdatedCopies returns the copies of preheat that install made and that differ from the running binary.
func (f Folder) OutdatedCopies(home state.Dir) []string {
	running, err := os.Executable()
	if err != nil {
		return nil
	}
	return slices.DeleteFunc([]string{f.binary(), earlierCopy(home)}, func(path string) bool {
		return !isRegular(path) || sameContent(running, path)
	})
}

// earlierCopy returns where install put its copy before there was a Folder. It returns "" if that place is
// on PATH, as when the state folder is ~/.local: what lies there is the user's own installation.
func earlierCopy(home state.Dir) string {
	if slices.Contains(filepath.SplitList(os.Getenv("PATH")), home.Path("bin")) {
		return ""
	}
	return binaryIn(home)
}

func isRegular(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// Scripts is the planned update of the [Folder]. It comes before any file that names a script is written.
type Scripts struct {
	Folder Folder
	Binary Binary

	link     bool              // the link to the binary is to be made anew
	copies   []string          // the paths that get a copy of the binary
	programs map[string][]byte // the scripts to write, by path
}

// planScripts returns nil if the folder is as it should be. The prefix is nil if there is to be no new one.
func (s Setup) planScripts(folder Folder, prefix *script.Prefix) *Scripts {
	plan := &Scripts{Folder: folder, Binary: s.Binary, programs: map[string][]byte{}}
	if script.Supported {
		plan.addProgram(folder.shim(), script.Shim(folder.binary()))
	}
	if prefix != nil {
		plan.addProgram(folder.prefix(), prefix.Bytes())
	}
	linked, _ := os.Readlink(folder.binary())
	isCopied := isRegular(folder.binary()) && sameContent(s.Binary.Path, folder.binary())
	runsFromFolder := isCopied && resolved(s.Binary.Path) == resolved(folder.binary())
	switch {
	case s.Binary.Copy && !isCopied:
		plan.copies = append(plan.copies, folder.binary())
	case !s.Binary.Copy && !runsFromFolder:
		plan.link = linked != s.Binary.Path
	}
	if slices.Contains(folder.OutdatedCopies(s.Home), earlierCopy(s.Home)) { // files that are not selected now may name it
		plan.copies = append(plan.copies, earlierCopy(s.Home))
	}
	if !plan.link && len(plan.copies)+len(plan.programs) == 0 {
		return nil
	}
	return plan
}

func (s *Scripts) addProgram(path string, content []byte) {
	if !holds(path, content) {
		s.programs[path] = content
	}
}

// Write brings the folder up to date. Sessions that start meanwhile see each file's old content or its new.
func (s *Scripts) Write() error {
	var problems []error
	for path, content := range s.programs {
		problems = append(problems, writeProgram(path, content))
	}
	for _, path := range s.copies {
		problems = append(problems, copyProgram(s.Binary.Path, path))
	}
	if s.link {
		problems = append(problems, replaceLink(s.Binary.Path, s.Folder.binary()))
	}
	err := errors.Join(problems...)
	if err != nil {
		return err
	}
	_, err = exec.LookPath(s.Folder.shim())
	if err != nil {
		return fmt.Errorf("no config was changed, since programs cannot be run from %s; it may be mounted with noexec: %w", s.Folder, err)
	}
	return nil
}

func copyProgram(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return writeProgram(to, content)
}

func writeProgram(path string, content []byte) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err != nil {
		return err
	}
	return state.Replace(path, content, 0o700, func(file *os.File) error {
		if runtime.GOOS == "windows" { // it lets a running program be renamed, but not replaced
			_ = os.Rename(path, path+".old")
		}
		return file.Sync()
	})
}

func replaceLink(target, path string) error {
	sibling := path + ".new"
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), removeIfThere(sibling))
	if err != nil {
		return err
	}
	err = os.Symlink(target, sibling)
	if err != nil {
		return err
	}
	return os.Rename(sibling, path)
}
