package cli

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A need says which servers a turn cannot do without.
type need struct {
	names []string
	agent string
}

func (n *need) bind(flags *pflag.FlagSet) {
	flags.StringSliceVar(&n.names, "need", nil, "require only the servers with these `names`, separated by commas")
	flags.StringVar(&n.agent, "agent", "", "require the servers that the agent or skill in this `file` uses")
}

// resolve returns the required names, which are nil if none was given, and servers with those
// that the agent's definition brings along.
func (n need) resolve(servers []server.Spec) (all []server.Spec, required []string, err error) {
	required = n.names
	if n.agent != "" {
		if n.names != nil {
			return nil, nil, badInput(errors.New("give --need or --agent, not both"))
		}
		named, inline, err := config.AgentServers(n.agent, server.Names(servers))
		if err != nil {
			return nil, nil, badInput(err)
		}
		required = append([]string{}, named...) // An agent that needs no server does not need them all.
		for _, own := range config.Servers(inline) {
			servers = append(slices.DeleteFunc(servers, func(s server.Spec) bool { return s.Name == own.Name }), own)
		}
	}
	err = session.CheckNames(required, server.Names(servers))
	if err != nil {
		return nil, nil, badInput(err)
	}
	return servers, required, nil
}

// gatedServers returns the selected servers under these default options, and the names of the required ones.
func (a *app) gatedServers(sel selection, n need, defaults server.Options) ([]server.Spec, []string, error) {
	entries, err := a.entries(sel)
	if err != nil {
		return nil, nil, err
	}
	entries = slices.DeleteFunc(config.Effective(entries), func(e config.Entry) bool {
		skip := e.ServesItself()
		if skip {
			a.warnf("skipping %q, since that entry runs preheat serve on this same file", e.Name)
		}
		return skip
	})
	servers, required, err := n.resolve(config.Servers(entries))
	for i := range servers {
		servers[i].Options = servers[i].Over(defaults)
	}
	return servers, required, err
}
