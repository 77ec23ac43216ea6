package keeper

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// defaultIdle is how long a kept process may go unused where --idle is not given.
const defaultIdle = 30 * time.Minute

// ownName is the client name in the openings that preheat makes up.
const ownName = "preheat"

// A recipe is all that the keeper needs to boot a server as a session would.
// Its texts are bytes, since JSON would mend those that are not UTF-8.
type launchSpec struct {
	Name, Dir          []byte
	Command, Env       [][]byte
	Start              server.StartMode
	Idle, StartTimeout time.Duration
	Opening            handshake.Request
}

func newLaunchSpec(s server.Spec, opening handshake.Request) launchSpec {
	return launchSpec{
		Name: []byte(s.Name), Dir: []byte(s.Dir), Command: convert[[]byte](s.Command), Env: convert[[]byte](s.Env),
		Start: s.Start, Idle: cmp.Or(s.Idle, defaultIdle), StartTimeout: s.WithDefaults().StartTimeout,
		Opening: opening,
	}
}

func (r launchSpec) server() server.Spec {
	return server.Spec{
		Name: string(r.Name), Dir: string(r.Dir), Command: convert[string](r.Command), Env: convert[string](r.Env),
		Options: server.Options{Start: r.Start},
	}
}

func convert[To, From string | []byte](from []From) []To {
	to := make([]To, len(from))
	for i, text := range from {
		to[i] = To(text)
	}
	return to
}

// A batch is a recipe and the state of what it refers to, at one moment.
type snapshot struct {
	launchSpec
	environment string
	folder      fs.FileInfo
	code        []fs.FileInfo // the binary, and the scripts that it is given
}

func (r launchSpec) now() snapshot {
	s := r.server()
	b := snapshot{launchSpec: r, environment: server.Fingerprint(s.Env), folder: stat(s.Dir)}
	argv, _ := proc.Resolve(s) // if that fails, so will the start
	for i, arg := range argv {
		if !filepath.IsAbs(arg) {
			arg = filepath.Join(s.Dir, arg)
		}
		// Other files among the arguments are data, which the server itself may change.
		if i == 0 || isScript(arg) {
			b.code = append(b.code, stat(arg))
		}
	}
	return b
}

func isScript(path string) bool {
	switch filepath.Ext(path) {
	case ".js", ".mjs", ".cjs", ".ts", ".mts", ".py", ".rb", ".php", ".sh", ".ps1", ".jar", ".dll":
		return true
	}
	return false
}

// stat returns nil for a file that is not there.
func stat(path string) fs.FileInfo {
	info, _ := os.Stat(path)
	os.SameFile(info, info) // Windows looks a file's identity up on first use, which must be now
	return info
}

func unchanged(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// misfit says why a process of this batch cannot serve a session that wants another of the same
// entry. It returns "" if it can.
func (b snapshot) misfit(wanted snapshot) string {
	switch {
	case b.Start != wanted.Start:
		return "its start mode has changed"
	case !slices.Equal(b.Dir, wanted.Dir):
		return "a session works in another folder"
	}
	if why := b.staleness(wanted); why != "" {
		return why
	}
	if !b.openedFor(wanted.Opening) {
		return "a session opens with another client, protocol version or capabilities"
	}
	return ""
}

// staleness says what has changed since this batch, for one in the same folder.
func (b snapshot) staleness(since snapshot) string {
	switch {
	case !slices.Equal(b.Dir, since.Dir):
	case !os.SameFile(b.folder, since.folder):
		return "its folder was replaced"
	case !slices.EqualFunc(b.code, since.code, unchanged):
		return "its binary has changed"
	case b.environment != since.environment:
		return "its environment has changed"
	}
	return ""
}

// openedFor reports whether the server was told what this opening would tell it. Some servers
// adapt to a client's name, so a spare goes only to the client it was opened as, unless that is
// preheat. Whoever shares a server has chosen to treat all clients alike.
func (r launchSpec) openedFor(wanted handshake.Request) bool {
	had := r.Opening
	return had.Era == wanted.Era && had.Version() == wanted.Version() && sameJSON(had.Capabilities(), wanted.Capabilities()) &&
		(r.Start == server.Shared || had.Client() == wanted.Client() || had.Client() == ownName)
}

// sameJSON ignores the order of members, which some clients take from a hash table.
func sameJSON(a, b jsonrpc.Value) bool {
	var x, y any
	return a.Equal(b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
