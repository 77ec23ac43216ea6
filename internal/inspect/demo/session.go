package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// A session is one launch of a client with all its servers. Its times count from that launch.
type session struct {
	prompt, called, answered time.Duration
	lanes                    []lane
	memory                   int64 // of all its processes, once they were ready
}

// A script says what the client does in a session, once the tools are listed.
type script struct {
	strategy Strategy
	await    bool          // it finds out when each server is up, and what they all hold then
	call     bool          // it makes the call
	think    time.Duration // before that call
}

// A lane is one server's way through a session.
type lane struct {
	server                 string
	tools                  int
	spawned, listed, ready time.Duration
}

func (s session) last(landmark func(lane) time.Duration) (latest time.Duration) {
	for _, l := range s.lanes {
		latest = max(latest, landmark(l))
	}
	return latest
}

// A peer is the client's connection to one server.
type peer struct {
	server  server.Spec // as it is started, so perhaps behind a shim
	shimmed bool
	secrets *secret.Set
	log     *journal.Journal
	client  *inspect.Client
	pid     int
	*lane
}

// session plays a client: it starts the servers as the strategy says, and follows the script.
func (r *run) session(ctx context.Context, home state.Dir, plan script) (session, error) {
	s := session{lanes: make([]lane, len(r.Servers))}
	peers := make([]*peer, len(r.Servers))
	for i, spec := range r.Servers {
		peers[i] = r.newPeer(home, spec, plan.strategy, &s.lanes[i])
	}
	defer closeAll(peers)

	launch := time.Now()
	prompted := make(chan struct{})
	var listing sync.WaitGroup
	listing.Add(len(peers))
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range peers {
		ctx, cancel := within(ctx, patience(p.server)+plan.think, "gave no answer")
		defer cancel()
		err := p.spawn(ctx, launch)
		if err == nil && plan.strategy == Blocking {
			err = p.list(ctx, launch)
		}
		group.Go(func() error {
			if err == nil && plan.strategy != Blocking {
				err = p.list(ctx, launch)
			}
			listing.Done()
			if err != nil {
				return p.blame(err)
			}
			if p.shimmed && plan.await {
				listing.Wait() // a request hurries the boot, which would take the processors from the other lists
				group.Go(func() error { return p.blame(p.awaitServer(ctx, launch)) })
			}
			if !plan.call || r.Call.Server != p.server.Name {
				return nil
			}
			<-prompted
			err = pause(ctx, time.Until(launch.Add(s.prompt+plan.think)))
			if err != nil {
				return err
			}
			s.called = time.Since(launch)
			err = p.call(ctx, *r.Call)
			s.answered = time.Since(launch)
			return p.blame(err)
		})
	}
	s.prompt = time.Since(launch)
	close(prompted)
	err := group.Wait()
	// A spare descends from the keeper, so the session's own processes are not all that it holds.
	if err == nil && plan.await && plan.strategy != Spare {
		for _, p := range peers {
			s.memory += proc.Memory(p.pid)
		}
	}
	return s, err
}

// vet tries a server directly, so that one which cannot be timed costs the others nothing.
func (r *run) vet(ctx context.Context, s server.Spec) error {
	p := r.newPeer(r.home, s, NonBlocking, &lane{})
	launch := time.Now()
	defer closeAll([]*peer{p})
	ctx, cancel := within(ctx, patience(s), "gave no answer")
	defer cancel()
	err := p.spawn(ctx, launch)
	if err == nil {
		err = p.list(ctx, launch)
	}
	if err == nil {
		ctx, cancel := within(ctx, server.MinCeiling, "cannot be timed: it did not answer or refuse "+mcp.ReadResource)
		defer cancel()
		err = p.awaitServer(ctx, launch)
	}
	if err != nil {
		return errors.New(p.cause(err))
	}
	return nil
}

func within(ctx context.Context, limit time.Duration, failure string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s within %s", failure, text.Duration(limit)))
}

func (r *run) newPeer(home state.Dir, s server.Spec, strategy Strategy, l *lane) *peer {
	l.server = s.Name
	p := &peer{server: s, secrets: s.Secrets(), lane: l}
	p.log = journal.Open("", s, p.secrets, io.Discard)
	switch strategy {
	case Preheat:
		p.server = r.wrap("run", home, s, server.Fresh)
		p.shimmed = true
	case Spare:
		p.server = r.wrap("run", home, s, server.Spare)
		p.shimmed = true
	}
	return p
}

func (p *peer) spawn(ctx context.Context, launch time.Time) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	p.spawned = time.Since(launch)
	p.client, err = inspect.Dial(ctx, func(context.Context, handshake.Request) (transport.Link, error) {
		start := proc.Start
		if p.shimmed {
			start = proc.StartShim
		}
		process, err := start(p.server, p.log)
		if err != nil {
			return nil, err
		}
		p.pid = process.PID()
		return process, nil
	}, inspect.OwnHandshake(mcp.Legacy))
	return err
}

func (p *peer) list(ctx context.Context, launch time.Time) error {
	opened, err := p.client.Open(ctx)
	var tools jsonrpc.Value
	if err == nil && opened.Get("capabilities", "tools") != nil {
		tools, err = p.client.List(ctx, mcp.Tools)
	}
	p.listed = time.Since(launch)
	p.ready = p.listed
	for range tools.Get("tools").Items() {
		p.tools++
	}
	return err
}

// awaitServer finds when the server behind a shim is up. It asks for a resource that does not
// exist: no catalogue can answer that, no tool runs, and the server's refusal is as good as a result.
func (p *peer) awaitServer(ctx context.Context, launch time.Time) error {
	_, err := p.client.Request(ctx, mcp.ReadResource, jsonrpc.Value(`{"uri":"preheat://ready"}`))
	p.ready = time.Since(launch)
	if refusal, ok := errors.AsType[*inspect.Refusal](err); ok && !bytes.Contains(refusal.Data, []byte(mcp.MetaMissing)) {
		return nil
	}
	return err
}

func (p *peer) call(ctx context.Context, call Call) error {
	result, err := p.client.Call(ctx, call.Tool, call.Arguments)
	if err == nil && result.Get("isError").IsTrue() {
		return fmt.Errorf("answered %s with an error: %s", call.Tool, result.Get("content"))
	}
	return err
}

// blame names the server in an error.
func (p *peer) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("server %q %s", p.server.Name, p.cause(err))
}

// cause adds the server's last output to an error, and makes it fit to show.
func (p *peer) cause(err error) string {
	cause := text.Clip(p.secrets.Line(err.Error()), 400)
	if tail := p.log.Tail(); tail != "" {
		cause += ": " + tail
	}
	return cause
}

func closeAll(peers []*peer) {
	var closing sync.WaitGroup
	for _, p := range peers {
		closing.Go(func() {
			if p.client != nil {
				p.client.Close()
			}
			p.log.Close()
		})
	}
	closing.Wait()
}
