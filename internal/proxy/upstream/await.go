package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Await waits until the real server has answered, and returns nil, or until it is clear that
// it will not in time. With no deadline, the server's history gives one, which lasts for as long
// as the server is at work. It boots a server that is idle or has failed, which must have been opened.
func (u *Upstream) Await(ctx context.Context, deadline time.Duration) *server.Missing {
	deadline = cmp.Or(deadline, u.config.Server.Deadline)
	lastsWhileBusy := deadline == 0
	if lastsWhileBusy {
		deadline = u.options.Deadline
		if starts := u.journal.Starts(); len(starts) > 0 {
			deadline = server.Ceiling(slices.Max(starts))
		}
	}
	expired := make(chan struct{}, 1)
	timer := awake.AfterFunc(deadline, func() { expired <- struct{}{} })
	defer timer.Stop()
	var failedStarts int
	u.do(func() {
		failedStarts = u.supervisor.failedStarts
		worthAStart := !u.checking && u.supervisor.policy.PauseLeft(time.Now()) < deadline
		if worthAStart || u.health.state() == server.Idle {
			u.supervisor.ensureStarted()
		}
	})

	u.mu.Lock()
	defer u.mu.Unlock()
	for !u.health.usable() {
		listRefused := u.health.state() == server.Ready && u.lists.byKind[mcp.Tools].problem != ""
		if u.supervisor.hasGivenUp() || u.supervisor.failedStarts != failedStarts || listRefused {
			return new(u.health.missing(u.health.cause()))
		}
		timeIsUp := u.awaitChange(ctx, expired)
		switch {
		case errors.Is(ctx.Err(), context.DeadlineExceeded) && !lastsWhileBusy:
			return new(u.health.missing(deadlineCause(deadline)))
		case ctx.Err() != nil:
			return new(u.health.missing("stopped waiting: " + context.Cause(ctx).Error()))
		case !timeIsUp || u.health.usable():
		case lastsWhileBusy && u.supervisor.watch.atWork():
			timer.Reset(lookEvery)
		default:
			if u.checking {
				u.health.incident("was not ready: " + deadlineCause(deadline))
			}
			return new(u.health.missing(deadlineCause(deadline)))
		}
	}
	return nil
}

// AwaitCatalogue waits until the server has answered the handshake and its lists, and they are on
// disk. It waits through a start that looks stuck.
func (u *Upstream) AwaitCatalogue(ctx context.Context) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	limit := min(u.options.Deadline, u.options.StartTimeout)
	var expired chan struct{}
	for u.health.state() != server.Ready || u.lists.fetching() || u.cache.writing {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case u.health.needsUser():
			return errors.New(u.health.cause())
		case u.health.state() == server.Ready && expired == nil:
			expired = make(chan struct{})
			defer awake.AfterFunc(limit, func() { close(expired) }).Stop()
		}
		if u.awaitChange(ctx, expired) {
			break
		}
	}
	if tools := &u.lists.byKind[mcp.Tools]; u.terms.declares(mcp.Tools) && !tools.confirmed {
		return fmt.Errorf("started, but %s", cmp.Or(tools.problem, "left tools/list unanswered for "+text.Duration(limit)))
	}
	return u.cache.err
}

// Restart replaces the server once its calls in flight have finished, and holds new ones meanwhile.
// A second `preheat restart` does not wait for them. It is no failure, and earlier failures are forgotten.
// It returns when the new process is ready or has failed, or when ctx ends, which does not stop the restart.
func (u *Upstream) Restart(ctx context.Context, reason string) error {
	var (
		restarting           bool
		starts, failedStarts int
	)
	u.do(func() {
		starts = u.supervisor.starts
		failedStarts = u.supervisor.failedStarts
		restarting = u.supervisor.restart(reason, u.calls.inFlight > 0)
	})
	if !restarting {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for {
		replaced := u.supervisor.starts != starts
		switch state := u.health.state(); {
		case replaced && (state == server.Ready || state == server.Idle):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case u.health.needsUser() || u.supervisor.failedStarts != failedStarts:
			return errors.New(u.health.cause())
		}
		u.awaitChange(ctx, nil)
	}
}

// awaitChange unlocks until the status changes or ctx ends, or until expired delivers, which it reports.
func (u *Upstream) awaitChange(ctx context.Context, expired <-chan struct{}) bool {
	changed := u.health.changed
	u.mu.Unlock()
	defer u.mu.Lock()
	select {
	case <-expired:
		return true
	case <-changed:
	case <-ctx.Done():
	}
	return false
}
