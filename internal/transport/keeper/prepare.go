package keeper

import (
	"context"
	"errors"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
)

// Clear drops the processes of s that no session uses, so that one started past the keeper does
// not meet their lock or port. Their log tells why.
func (c Client) Clear(ctx context.Context, s server.Spec, why string) {
	if conn, err := c.ask(ctx, request{Op: opClear, Recipe: newLaunchSpec(s, handshake.Request{}), Why: why}); err == nil {
		_, _ = conn.await(ctx, dropWait) // it hangs up once that is done
		conn.close()
	}
}

// Prepare has the keeper hold a process of s, and returns once that is ready. It is opened as
// the entry's last session was or, if there has been none, with the first of these that it accepts.
// The error is worded to follow the server's name.
func (c Client) Prepare(ctx context.Context, s server.Spec, openings ...handshake.Request) error {
	if last, ok := recall(c.Home, s); ok {
		openings = append([]handshake.Request{last}, openings...)
	}
	for _, opening := range openings {
		conn, err := c.requestOrStart(ctx, request{Op: opPrepare, Recipe: newLaunchSpec(s, opening)})
		if err != nil {
			return fmt.Errorf("could not be kept: %w", err)
		}
		answer, err := conn.await(ctx, 0)
		conn.close()
		switch {
		case err != nil:
			return fmt.Errorf("could not be kept: %w", err)
		case answer.End.Output != "":
			return fmt.Errorf("%w; last output: %s", answer.End.err(), answer.End.Output)
		case answer.Kind == noteEnded:
			return answer.End.err()
		case answer.Kind == noteDone:
			return nil
		}
	}
	return errors.New("refused the keeper's opening")
}

// prepare serves opPrepare.
func (e *entry) prepare(c *conn, wanted snapshot) {
	e.mu.Lock()
	k, err := e.ensure(wanted)
	if err == nil {
		e.expire(k, wanted.Idle)
	}
	e.mu.Unlock()
	if err != nil {
		c.say(note{Kind: noteEnded, End: endingOf(err, "")})
		return
	}
	caller, gone := context.WithCancel(context.Background())
	go func() {
		c.listen(nowhere(), func(note) {})
		gone()
	}()
	answer := k.awaitReady(caller)
	if answer.Kind == noteRefused {
		e.mu.Lock()
		e.supersede(k, "was dropped: it refused its opening")
		e.mu.Unlock()
	}
	k.journal.Sync()
	c.say(answer)
}

func (k *keptProcess) awaitReady(ctx context.Context) note {
	refused := make(chan struct{}, 1)
	if k.mux != nil { // nobody else may have opened it
		client := k.mux.Join(jsonrpc.SinkFunc(func(m jsonrpc.Message) {
			if m.Kind == jsonrpc.Error {
				refused <- struct{}{}
			}
		}))
		defer client.Leave()
		client.Send(k.Opening.Message(jsonrpc.Int(1)))
		client.Flush()
	}
	select {
	case <-ctx.Done():
	case <-refused:
		return note{Kind: noteRefused}
	case <-k.ready:
		if k.refused {
			return note{Kind: noteRefused}
		}
	case <-k.life.Done():
		if !k.handedOver() {
			return k.lastWords()
		}
	}
	return note{Kind: noteDone}
}
