package hook

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// Configure fills the gate from Claude Code's config files for the working folder, and from an
// agent's definition if one is named. A project's files are read too, since nothing in them is run.
// The gate can be used whatever the error: it waits for as much as could be learned.
func (g *Gate) Configure(agent string) error {
	claude, err := config.ByID(config.ClaudeCode)
	if err != nil {
		return err
	}
	var entries []config.Entry
	for _, file := range config.Find(claude, true) {
		entries = append(entries, file.Entries...) // the client reports a broken file itself
	}
	entries = config.Effective(entries)
	var problems []error
	if agent != "" {
		var configured []string
		for _, entry := range entries {
			configured = append(configured, entry.Name)
		}
		need, inline, err := config.AgentServers(agent, configured)
		g.Need, entries, problems = append(g.Need, need...), append(entries, inline...), append(problems, err)
	}
	for i, name := range g.Need {
		g.Need[i] = strings.TrimSpace(name)
	}
	slices.Sort(g.Need)
	g.Need = slices.DeleteFunc(slices.Compact(g.Need), func(name string) bool { return name == "" })
	for _, entry := range entries {
		problems = append(problems, g.expect(entry))
	}
	return errors.Join(problems...)
}

func (g *Gate) expect(entry config.Entry) error {
	server, err := entry.Server()
	needed := slices.Index(g.Need, entry.Name)
	switch {
	case err == nil && config.IsGateway(server.Command):
		g.Gateways = append(g.Gateways, entry.Name)
	case err == nil && entry.Shim != nil:
		name := cmp.Or(entry.Shim.Name, server.Name) // rows go by the shim's name, which need not be its key
		if g.Shims = append(g.Shims, name); needed >= 0 {
			g.Need[needed] = name
		}
	case needed >= 0:
		g.Need = slices.Delete(g.Need, needed, needed+1)
		return cmp.Or(err, fmt.Errorf("cannot wait for %q, which does not run through preheat", entry.Name))
	default:
		return nil
	}
	if h := homeOf(server); !slices.Contains(g.Homes, h) {
		g.Homes = append(g.Homes, h)
	}
	return nil
}

// homeOf returns the state folder that an entry's preheat will use.
func homeOf(s server.Spec) state.Dir {
	var given string
	for _, variable := range s.Env {
		if value, ok := strings.CutPrefix(variable, state.Variable+"="); ok {
			given = value
		}
	}
	return state.Find(cmp.Or(s.Home, given))
}
