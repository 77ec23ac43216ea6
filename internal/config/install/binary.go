package install

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/state"
)

// A Binary is the preheat that config files are to name.
type Binary struct {
	Path   string
	OnPath bool   // a bare "preheat" will start one too
	source string // the running binary, if Path is to hold a copy of it
}

// FindBinary picks a path that survives an upgrade: the one on PATH, with its symbolic links unresolved, or else
// that of the running binary. Where neither is a native program that stays put, it is that of a copy under h.
func FindBinary(h state.Dir) (Binary, error) {
	running, err := os.Executable()
	if err != nil {
		return Binary{}, err
	}
	var found string
	if path, err := exec.LookPath("preheat"); err == nil {
		found, _ = filepath.Abs(path)
	}
	// npx and `npm run` lend a folder to PATH that later shells will not have.
	binary := Binary{OnPath: found != "" && !isFleeting(found)}
	switch {
	case binary.OnPath && isNative(found) && !isFleeting(resolved(found)):
		binary.Path = found
	case !binary.OnPath && !isFleeting(running) && config.IsPreheat(running):
		binary.Path = running
	case h == "":
		return binary, state.ErrNone
	default:
		binary.Path, binary.source = h.Path("bin", "preheat"), running
		if runtime.GOOS == "windows" {
			binary.Path += ".exe"
		}
	}
	return binary, nil
}

// isFleeting reports whether path lies where `go run` or a JavaScript package manager keeps what it may drop.
func isFleeting(path string) bool {
	return slices.ContainsFunc(strings.Split(filepath.ToSlash(path), "/"), func(part string) bool {
		cached := len(part) == 64+len("-d") && strings.HasSuffix(part, "-d") // a digest, in a GOCACHE of any name
		return part == "node_modules" || strings.HasPrefix(part, "go-build") || cached
	})
}

// isNative tells a program from a launcher script, which would cost each start more than all of preheat does.
func isNative(path string) bool {
	if runtime.GOOS == "windows" {
		return strings.EqualFold(filepath.Ext(path), ".exe")
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [2]byte
	_, err = io.ReadFull(file, start[:])
	return err == nil && string(start[:]) != "#!"
}

// IsCopy reports whether Path is preheat's own copy of the running binary, which [Binary.Place] makes.
func (b Binary) IsCopy() bool { return b.source != "" }

// Place makes or refreshes the copy.
func (b Binary) Place() error {
	program, err := os.ReadFile(b.source)
	if err != nil {
		return err
	}
	if placed, _ := os.ReadFile(b.Path); bytes.Equal(placed, program) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(b.Path), 0o700); err != nil {
		return err
	}
	return state.Replace(b.Path, program, 0o700, func(file *os.File) error {
		if runtime.GOOS == "windows" { // it lets a running program be renamed, but not replaced
			_ = os.Rename(b.Path, b.Path+".old")
		}
		return file.Sync()
	})
}

// isTracked reports whether git tracks a file, or the one it links to. Without git to ask, being in a work tree counts.
func isTracked(path string) bool {
	return slices.ContainsFunc(slices.Compact([]string{path, resolved(path)}), func(path string) bool {
		dir := filepath.Dir(path)
		if !exists(filepath.Join(config.RepositoryRoot(dir), ".git")) {
			return false
		}
		// A stranger's repository could name a program to run as its file monitor.
		err := exec.Command("git", "-C", dir, "-c", "core.fsmonitor=false", "--literal-pathspecs",
			"ls-files", "--error-unmatch", "--", filepath.Base(path)).Run()
		exit, answered := errors.AsType[*exec.ExitError](err)
		return !answered || exit.ExitCode() != 1
	})
}
