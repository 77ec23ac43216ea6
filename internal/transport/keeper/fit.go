package keeper

import (
	"encoding/json"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// ownName is the client name in the handshakes that preheat makes up.
const ownName = "preheat"

// A snapshot is a launchSpec and the state of what it refers to, at one moment.
// Two of them tell whether a running process is the one that a session would start.
type snapshot struct {
	launchSpec
	program  *launcher.Program
	version  string // of the package that npx would run, if that is known
	settings map[string]string
	folder   fs.FileInfo
	code     []fs.FileInfo // the binary, and the scripts that it is given
}

func takeSnapshot(spec launchSpec, home state.Dir) snapshot {
	s := spec.server()
	program := launcher.Find(s, home)
	taken := snapshot{
		launchSpec: spec,
		program:    program,
		version:    program.Identity(),
		settings:   server.ProcessSettings(s.Env),
		folder:     stat(s.Dir),
	}
	argv, err := proc.Resolve(s)
	if err != nil {
		return taken // The start will fail too.
	}
	taken.code = []fs.FileInfo{stat(argv[0])}
	for _, script := range proc.Scripts(argv[1:], s.Dir) {
		taken.code = append(taken.code, stat(script))
	}
	return taken
}

// changedSince reports whether the binary or a script has been written between then and now.
func (s snapshot) changedSince(then time.Time) bool {
	return slices.ContainsFunc(s.code, func(file fs.FileInfo) bool {
		return file != nil && file.ModTime().After(then) && !file.ModTime().After(time.Now())
	})
}

// stat returns nil for a file that is not there.
func stat(path string) fs.FileInfo {
	info, _ := os.Stat(path)
	os.SameFile(info, info) // Windows looks a file's identity up on first use, which must be now.
	return info
}

func unchanged(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// misfit says why a process that was started from s cannot serve a session of the same entry,
// whatever their start modes. It returns "" if it can.
func (s snapshot) misfit(wanted snapshot) string {
	if !slices.Equal(s.Dir, wanted.Dir) {
		return "a session works in another folder"
	}
	if why := s.staleness(wanted); why != "" {
		return why
	}
	if !s.suits(wanted.Handshake) {
		return "a session opens with another client, protocol version or capabilities"
	}
	return ""
}

// staleness says what has changed between s and a later snapshot in the same folder, or returns "".
func (s snapshot) staleness(later snapshot) string {
	switch {
	case !slices.Equal(s.Dir, later.Dir):
		return ""
	case !os.SameFile(s.folder, later.folder):
		return "its folder was replaced"
	case !slices.EqualFunc(s.code, later.code, unchanged):
		return "its binary has changed"
	case s.Launcher != later.Launcher:
		return "its --launcher has changed"
	case s.version != "" && s.version != later.version: // The first boot is what installs a package.
		return "its package has changed"
	}
	return describeDifferences(server.Differences(s.settings, later.settings))
}

// describeDifferences names the variables in which a session differs, never their values.
func describeDifferences(names []string) string {
	const mostNamed = 8
	switch {
	case len(names) == 0:
		return ""
	case len(names) > mostNamed:
		names = append(names[:mostNamed], "and more")
	}
	return "its environment has changed (" + strings.Join(names, ", ") + ")"
}

// suits reports whether the server was told what this handshake would tell it. Some servers adapt
// to a client's name, so a spare goes only to the client that it was opened as, unless that is
// preheat. Whoever shares a server has chosen to treat all clients alike.
func (l launchSpec) suits(wanted handshake.Request) bool {
	told := l.Handshake
	sameClient := told.Client() == wanted.Client() || told.Client() == ownName || l.Start == server.Shared
	return sameClient && told.Era == wanted.Era && told.Version() == wanted.Version() &&
		sameJSON(told.Capabilities(), wanted.Capabilities())
}

// sameJSON ignores the order of members, which some clients take from a hash table.
func sameJSON(a, b jsonrpc.Value) bool {
	if a.Equal(b) {
		return true
	}
	var x, y any
	errA := json.Unmarshal(a, &x)
	errB := json.Unmarshal(b, &y)
	return errA == nil && errB == nil && reflect.DeepEqual(x, y)
}
