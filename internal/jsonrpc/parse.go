package jsonrpc

import (
	"bytes"
	"errors"
	"strings"
)

// Why a line is not a message.
var (
	ErrSyntax   = errors.New("not valid JSON")
	ErrEnvelope = errors.New("not a JSON-RPC 2.0 message")
	ErrTooLarge = errors.New("larger than the limit of 128 MiB for one message")
)

// MaxMessage is the limit that [ErrTooLarge] names.
const MaxMessage = 128 << 20

// Parse checks that line is JSON-RPC and finds its envelope. The message points into line, or into
// a copy if that took [MendUTF8]. The line must hold no newline if the message is to go out on stdio.
func Parse(line []byte) (Message, error) {
	line = MendUTF8(trimSpace(line))
	if at(line, 0) != '{' {
		return parseBatch(line)
	}
	var e envelope
	end := walk(line, 0, func(name, value span) bool {
		e.record(name.of(line), value)
		return true
	})
	if end != len(line) {
		return Message{}, ErrSyntax
	}
	return e.message(line)
}

func trimSpace(b []byte) []byte {
	b = b[skipSpace(b, 0):]
	for isSpace(at(b, len(b)-1)) {
		b = b[:len(b)-1]
	}
	return b
}

func parseBatch(line []byte) (Message, error) {
	switch {
	case !Valid(line):
		return Message{}, ErrSyntax
	case line[0] != '[' || at(line, skipSpace(line, 1)) == ']':
		return Message{}, ErrEnvelope
	}
	return Message{Kind: Batch, Body: line}, nil
}

// An envelope is where a line has the members that JSON-RPC defines.
type envelope struct {
	version, id, method, params, result, failure span

	repeated bool // a member stands twice, so the line could be read in two ways
}

func (e *envelope) record(name Value, value span) {
	var member *span
	switch string(name.text()) {
	case "jsonrpc":
		member = &e.version
	case "id":
		member = &e.id
	case "method":
		member = &e.method
	case "params":
		member = &e.params
	case "result":
		member = &e.result
	case "error":
		member = &e.failure
	default:
		// Some parsers ignore case, and would read another message than the one that was routed.
		e.repeated = e.repeated || foldsToEnvelope(name.text())
		return
	}
	e.repeated = e.repeated || member.end > 0
	*member = value
}

func foldsToEnvelope(name []byte) bool {
	return bytes.EqualFold(name, []byte("id")) || bytes.EqualFold(name, []byte("method")) ||
		bytes.EqualFold(name, []byte("params"))
}

func (e *envelope) message(line []byte) (Message, error) {
	m := Message{raw: line, id: e.id}
	id := e.id.of(line)
	method := e.method.of(line)
	if id.IsString() || id.IsNumber() {
		m.ID = id
	}
	switch {
	case !e.version.of(line).Is("2.0") || id.Present() && m.ID == nil:
		return Message{}, ErrEnvelope
	case e.id.end > 0 && m.ID == nil && method.IsString() && !strings.HasPrefix(method.Text(), "notifications/"):
		return Message{}, ErrEnvelope // it asks for an answer under an id that MCP forbids
	case method.IsString():
		m.Kind = Request
		m.Method = method.Text()
		m.body = e.params
		if m.ID == nil {
			m.Kind = Notification
		}
	case e.failure.of(line).IsObject():
		m.Kind = Error
		m.body = e.failure
	case e.result.end > 0 && m.ID != nil && !e.failure.of(line).Present():
		m.Kind = Result
		m.body = e.result
	default:
		return Message{}, ErrEnvelope
	}
	if m.body.end > 0 {
		m.Body = m.body.of(line)
	}
	if e.repeated || e.result.end > 0 && e.failure.end > 0 {
		m.raw = nil
	}
	return m, nil
}
