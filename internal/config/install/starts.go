package install

import (
	"cmp"
	"os"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A Start is a server that install may start once: to learn its catalogue, if it is to run through preheat,
// and otherwise to time it.
type Start struct {
	Entry   config.Entry // as it is before the plan is carried out
	Changed bool         // the plan changes its entry
	Refusal string       // why install must not start it, or ""

	shim server.Spec // the flags that it will run with
}

// Label returns the server's name for a person.
func (s Start) Label() string { return label(s.Entry) }

// Planned returns the entry's server as its shim will run it.
func (s Start) Planned(spec server.Spec) server.Spec {
	spec.Options = s.shim.Options
	spec.Wrapping = s.shim.Wrapping
	spec.Home = cmp.Or(s.shim.Home, spec.Home)
	return spec
}

// screen drops the servers that their client would not start either, and marks those that install must not.
func (s Setup) screen(starts []Start) []Start {
	policies := map[*config.File]config.Policy{}
	var screened []Start
	for _, start := range starts {
		e := start.Entry
		if e.Disabled || e.Project != "" && !exists(e.Project) {
			continue
		}
		policy, known := policies[e.File]
		if !known {
			policy = config.PolicyOf(e.File, s.system)
			policies[e.File] = policy
		}
		switch {
		case !e.Trusted():
			start.Refusal = e.Client.Name + " does not trust that project"
		case s.isOff(e):
			start.Refusal = switchedOff
		default:
			start.Refusal = policy.Blocks(e)
		}
		screened = append(screened, start)
	}
	return screened
}

func workingFolder() string {
	dir, _ := os.Getwd() // one that is gone holds no project
	return dir
}
