package cli

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/preheat-mcp/preheat/internal/clients"
	"github.com/preheat-mcp/preheat/internal/session"
	"github.com/preheat-mcp/preheat/internal/spec"
)

// A need says which servers a turn cannot do without.
type need struct {
	names []string
	agent string
}

func (n *need) bind(flags *pflag.FlagSet) {
	flags.StringSliceVar(&n.names, "need", nil, "the `names` of the servers that are required, separated by commas")
	flags.StringVar(&n.agent, "agent", "", "take the required servers from this agent's or skill's definition `file`")
}

// resolve returns the required names, which are nil if none was given, and servers with those
// that the agent's definition brings along.
func (n need) resolve(servers []spec.Server) (all []spec.Server, required []string, err error) {
	if required = n.names; n.agent != "" {
		if n.names != nil {
			return nil, nil, badInput(errors.New("give --need or --agent, not both"))
		}
		var inline []clients.Entry
		if required, inline, err = clients.AgentServers(n.agent, spec.Names(servers)); err != nil {
			return nil, nil, badInput(err)
		}
		required = append([]string{}, required...)
		for _, own := range clients.Servers(inline) {
			servers = append(slices.DeleteFunc(servers, func(s spec.Server) bool { return s.Name == own.Name }), own)
		}
	}
	if err := session.CheckNames(required, spec.Names(servers)); err != nil {
		return nil, nil, badInput(err)
	}
	return servers, required, nil
}

// gatedServers returns the selected servers under these default options, and the names of the required ones.
func (a *app) gatedServers(sel selection, n need, defaults spec.Options) ([]spec.Server, []string, error) {
	entries, err := a.entries(sel)
	if err != nil {
		return nil, nil, err
	}
	entries = slices.DeleteFunc(clients.Effective(entries), func(e clients.Entry) bool {
		skip := e.ServesItself()
		if skip {
			a.warnf("skipping %q, which is the gateway over this file", e.Name)
		}
		return skip
	})
	servers, required, err := n.resolve(clients.Servers(entries))
	for i := range servers {
		servers[i].Options = servers[i].Over(defaults)
	}
	return servers, required, err
}
