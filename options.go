package preheat

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
)

// Options say which servers a [Gateway] has. Give Config, Servers or both.
type Options struct {
	// Config is the path of any MCP client's config file.
	Config string
	// Servers come after those of Config.
	Servers []Server

	// Need names the servers that the first tool list waits for, if they have no catalogue yet. Nil means all.
	Need []string
	// Bare keeps names as the servers give them. Only those that collide get a prefix.
	Bare bool
	// Capabilities are those that your MCP client will declare, of "roots", "sampling" and
	// "elicitation"; nil means roots alone. The servers boot before it connects, and boot again
	// if it declares one that they were not told of.
	Capabilities []string

	// Home is the state folder. The default is $PREHEAT_HOME, else ~/.preheat.
	Home string
	// Stderr, if not nil, takes what the servers print there. It must be safe for concurrent use.
	Stderr io.Writer
}

// A Server is a local command or a remote URL. Zero fields mean what `preheat run` does without the flag.
type Server struct {
	Name string

	Command []string
	Dir     string
	Env     []string // KEY=value, on top of this process's environment

	URL     string
	Headers map[string]string

	Deadline     time.Duration // how long a call waits for the server to be ready
	StartTimeout time.Duration
	CallTimeout  time.Duration
	Lazy         bool          // once it has a catalogue, boot it only when it is called or awaited
	Idle         time.Duration // stop a lazy server that goes unused this long
	Allow, Deny  []string      // globs over tool names
}

func (o Options) resolve() (servers []server.Spec, err error) {
	if o.Config != "" {
		file, err := config.Read(o.Config, nil)
		if err != nil {
			return nil, err
		}
		servers = config.Servers(slices.DeleteFunc(config.Effective(file.Entries), config.Entry.ServesItself))
	}
	for _, given := range o.Servers {
		spec, err := given.resolve()
		if err != nil {
			return nil, fmt.Errorf("server %q: %w", given.Name, err)
		}
		if slices.Contains(server.Names(servers), spec.Name) {
			return nil, fmt.Errorf("two servers are named %q", spec.Name)
		}
		servers = append(servers, spec)
	}
	return servers, session.CheckNames(o.Need, server.Names(servers))
}

func (s Server) resolve() (spec server.Spec, err error) {
	spec = server.Spec{Name: s.Name, URL: s.URL, Env: append(os.Environ(), s.Env...), Options: server.Options{
		Deadline: s.Deadline, StartTimeout: s.StartTimeout, CallTimeout: s.CallTimeout, Idle: s.Idle, Allow: s.Allow, Deny: s.Deny,
	}}
	if s.Lazy {
		spec.Start = server.Lazy
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		spec.Headers = append(spec.Headers, server.Header{Name: name, Value: s.Headers[name]})
	}
	spec.Dir, err = filepath.Abs(s.Dir)
	if err != nil {
		return spec, err
	}
	if err := server.CheckGlobs(slices.Concat(s.Allow, s.Deny)); err != nil {
		return spec, err
	}
	if (s.URL == "") == (len(s.Command) == 0) {
		return spec, errors.New("give it a Command or a URL")
	}
	err = spec.Finish(s.Command)
	return spec, err
}

func (o Options) capabilities() (declared jsonrpc.Value) {
	if o.Capabilities != nil {
		declared = jsonrpc.EmptyObject
	}
	for _, name := range o.Capabilities {
		declared = declared.Set(jsonrpc.EmptyObject, name)
	}
	return declared
}
