package doctor

import (
	"context"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// TimeStarts starts servers as their client would without preheat, and records how long each takes to list its tools.
// It returns those times in order, with 0 for a server that failed or ran out of time.
// A failure is not recorded, since no session through preheat could ever show it to be over.
func TimeStarts(ctx context.Context, servers []server.Spec, o Options) []time.Duration {
	var targets []*target
	for _, s := range servers {
		targets = append(targets, &target{spec: s, secrets: s.Secrets(), startable: true})
	}
	observeAll(ctx, targets, o)
	took := make([]time.Duration, len(targets))
	for i, t := range targets {
		if t.up() {
			took[i] = t.start.took
			t.recordStart(o.Home)
		}
	}
	return took
}

// recordStart notes the start of a server that its client can only wait for. Sessions start such a server
// without preheat, so nothing else tells install how long that wait must be.
func (t *target) recordStart(home state.Dir) {
	record := journal.Open(home.For(t.spec), t.spec, t.secrets, nil)
	record.RecordStart(t.start.took)
	record.Close()
}
