package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Await waits until the real server has answered, and returns nil, or until it is clear that
// it will not in time. With no deadline, the server's history gives one.
// It boots a server that is idle or has failed, which must have been given an opening.
func (u *Upstream) Await(ctx context.Context, deadline time.Duration) *server.Missing {
	deadline = cmp.Or(deadline, u.Server.Deadline)
	stretches := deadline == 0
	if stretches {
		deadline = u.options.Deadline
		if slowest := u.slowestStart(); slowest > 0 {
			deadline = server.Ceiling(slowest)
		}
	}
	timer := time.NewTimer(deadline)
	defer timer.Stop()
	var setbacks int
	u.do(func() {
		if setbacks = u.setbacks; !u.Checking || u.status.State == server.Idle {
			u.demand()
		}
	})

	u.mu.Lock()
	defer u.mu.Unlock()
	missing := func(cause string) *server.Missing { return new(u.missing(cause)) }
	for !u.usable() {
		if u.givenUp() || u.setbacks != setbacks || u.listRefused() {
			return missing(u.cause())
		}
		switch expired := u.sleep(ctx, timer.C); {
		case errors.Is(ctx.Err(), context.DeadlineExceeded) && !stretches:
			return missing(deadlineCause(deadline))
		case ctx.Err() != nil:
			return missing("stopped waiting: " + context.Cause(ctx).Error())
		case !expired || u.usable():
		case stretches && u.life != nil && time.Since(u.life.active) <= 2*lookEvery:
			timer.Reset(lookEvery)
		default:
			if u.Checking {
				u.incident("was not ready: " + deadlineCause(deadline))
			}
			return missing(deadlineCause(deadline))
		}
	}
	return nil
}

// Missing says why the server cannot take a call now, or is nil if it can.
func (u *Upstream) Missing() *server.Missing {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.usable() {
		return nil
	}
	return new(u.missing(u.cause()))
}

func (u *Upstream) listRefused() bool {
	return u.status.State == server.Ready && u.lists[mcp.Tools].problem != ""
}

// usable reports whether the server is ready and its tools are known. Without them it is no use to a model.
func (u *Upstream) usable() bool {
	return u.status.State == server.Ready && (u.lists[mcp.Tools].known.Known() || !u.declares(mcp.Tools))
}

// sleep unlocks until the status changes or ctx ends, or until the timer fires, which it reports.
func (u *Upstream) sleep(ctx context.Context, timer <-chan time.Time) (expired bool) {
	changed := u.changed
	u.mu.Unlock()
	defer u.mu.Lock()
	select {
	case <-timer:
		return true
	case <-changed:
	case <-ctx.Done():
	}
	return false
}

func deadlineCause(deadline time.Duration) string {
	return fmt.Sprintf("deadline of %v passed", deadline.Round(time.Millisecond))
}

// AwaitCatalogue waits until the server has answered the opening and its lists, and they are on
// disk. It waits through a start that looks stuck.
func (u *Upstream) AwaitCatalogue(ctx context.Context) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	var lagging <-chan time.Time
	patience := min(u.options.Deadline, u.options.StartTimeout)
	for u.status.State != server.Ready || u.fetching() || u.learner.running {
		switch state := u.status.State; {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case state == server.Failed || state == server.NeedsLogin || state == server.Stopped:
			return errors.New(u.cause())
		case state == server.Ready && lagging == nil:
			lagging = time.After(patience)
		}
		if u.sleep(ctx, lagging) {
			break
		}
	}
	if tools := &u.lists[mcp.Tools]; u.declares(mcp.Tools) && !tools.confirmed {
		return fmt.Errorf("started, but %s", cmp.Or(tools.problem,
			"left tools/list unanswered for "+text.Duration(patience)))
	}
	return u.learner.err
}

// Waiting reports whether a request has yet to reach the server.
func (u *Upstream) Waiting() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.held) > 0 || len(u.greets) > 0 || u.listsAwaited()
}

// busy reports whether any request of the client's is unanswered, listens aside.
func (u *Upstream) busy() bool {
	for _, c := range u.pending {
		if !c.own {
			return true
		}
	}
	return len(u.held) > 0 || len(u.greets) > 0 || u.listsAwaited()
}
