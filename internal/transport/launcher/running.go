package launcher

import (
	"context"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// bootWait is how long an update in the background waits for a server that is still booting,
// since only a server that is ready shows what it holds.
const bootWait = 30 * time.Second

// mustRunAlone reports whether the entry has a process beside which no second one may start: one
// that serves a job, or that has a port or a lock. Some servers end whoever has their port.
func (u Update) mustRunAlone(ctx context.Context, v *invocation) bool {
	if v.env.get(server.JobSocket) != "" {
		return true
	}
	if u.Background {
		u.awaitBoots(ctx)
	}
	return slices.ContainsFunc(u.running(), func(row journal.Row) bool {
		held, _ := proc.Holds(row.PID) // Where the system does not tell, the trial goes ahead.
		return held.Port || held.Lock
	})
}

func (u Update) awaitBoots(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, bootWait)
	defer cancel()
	isBooting := func(row journal.Row) bool { return row.State == server.Starting }
	for ctx.Err() == nil && slices.ContainsFunc(u.running(), isBooting) {
		time.Sleep(stopPoll)
	}
}

// running returns the entry's processes, in all sessions and with the keeper.
func (u Update) running() []journal.Row {
	rows, _ := journal.Rows(u.Home) // A row that cannot be read tells of no process.
	entry := u.Server.ID()
	return slices.DeleteFunc(rows, func(row journal.Row) bool { return row.Entry != entry || row.PID == 0 })
}
