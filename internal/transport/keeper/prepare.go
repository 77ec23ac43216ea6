package keeper

import (
	"context"
	"errors"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// prepare serves opPrepare.
func (e *entry) prepare(c *conn, wanted snapshot) {
	var answer note
	c.whileBusy(func(ctx context.Context) { answer = e.bootAndAwait(ctx, wanted) })
	c.say(answer)
}

func (e *entry) bootAndAwait(ctx context.Context, wanted snapshot) note {
	e.awaitBoots(ctx)
	if ctx.Err() != nil {
		return note{Kind: noteDone}
	}
	e.mu.Lock()
	p, err := e.ensure(wanted)
	if err == nil {
		e.expire(p, wanted.Idle)
	}
	e.mu.Unlock()
	if err != nil {
		return note{Kind: noteEnded, End: endingOf(err, "")}
	}
	answer := p.awaitReady(ctx)
	if answer.Kind == noteRefused {
		e.mu.Lock()
		e.supersede(p, "was dropped: it refused its handshake")
		e.mu.Unlock()
	}
	p.journal.Sync()
	return answer
}

func (p *keptProcess) awaitReady(ctx context.Context) note {
	refused := make(chan struct{}, 1)
	if p.shared != nil { // It gets its handshake from sessions, and there may be none.
		client := p.shared.Join(jsonrpc.SinkFunc(func(m jsonrpc.Message) {
			if m.Kind == jsonrpc.Error {
				refused <- struct{}{}
			}
		}))
		defer client.Leave()
		client.Send(p.Handshake.Message(jsonrpc.Int(1)))
		client.Flush()
	}
	select {
	case <-ctx.Done():
	case <-refused:
		return note{Kind: noteRefused}
	case <-p.ready:
		if p.waiting != nil && !p.waiting.hasAccepted() {
			return note{Kind: noteRefused}
		}
	case <-p.life.Done():
		if !errors.Is(context.Cause(p.life), proc.ErrReleased) {
			return p.endNote()
		}
	}
	return note{Kind: noteDone}
}
