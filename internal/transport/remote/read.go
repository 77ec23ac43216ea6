package remote

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/text"
)

// read hands the messages in the response to x to each. Unless it fails, x has its reply or needs none.
func (c *conn) read(x *exchange, response *http.Response, each func(jsonrpc.Message)) error {
	defer response.Body.Close()
	media := mediaType(response.Header)
	switch {
	case x.Kind != jsonrpc.Request || c.session().postTo != nil: // the old transport replies on its stream
		defer time.AfterFunc(grace, x.cancel).Stop()
		_, _ = io.CopyN(io.Discard, response.Body, 1<<10) // so that the connection can be used again
		return nil
	case media == mcphttp.MediaType:
		return c.follow(x, response.Body, each)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(c.limit)+1))
	switch {
	case err != nil:
		return dropped(err)
	case len(body) > c.limit:
		return badReply(jsonrpc.ErrTooLarge)
	case response.StatusCode == http.StatusAccepted && !x.modern && c.standing.expect(x):
		return nil
	}
	err = unpack(body, func(m jsonrpc.Message) { each(x.claim(m)) })
	switch {
	case x.settled.isOpen():
		return nil
	case err != nil && media == "application/json" && len(body) > 0:
		return badReply(err)
	}
	return replyError{fmt.Errorf("answered HTTP %d with %s and no MCP reply", response.StatusCode, cmp.Or(text.Line(media), "no content type"))}
}

// claim gives an error without an id to the request in whose response it came.
func (x *exchange) claim(m jsonrpc.Message) jsonrpc.Message {
	if m.Kind == jsonrpc.Error && m.ID == nil {
		return m.WithID(x.ID)
	}
	return m
}

func badReply(err error) error { return replyError{fmt.Errorf("sent a reply that is %w", err)} }

// parse reads JSON that came over HTTP, and makes it fit for one line of stdio.
func parse(data []byte) (jsonrpc.Message, error) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if bytes.IndexByte(data, '\n') >= 0 || bytes.IndexByte(data, '\r') >= 0 {
		var compact bytes.Buffer
		if err := json.Compact(&compact, data); err != nil {
			return jsonrpc.Message{}, jsonrpc.ErrSyntax
		}
		data = compact.Bytes()
	}
	return jsonrpc.Parse(data)
}

// unpack hands over the message in data, or those of a batch.
func unpack(data []byte, each func(jsonrpc.Message)) error {
	m, err := parse(data)
	if err != nil {
		return err
	}
	if m.Kind != jsonrpc.Batch {
		each(m)
		return nil
	}
	messages, bad := jsonrpc.Split(m)
	for _, m := range messages {
		each(m)
	}
	if len(bad) > 0 {
		return bad[0].Err
	}
	return nil
}

// readEvents hands over the messages of one connection until it ends, and counts them.
func (c *conn) readEvents(events *mcphttp.Reader, each func(jsonrpc.Message)) (count int, err error) {
	for ; ; count++ {
		event, err := events.Next()
		if err != nil {
			return count, err
		}
		c.lastHeard.Store(time.Now().UnixNano())
		if event.Type != "message" {
			continue
		}
		err = jsonrpc.ErrTooLarge
		if !event.TooLarge {
			err = unpack(event.Data, each)
		}
		if err != nil {
			c.reject(jsonrpc.BadLine{Line: event.Data, Err: err})
		}
	}
}

// reject logs the size and the fault of an event that is no message,
// and fails the request that it was meant to answer.
func (c *conn) reject(bad jsonrpc.BadLine) {
	c.out.Noise([]byte(bad.Describe()))
	if id, isReply := bad.Salvage(); isReply && !errors.Is(bad.Err, jsonrpc.ErrEnvelope) {
		c.mu.Lock()
		x, open := c.open.Get(id)
		c.mu.Unlock()
		if open {
			c.fail(x, badReply(bad.Err))
		}
	}
}

// deliver passes a message on, having learned from it what later requests need.
func (c *conn) deliver(m jsonrpc.Message) {
	if m.IsReply() {
		x := c.takeOpen(m.ID)
		if x == nil {
			return
		}
		defer x.settled.open()
		switch {
		case x.Method == mcp.Discover && handshake.OffersOnlyLegacy(m):
			m = mcp.NoSuchMethod(m.ID)
		case m.Kind == jsonrpc.Error:
		case x.Method == mcp.Initialize:
			c.changeSession(func(s *sessionState) { s.version = m.Body.Get("protocolVersion").Text() })
		case x.Method == mcp.Discover:
			c.changeSession(func(s *sessionState) { s.version = cmp.Or(s.version, x.version) })
		case x.modern && x.Method == mcp.Tools.Method():
			m.Body = c.tools.Learn(m.Body, c.warn)
		}
		c.served(x)
	}
	c.receiver.Send(m)
	c.receiver.Flush()
}
