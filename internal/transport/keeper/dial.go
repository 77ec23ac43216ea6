package keeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A dialer is one session's way to one server.
type dialer struct {
	client  Client
	server  server.Spec
	journal *journal.Journal
	fresh   transport.Dialer
}

func (d *dialer) dial(ctx context.Context, first handshake.Request) (transport.Link, error) {
	if job := d.jobSocket(); job != "" && d.server.Start != server.Shared {
		c, err := call(ctx, job, request{Op: opTake, Spec: newLaunchSpec(d.server, first)}, answerTimeout)
		if err == nil { // Otherwise the job is over, and has left this session behind.
			return d.takeOrStart(ctx, c, first)
		}
	}
	switch {
	case first.Era == 0: // Nothing can be done ahead for a client that skips the handshake.
		return d.fresh(ctx, first)
	case d.server.Start == server.Shared:
		return d.join(ctx, first)
	case d.server.Start == server.Spare:
		return d.takeSpare(ctx, first)
	}
	return d.resumeOrStart(ctx, first)
}

// jobSocket returns where the `preheat wait` listens that this session runs under, or "".
func (d *dialer) jobSocket() string {
	for _, variable := range slices.Backward(d.server.Env) {
		if socket, found := strings.CutPrefix(variable, server.JobSocket+"="); found {
			return socket
		}
	}
	return ""
}

// warn says why the session does without the keeper, unless there simply is none.
func (d *dialer) warn(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.Is(err, errNoKeeper) {
		d.journal.Warn(fmt.Errorf("carrying on without the keeper: %w", err))
	}
}

// join relays to the process that all sessions of the entry use.
func (d *dialer) join(ctx context.Context, first handshake.Request) (transport.Link, error) {
	c, err := d.client.requestOrStart(ctx, request{Op: opJoin, Spec: newLaunchSpec(d.server, first)})
	if err == nil {
		var grant note
		grant, err = c.await(ctx, busyTimeout)
		if grant.Kind == noteProcess {
			d.journal.Eventf("joined the shared process, pid %d", grant.PID)
			return sharedLink{d.newRelayLink(c, grant.PID, answerTimeout)}, nil
		}
		c.close()
	}
	if err != nil {
		d.warn(ctx, err)
	}
	return d.start(ctx, first, nil)
}

// takeSpare takes the kept process or starts a fresh one. Either way the keeper hears of its end.
func (d *dialer) takeSpare(ctx context.Context, first handshake.Request) (transport.Link, error) {
	r := request{Op: opTake, Spec: newLaunchSpec(d.server, first)}
	c, err := d.client.request(ctx, r)
	if err == nil {
		return d.takeOrStart(ctx, c, first)
	}
	d.warn(ctx, err)
	if !errors.Is(err, errNoKeeper) {
		return d.start(ctx, first, nil)
	}
	// The server boots first, so that starting a keeper delays nothing.
	return d.start(ctx, first, func() *reporter {
		return reportWhenConnected(func() *conn {
			r.Op = opAttend
			c, err := d.client.requestOrStart(context.WithoutCancel(ctx), r)
			if err != nil {
				d.warn(ctx, err)
			}
			return c
		}, d.noteNoSpare)
	})
}

// noteNoSpare is for a session that the keeper has heard, since only then will a spare follow it.
func (d *dialer) noteNoSpare() {
	if d.server.Start == server.Spare {
		d.journal.Eventf("found no spare that fits; the keeper will boot one for the next session")
	}
}

// takeOrStart uses the process that is granted over c, or else a fresh one, and reports on it over c.
func (d *dialer) takeOrStart(ctx context.Context, c *conn, first handshake.Request) (transport.Link, error) {
	link, err := d.take(ctx, c, first)
	if err != nil {
		c.close()
		d.warn(ctx, err)
		return d.start(ctx, first, nil)
	}
	if link != nil {
		link.reporter = reportOn(c)
		return link, nil
	}
	fresh, err := d.start(ctx, first, func() *reporter {
		d.noteNoSpare()
		return reportOn(c)
	})
	if err != nil {
		c.say(note{Kind: noteEnded, End: endingOf(err, "")})
		c.leave()
	}
	return fresh, err
}

// resumeOrStart takes over a boot that an earlier session left, if there is a sign of one.
func (d *dialer) resumeOrStart(ctx context.Context, first handshake.Request) (transport.Link, error) {
	if !mayMeetBoot(d.client.Home, d.server) {
		return d.start(ctx, first, nil)
	}
	var link *ownLink
	c, err := d.client.request(ctx, request{Op: opResume, Spec: newLaunchSpec(d.server, first)})
	if err == nil {
		link, err = d.take(ctx, c, first)
		c.close()
	}
	if link != nil {
		return link, nil
	}
	if err != nil {
		d.warn(ctx, err)
	}
	return d.start(ctx, first, nil)
}

// take returns a link to the process that is granted over c, or nil if none is.
func (d *dialer) take(ctx context.Context, c *conn, first handshake.Request) (*ownLink, error) {
	defer c.reader.discard()
	grant, err := c.await(ctx, busyTimeout)
	if err != nil || grant.Kind != noteProcess {
		return nil, err
	}
	var process processLink
	if grant.Relayed {
		process = d.newRelayLink(c, grant.PID, stopTimeout)
	} else {
		process, err = c.adopt(d.server, grant.PID, d.journal)
	}
	if err != nil {
		return nil, err
	}
	switch {
	case !grant.Conversation.Deadline.IsZero():
		d.journal.Eventf("took over the boot that an earlier session left, pid %d", grant.PID)
	case d.jobSocket() != "":
		d.journal.Eventf("took the process that preheat wait had ready, pid %d", grant.PID)
	default:
		d.journal.Eventf("took the spare process, pid %d", grant.PID)
	}
	return d.own(process, grant.Conversation, first), nil
}

// start boots a process of the session's own. If report is not nil, it is called once that runs.
func (d *dialer) start(ctx context.Context, first handshake.Request, report func() *reporter) (transport.Link, error) {
	err := ctx.Err()
	if err != nil {
		return nil, err
	}
	fresh, err := d.fresh(ctx, first)
	process, isProcess := fresh.(processLink)
	if err != nil || !isProcess {
		return fresh, err
	}
	link := d.own(process, &conversation{Began: time.Now()}, first)
	if report != nil {
		link.reporter = report()
		link.reporter.say(note{Kind: noteRunning, PID: process.PID()})
	}
	return link, nil
}

// own returns the link to a process of the session's own, whose boot can outlive the session.
func (d *dialer) own(process processLink, c *conversation, first handshake.Request) *ownLink {
	link := newOwnLink(process, c, d.journal)
	link.onAccept = func() { clearInterrupted(d.client.Home, d.server) }
	link.onDetach = func(catalogueKnown bool) { d.leaveBoot(link, first, catalogueKnown) }
	return link
}
