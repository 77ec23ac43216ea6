package keeper

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A conn is either end of a connection to the keeper. As a [jsonrpc.Sink] it relays the messages
// of a client or a server, and never waits.
type conn struct {
	socket *net.UnixConn
	reader *socketReader
	in     *bufio.Reader
	out    *jsonrpc.Writer
	// reading is false while the side that listens is held up by whoever it delivers to.
	reading atomic.Bool
}

func newConn(socket *net.UnixConn) *conn {
	reader := &socketReader{socket: socket}
	// Only notes pass through this buffer: a larger read, as for relaying, goes around it.
	return &conn{socket: socket, reader: reader, in: bufio.NewReaderSize(reader, 256), out: jsonrpc.NewOutbox(socket)}
}

func encode[T request | note](v T) jsonrpc.Message {
	body, _ := json.Marshal(v) // Neither type holds anything that could fail.
	return jsonrpc.NewNotification(ownMethod, body)
}

// say sends a note without waiting.
func (c *conn) say(n note) {
	c.out.Send(encode(n))
	c.out.Flush()
}

// read takes the next line, which must be the other side's own word. Time in which this process is
// suspended does not count towards the timeout.
func read[T request | note](ctx context.Context, c *conn, timeout time.Duration) (v T, err error) {
	var finished atomic.Bool
	timer := awake.AfterFunc(timeout, func() {
		if !finished.Swap(true) {
			_ = c.socket.SetReadDeadline(time.Now())
		}
	})
	defer timer.Stop()
	defer context.AfterFunc(ctx, c.close)()
	line, err := c.in.ReadBytes('\n')
	timedOut := finished.Swap(true)
	switch {
	case ctx.Err() != nil:
		return v, ctx.Err()
	case timedOut || errors.Is(err, os.ErrDeadlineExceeded):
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

// await returns the next note that is not noteBusy. Each of those starts the timeout again.
func (c *conn) await(ctx context.Context, timeout time.Duration) (note, error) {
	for {
		n, err := read[note](ctx, c, timeout)
		if err != nil || n.Kind != noteBusy {
			return n, err
		}
	}
}

// whileBusy runs work, and meanwhile shows the caller that the keeper is not frozen.
// The context ends soon after the caller has gone.
func (c *conn) whileBusy(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		work(ctx)
	}()
	ticker := time.NewTicker(busyEvery)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			return
		case <-ticker.C:
			c.say(note{Kind: noteBusy})
			err := c.out.Finish()
			if err != nil {
				cancel()
			}
		}
	}
}

// listen delivers what comes until the connection ends: notes to heard, and messages to relayed.
func (c *conn) listen(relayed jsonrpc.Sink, heard func(note)) {
	_ = jsonrpc.Pump(c, noteFilter{relayed, c, heard}, func(bad jsonrpc.BadLine) {
		// Only a message that our own ids have pushed over the size limit can be bad here.
		id, isReply := bad.Salvage()
		if isReply {
			relayed.Send(jsonrpc.NewError(id, jsonrpc.CodeInternal, "The reply is "+bad.Err.Error(), nil))
		} else if id != nil {
			c.Send(jsonrpc.NewError(id, jsonrpc.CodeInvalidRequest, "The request is "+bad.Err.Error(), nil))
			c.Flush()
		}
	})
}

// listenForNotes is listen for a connection that relays nothing.
func (c *conn) listenForNotes(heard func(note)) {
	c.listen(jsonrpc.SinkFunc(func(jsonrpc.Message) {}), heard)
}

// Read is for listen alone.
func (c *conn) Read(b []byte) (int, error) {
	c.reading.Store(true)
	defer c.reading.Store(false)
	return c.in.Read(b)
}

// A noteFilter takes the notes out of a stream of relayed messages.
type noteFilter struct {
	jsonrpc.Sink
	conn  *conn
	heard func(note)
}

func (f noteFilter) Send(m jsonrpc.Message) {
	if m.Method != ownMethod {
		f.Sink.Send(m)
		return
	}
	var n note
	err := json.Unmarshal(m.Body, &n)
	switch {
	case err != nil:
	case n.Kind == notePing:
		f.conn.say(note{Kind: notePong})
	default:
		f.heard(n)
	}
}

// Send relays a message of a client or a server, neither of which may speak as the keeper.
func (c *conn) Send(m jsonrpc.Message) {
	if m.Method != ownMethod {
		c.out.Send(m)
	}
}

// Flush starts writing what was sent.
func (c *conn) Flush() { c.out.Flush() }

// finish writes what is queued and tells the other side that no more will come. Past the limit the
// connection gives up, for reading too.
func (c *conn) finish(limit time.Duration) {
	_ = c.socket.SetDeadline(time.Now().Add(limit))
	_ = c.out.Finish()
	_ = c.socket.CloseWrite()
}

// leave ends a session's connection, and returns once the other side has acted on that.
func (c *conn) leave() {
	c.finish(answerTimeout)
	c.listenForNotes(func(note) {})
	c.close()
}

func (c *conn) close() { _ = c.socket.Close() }
