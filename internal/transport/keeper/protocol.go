package keeper

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A connection serves one request. The request and the notes that follow are notifications of
// ownMethod, so that a server's messages can be relayed between them.
const (
	ownMethod       = "preheat/keeper"
	protocolVersion = 1
)

// A request opens a connection. The keeper answers noteHeard or noteRetired at once.
type request struct {
	Version int
	Built   time.Time // when the asker's binary was written
	Op      op
	Recipe  launchSpec `json:",omitzero"`
	Name    string     `json:",omitzero"` // for opStop
	Why     string     `json:",omitzero"` // for opClear
}

type op string

const (
	opTake    op = "take"    // hand over the spare, if it fits, and replace it when the connection ends
	opAttend  op = "attend"  // likewise, for a session that has already started fresh
	opJoin    op = "join"    // relay to the shared process
	opPrepare op = "prepare" // boot a process, and say when it is ready
	opClear   op = "clear"   // drop the processes of the entry that no session uses
	opStop    op = "stop"
)

// A note is anything else that either side has to say. Its kind tells which fields are set.
type note struct {
	Kind     noteKind
	PID      int               `json:",omitzero"`
	Handover *handover         `json:",omitzero"`
	End      ending            `json:",omitzero"`
	Opening  handshake.Request `json:",omitzero"`
	Stopped  []Stopped         `json:",omitzero"`
}

type noteKind string

const (
	// From the keeper.
	noteHeard   noteKind = "heard"
	noteRetired noteKind = "retired" // it has made way for a newer keeper
	noteDone    noteKind = "done"    // with the PID and Handover of a process, if one is granted
	noteRefused noteKind = "refused" // the prepared process has refused its opening
	noteAlive   noteKind = "alive"   // a relayed server that is still starting has printed something
	noteEnded   noteKind = "ended"   // the process is gone: End

	// From a session.
	noteRunning noteKind = "running" // it has started a process of its own: PID
	noteOpening noteKind = "opening" // boot the next spare with this Opening; none, if it is zero
	noteHung    noteKind = "hung"    // the shared process no longer answers
)

// An ending is why a link ended, in a form that crosses the socket.
type ending struct {
	How    string
	Exit   *transport.ExitError `json:",omitzero"`
	Output string               `json:",omitzero"` // the last lines that the server printed
}

func endingOf(err error, output string) ending {
	exit, _ := errors.AsType[*transport.ExitError](err)
	return ending{err.Error(), exit, output}
}

func (e ending) err() error {
	if e.Exit != nil {
		return e.Exit
	}
	return errors.New(e.How)
}

func encode[T request | note](v T) jsonrpc.Message {
	body, _ := json.Marshal(v) // neither type holds anything that could fail
	return jsonrpc.NewNotification(ownMethod, body)
}

// A conn is either end of a connection to the keeper.
type conn struct {
	socket *net.UnixConn
	in     *bufio.Reader
	out    *jsonrpc.Writer
	reader *socketReader
}

func newConn(socket *net.UnixConn) *conn {
	reader := &socketReader{socket: socket}
	return &conn{socket, bufio.NewReader(reader), jsonrpc.NewOutbox(socket), reader}
}

// say sends a note without waiting.
func (c *conn) say(n note) {
	c.out.Send(encode(n))
	c.out.Flush()
}

// read takes the next line, which must be the other side's own word. A patience of 0 has no limit.
func read[T request | note](ctx context.Context, c *conn, timeout time.Duration) (v T, err error) {
	if timeout > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(timeout))
		defer func() { _ = c.socket.SetReadDeadline(time.Time{}) }()
	}
	defer context.AfterFunc(ctx, c.close)()
	line, err := c.in.ReadBytes('\n')
	switch {
	case ctx.Err() != nil:
		return v, ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return v, fmt.Errorf("%w within %s", errSilent, text.Duration(timeout))
	case err != nil:
		return v, errNoKeeper
	}
	m, err := jsonrpc.Parse(line)
	if err == nil {
		err = json.Unmarshal(m.Body, &v)
	}
	return v, err
}

func (c *conn) await(ctx context.Context, timeout time.Duration) (note, error) {
	return read[note](ctx, c, timeout)
}

// listen delivers what comes until the connection ends: notes to heard, and messages to relayed.
func (c *conn) listen(relayed jsonrpc.Sink, heard func(note)) {
	_ = jsonrpc.Pump(c.in, sorter{relayed, heard}, func(bad jsonrpc.BadLine) {
		// Only a message that our own ids have pushed over the size limit can be bad here.
		if id, isReply := bad.Salvage(); isReply {
			relayed.Send(jsonrpc.NewError(id, jsonrpc.CodeInternal, "The reply is "+bad.Err.Error(), nil))
		} else if id != nil {
			c.Send(jsonrpc.NewError(id, jsonrpc.CodeInvalidRequest, "The request is "+bad.Err.Error(), nil))
			c.Flush()
		}
	})
}

// nowhere is for a connection that relays nothing.
func nowhere() jsonrpc.Sink { return jsonrpc.SinkFunc(func(jsonrpc.Message) {}) }

type sorter struct {
	jsonrpc.Sink
	heard func(note)
}

func (s sorter) Send(m jsonrpc.Message) {
	if m.Method != ownMethod {
		s.Sink.Send(m)
		return
	}
	var n note
	if json.Unmarshal(m.Body, &n) == nil {
		s.heard(n)
	}
}

// Send relays a message of a client or a server, neither of which may speak as the keeper.
func (c *conn) Send(m jsonrpc.Message) {
	if m.Method != ownMethod {
		c.out.Send(m)
	}
}

// Flush never waits.
func (c *conn) Flush() { c.out.Flush() }

// finish writes what is queued and ends this side's input to the other. Past the limit the
// connection gives up, for reading too.
func (c *conn) finish(limit time.Duration) {
	_ = c.socket.SetDeadline(time.Now().Add(limit))
	_ = c.out.Finish()
	_ = c.socket.CloseWrite()
}

func (c *conn) close() { _ = c.socket.Close() }
