package keeper

import (
	"cmp"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
)

// defaultIdle is how long a kept process may go unused where --idle is not given.
const defaultIdle = 30 * time.Minute

// A launchSpec is all that the keeper needs to boot a server as a session would.
// Its texts are bytes, since JSON would mend those that are not UTF-8.
type launchSpec struct {
	Name, Dir          []byte
	Command, Env       [][]byte
	Start              server.StartMode
	Launcher           server.LauncherMode
	Idle, StartTimeout time.Duration
	Handshake          handshake.Request
}

func newLaunchSpec(s server.Spec, first handshake.Request) launchSpec {
	return launchSpec{
		Name:         []byte(s.Name),
		Dir:          []byte(s.Dir),
		Command:      convert[[]byte](s.Command),
		Env:          convert[[]byte](s.Env),
		Start:        s.Start,
		Launcher:     s.Launcher,
		Idle:         cmp.Or(s.Idle, defaultIdle),
		StartTimeout: s.WithDefaults().StartTimeout,
		Handshake:    first,
	}
}

func (l launchSpec) server() server.Spec {
	return server.Spec{
		Name:    string(l.Name),
		Dir:     string(l.Dir),
		Command: convert[string](l.Command),
		Env:     convert[string](l.Env),
		Options: server.Options{Start: l.Start, Launcher: l.Launcher, Idle: l.Idle, StartTimeout: l.StartTimeout},
	}
}

func convert[To, From string | []byte](from []From) []To {
	to := make([]To, len(from))
	for i, text := range from {
		to[i] = To(text)
	}
	return to
}
