package hook

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/state/overrides"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/state"
)

// Configure fills the gate with the servers that the session starts, going by the client's config files for the
// working folder and by its command line, and with those of an agent's definition if one is named.
// The gate can be used whatever the error: it waits for as much as could be learned.
func (g *Gate) Configure(home state.Dir, agent string) error {
	g.Homes = []state.Dir{home}
	folder, _ := os.Getwd() // without one, only the user's own servers are found
	entries := config.Session(claude(), folder, argumentsOf(g.Client.PID))
	var problems []error
	if agent != "" {
		var configured []string
		for _, entry := range entries {
			configured = append(configured, entry.Name)
		}
		need, inline, err := config.AgentServers(agent, configured)
		g.Need = append(g.Need, need...)
		entries = append(entries, inline...)
		problems = append(problems, err)
	}
	for i, name := range g.Need {
		g.Need[i] = strings.TrimSpace(name)
	}
	slices.Sort(g.Need)
	g.Need = slices.DeleteFunc(slices.Compact(g.Need), func(name string) bool { return name == "" })
	for _, entry := range entries {
		problems = append(problems, g.expect(entry, home))
	}
	return errors.Join(problems...)
}

// expect adds one of the session's entries to what the gate waits for, if it runs through preheat.
func (g *Gate) expect(entry config.Entry, home state.Dir) error {
	spec, err := entry.Server()
	prefix := os.Getenv(script.PrefixVariable)
	prefixed := entry.Transport == config.Stdio && script.IsPrefix(prefix)
	if prefixed && entry.Shim == nil { // the prefix may have been written with another state folder than the hook
		home = state.Dir(cmp.Or(os.Getenv(state.Variable), script.PrefixHome(prefix), string(home)))
	}
	_, off := overrides.Apply(spec, home)
	needed := slices.Index(g.Need, entry.Name)
	switch {
	case err == nil && config.IsGateway(spec.Command):
		g.Gateways = append(g.Gateways, entry.Name)
	case err == nil && !off && (entry.Shim != nil || prefixed && !config.StartsPreheat(spec)):
		name := cmp.Or(spec.Name, entry.Name) // rows go by the shim's name, which need not be its key
		g.Shims = append(g.Shims, name)
		if needed >= 0 {
			g.Need[needed] = name
		}
	case needed >= 0:
		g.Need = slices.Delete(g.Need, needed, needed+1)
		return cmp.Or(err, fmt.Errorf("cannot wait for %q, which does not run through preheat", entry.Name))
	default:
		g.Remote = g.Remote || entry.Transport != config.Stdio
		return nil
	}
	if !slices.Contains(g.Homes, home.For(spec)) {
		g.Homes = append(g.Homes, home.For(spec))
	}
	return nil
}
