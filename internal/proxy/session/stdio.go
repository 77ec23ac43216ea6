package session

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

const (
	// heldAfterInput is how long held requests have to reach their server once a client has quit.
	heldAfterInput = 2 * time.Second
	// heldPoll is how often the session then looks whether they have.
	heldPoll = 2 * time.Millisecond
	// scriptTime is how soon the input ends if it is a script that was piped in.
	scriptTime = 500 * time.Millisecond
	// maxUnread is how much a client may leave unread before preheat stops reading from it.
	maxUnread = 64 << 20
)

// Serve reads the client's messages until its input or ctx ends, or a required server fails to
// start. The session's sink must be out. The caller closes the session afterwards.
func (s *Session) Serve(ctx context.Context, in io.Reader, out *jsonrpc.Writer) error {
	for _, m := range s.members {
		m.server.Show() // The hook must know of a shim whose client is too busy to send its handshake.
	}
	client := &stdioClient{session: s, out: out}
	inputEnded := make(chan error, 1)
	go func() { inputEnded <- jsonrpc.Pump(in, client, client.badLine) }()
	began := time.Now()
	select {
	case err := <-s.frontend.fatal():
		return err
	case <-ctx.Done():
		s.noteEnd(context.Cause(ctx).Error())
		return nil
	case err := <-inputEnded:
		why := "the client's input has ended"
		if err != nil {
			why = "the client's input cannot be read: " + err.Error()
		}
		s.noteEnd(why)
	}

	s.out.spool.Store(out)
	isScript := client.pipelined && time.Since(began) <= scriptTime
	if err := s.deliverHeld(ctx, isScript); err != nil {
		return err
	}
	// A server may be blocked behind a client that has yet to read. Its time to exit must not start before it is free.
	AwaitReader(ctx, out)
	return nil
}

// noteEnd says why the session ends, in the log of each server that has been started.
func (s *Session) noteEnd(why string) {
	for _, m := range s.members {
		if m.server.Status().State != server.Idle {
			m.journal.Eventf("the session is ending: %s", why)
		}
	}
}

// deliverHeld waits until the last requests have reached their servers. A direct server would still
// find them in its pipe, however slow its start. A script counts on that; a client that has quit does not.
func (s *Session) deliverHeld(ctx context.Context, isScript bool) error {
	var limit <-chan time.Time
	if !isScript {
		limit = time.After(heldAfterInput)
	}
	for s.frontend.holdsRequests() {
		select {
		case err := <-s.frontend.fatal():
			return err
		case <-ctx.Done():
			return nil
		case <-limit:
			return nil
		case <-time.After(heldPoll):
		}
	}
	return nil
}

// AwaitReader waits until the client has read all that was sent to out or has gone, or until ctx ends.
func AwaitReader(ctx context.Context, out *jsonrpc.Writer) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		_ = out.Finish() // If it fails, there is nobody left to tell.
	}()
	select {
	case <-written:
	case <-ctx.Done():
	}
}

// A stdioClient is the sink of the one goroutine that reads a client's stream.
type stdioClient struct {
	session *Session
	out     *jsonrpc.Writer

	afterHandshake bool // the present read has brought a handshake
	pipelined      bool // more came with the handshake, or in its place, so the writer waits for no answer
}

func (c *stdioClient) Send(m jsonrpc.Message) {
	isHandshake := mcp.Lookup(m.Method).Kind == mcp.KindHandshake
	skipsHandshake := !isHandshake && !c.session.hasClient.Load()
	if c.afterHandshake || skipsHandshake {
		c.pipelined = true
	}
	if isHandshake {
		c.afterHandshake = true
	}
	c.session.Send(m)
}

// Flush runs before each read.
func (c *stdioClient) Flush() {
	c.afterHandshake = false
	c.session.Flush()
	c.session.frontend.throttle()
	if c.out.Backlog() > maxUnread {
		c.out.Drain()
	}
}

func (c *stdioClient) badLine(line jsonrpc.BadLine) {
	// A message may stand behind something else, such as a byte order mark.
	if _, m, found := line.Behind(); found {
		c.Send(m)
		return
	}
	// A server waits for this reply, so it gets an error in its place.
	if id, isReply := line.Salvage(); isReply {
		c.Send(jsonrpc.NewError(id, jsonrpc.CodeInternal, "The client's reply is "+line.Err.Error(), nil))
		return
	}
	c.session.out.sendOwn(reject(line))
}

// reject returns the answer to a line from a client that is no message.
func reject(line jsonrpc.BadLine) jsonrpc.Message {
	id, _ := line.Salvage()
	code := int64(jsonrpc.CodeInvalidRequest)
	if errors.Is(line.Err, jsonrpc.ErrSyntax) {
		code = jsonrpc.CodeParse
	}
	return jsonrpc.NewError(id, code, "The message is "+line.Err.Error()+". It was not sent.", nil)
}
