package launcher

import (
	"errors"
	"path/filepath"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// HasOwnCopy reports whether a server's line means a package or a program of the project that it runs in.
// In another folder the same line would fetch whatever the registry has under that name.
func HasOwnCopy(s server.Spec) bool {
	line := Read(s.Command)
	dir, err := filepath.Abs(s.Dir)
	if line.Package == "" || line.Name == "uvx" || err != nil {
		return false
	}
	p, _ := findProject(dir) // an error leaves the nearest project, whose bins are searched upwards anyway
	wanted, ok := parseRequest(line.Package)
	if !ok {
		return false
	}
	installed := readInstalled(p.root, wanted.name)
	fits := installed.Present() && wanted.selector != byTag && wanted.accepts(installed.version())
	return fits || p.declaresBin(line.Package) || p.findBin(line.Package) != "" || p.holdsElsewhere(wanted.name)
}

// WouldDownloadUnasked reports whether npx would fetch a package that the line gives no sign of wanting
// fetched: a bare name, without --yes, of which there is no copy. Such a line usually means a project's own.
func WouldDownloadUnasked(s server.Spec, home state.Dir) bool {
	line := Read(s.Command)
	wanted, ok := parseRequest(line.Package)
	if line.Name != "npx" && line.Name != "npm" || !ok || wanted.selector != byName || line.flags["yes"] != "" || HasOwnCopy(s) {
		return false
	}
	s.Launcher = server.SkipLauncher
	v, err := newInvocation(s, home)
	if err != nil {
		return true // there is no telling what is on disk
	}
	_, err = v.locate(newest)
	return errors.Is(err, errNotInstalled)
}
