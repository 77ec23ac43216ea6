package catalog

import (
	"strings"
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// Surroundings work out the circumstances that servers start in. They remember each answer, since
// a gateway's servers mostly share one folder, one environment and a few binaries.
// So they are good for one launch only. The zero value is ready, and is safe for concurrent use.
type Surroundings struct {
	folders      memo[string, origin]
	fingerprints memo[[3]string, fingerprint]
	commands     memo[[3]string, []string]
	stamps       memo[string, string]
	restarts     memo[state.Dir, jsonrpc.Value]
}

// originOf describes a session of the server, but for its client and its account.
// packageVersion may be empty.
func (a *Surroundings) originOf(s server.Spec, packageVersion, salt string) origin {
	here := a.folders.get(s.Dir, func() origin {
		return origin{folder: shortDigest(resolved(s.Dir)), project: shortDigest(ProjectOf(s.Dir))}
	})
	here.program = shortDigest(packageVersion)
	if s.URL != "" {
		return here
	}
	env := strings.Join(s.Env, "\x00")
	here.env = a.fingerprints.get([3]string{s.Dir, env, salt}, func() fingerprint { return newFingerprint(salt, settingsOf(s)) })
	if packageVersion == "" {
		here.program = a.programOf(s, env)
	}
	return here
}

// programOf returns a digest that changes when a server's binary or script does. env is its joined variables.
func (a *Surroundings) programOf(s server.Spec, env string) string {
	if len(s.Command) == 0 {
		return shortDigest()
	}
	start := a.commands.get([3]string{s.Dir, env, s.Command[0]}, func() []string {
		command, _ := proc.Resolve(server.Spec{Command: s.Command[:1], Dir: s.Dir, Env: s.Env})
		return command
	})
	if start == nil {
		return shortDigest()
	}
	stamps := []string{a.stamps.get(start[0], func() string { return stamp(start[0]) })}
	for _, args := range [][]string{start[1:], s.Command[1:]} {
		for _, script := range proc.Scripts(args, s.Dir) {
			stamps = append(stamps, stamp(script))
		}
	}
	return shortDigest(stamps...)
}

// A memo works out the value for each key once.
type memo[K comparable, V any] struct {
	mu    sync.Mutex
	known map[K]V
}

func (m *memo[K, V]) get(key K, workOut func() V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, found := m.known[key]
	if found {
		return value
	}
	if m.known == nil {
		m.known = map[K]V{}
	}
	value = workOut()
	m.known[key] = value
	return value
}
