package install

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/install/script"
)

// A Binary is the preheat that the scripts are to run.
type Binary struct {
	Path   string
	Copy   bool // it may move or vanish, so the [Folder] gets a copy of it rather than a link
	OnPath bool // a bare "preheat" will start it too
}

// FindBinary picks a path that survives an upgrade: the one on PATH, with its symbolic links unresolved,
// or else that of the running binary.
func FindBinary() (Binary, error) {
	running, err := os.Executable()
	if err != nil {
		return Binary{}, err
	}
	binary := Binary{Path: running, Copy: isFleeting(running) || !script.Supported}
	found, err := exec.LookPath("preheat")
	if err == nil {
		found, err = filepath.Abs(found)
	}
	switch {
	case err != nil || isFleeting(found): // npx and `npm run` lend a folder to PATH that later shells will not have
	case !isNative(found):
		binary.OnPath = true
	case sameContent(found, running): // another version may not know the flags that this one writes
		binary.OnPath = true
		if script.Supported && !isFleeting(resolved(found)) {
			binary.Path = found
			binary.Copy = false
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

// isNative tells a program from npm's launcher, which would cost each start more than all of preheat does.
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

func sameContent(a, b string) bool {
	if resolved(a) == resolved(b) {
		return exists(a)
	}
	content, err := os.ReadFile(a)
	return err == nil && holds(b, content)
}

// holds reports whether the file at path has just this content.
func holds(path string, content []byte) bool {
	now, err := os.ReadFile(path)
	return err == nil && bytes.Equal(now, content)
}
