package session

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

const (
	// linger is how long, after the end of input, held requests still have to reach their server.
	linger = 2 * time.Second
	// scriptTime is how soon the input of a script ends.
	scriptTime = 500 * time.Millisecond
	// maxUnread is how much a client may leave unread before we stop reading it.
	maxUnread = 64 << 20
)

// Serve reads the client's messages until its input or ctx ends, or a required server fails to
// start. The session's sink must be out. It leaves closing the session to the caller.
func (s *Session) Serve(ctx context.Context, in io.Reader, out *jsonrpc.Writer) error {
	for _, m := range s.members {
		m.server.Show() // the hook must know of a shim whose client is too busy to greet it
	}
	client := &stdio{Session: s, writer: out}
	ended := make(chan struct{}, 1)
	go func() {
		_ = jsonrpc.Pump(in, client, client.bad) // input that breaks off has ended too
		ended <- struct{}{}
	}()
	var fatal <-chan error
	if s.gateway == nil {
		fatal = s.members[0].server.Fatal()
	}
	began := time.Now()
	select {
	case err := <-fatal:
		return err
	case <-ctx.Done():
		return nil
	case <-ended:
	}
	// A direct server would still find the last requests in its pipe, however slow its start.
	// A script that is piped in counts on that; a client that has quit does not.
	if !client.pipelined || time.Since(began) > scriptTime {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, linger)
		defer stop()
	}
	for s.holdsRequests() {
		select {
		case err := <-fatal:
			return err
		case <-ctx.Done():
			return nil
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

// holdsRequests reports whether a request has yet to reach its server.
func (s *Session) holdsRequests() bool {
	return s.gateway != nil && s.gateway.working.Load() > 0 ||
		slices.ContainsFunc(s.members, func(m *member) bool { return m.server.Waiting() })
}

// stdio is the session as the one goroutine that reads a client's stream sees it.
type stdio struct {
	*Session
	writer *jsonrpc.Writer

	reading   bool // the last message is one after which a client reads, so a flush cannot deadlock
	opening   bool // the present read has brought an opening
	pipelined bool // more came with the opening, or in its place, from a writer that waits for no answer
}

func (c *stdio) Send(m jsonrpc.Message) {
	isOpening := m.Method == mcp.Initialize || m.Method == mcp.Discover
	_, isList := mcp.ListOf(m.Method)
	c.pipelined = c.pipelined || c.opening || !c.attended.Load() && !isOpening
	c.opening, c.reading = c.opening || isOpening, isOpening || isList
	c.Session.Send(m)
}

func (c *stdio) Flush() {
	if c.opening = false; c.reading {
		// The first replies are the ones in a hurry, and a hand-off would wake a thread for each.
		c.reading = false
		c.out.borrowed.Store(true)
		c.Session.Flush()
		c.out.borrowed.Store(false)
		c.out.Flush()
		return
	}
	c.Session.Flush()
	if c.gateway == nil {
		c.members[0].server.Throttle()
	}
	if c.writer.Backlog() > maxUnread {
		c.writer.Drain()
	}
}

func (c *stdio) bad(line jsonrpc.BadLine) {
	if _, m, ok := line.Behind(); ok {
		c.Send(m) // behind a byte order mark, say
		return
	}
	if id, isReply := line.Salvage(); isReply {
		c.Send(jsonrpc.NewError(id, jsonrpc.CodeInternal, "The client's reply is "+line.Err.Error(), nil))
		return
	}
	c.out.tell(Reject(line))
}

// Reject returns the answer to a line from a client that is no message.
func Reject(line jsonrpc.BadLine) jsonrpc.Message {
	id, _ := line.Salvage()
	code := int64(jsonrpc.CodeInvalidRequest)
	if errors.Is(line.Err, jsonrpc.ErrSyntax) {
		code = jsonrpc.CodeParse
	}
	return jsonrpc.NewError(id, code, "The message is "+line.Err.Error()+". It was not sent.", nil)
}
