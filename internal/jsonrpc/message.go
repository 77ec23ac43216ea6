// Package jsonrpc frames JSON-RPC messages and finds their envelopes. It never decodes a payload.
//
// Start with [Pump], which reads lines into a [Sink], and [Writer], which is the sink at the other end.
// Bytes that nobody changed go out as they came in, so unknown fields and big numbers survive.
// The one exception is a byte that is not UTF-8, which becomes U+FFFD.
package jsonrpc

import (
	"bytes"
	"fmt"
)

// A Kind is what a message is for.
type Kind uint8

// The kinds of message. The body of a Batch is an array of the others.
const (
	Request Kind = iota + 1
	Notification
	Result
	Error
	Batch
)

// A Message is one JSON-RPC message. Assign to ID or Body to change them; for another kind or
// method, make a new message.
//
// A message that was read points into the reader's buffer. Whoever keeps it past the call
// that delivered it must [Message.Clone] it.
type Message struct {
	Kind   Kind
	ID     Value // nil in a notification, and in an error about an unreadable request
	Method string
	Body   Value // the params, result or error

	raw      []byte // the line it came in; nil if it was made here or its envelope must be written anew
	id, body span   // where raw has them
	block    *block // that raw lies in, if it is a large line
}

// A Sink takes messages. Both methods are safe for concurrent use.
type Sink interface {
	// Send takes m without waiting for any peer, and does not keep m's bytes.
	Send(m Message)
	// Flush pushes out what was sent. A sender calls it before it waits for anything.
	Flush()
}

// SinkFunc is a [Sink] that buffers nothing.
type SinkFunc func(Message)

// Send calls f.
func (f SinkFunc) Send(m Message) { f(m) }

// Flush does nothing.
func (SinkFunc) Flush() {}

// The error codes of JSON-RPC.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeMethodNotFound = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603
)

// NewRequest makes a request. Its params may be nil.
func NewRequest(id Value, method string, params Value) Message {
	return Message{Kind: Request, ID: id, Method: method, Body: params}
}

// NewNotification makes a notification. Its params may be nil.
func NewNotification(method string, params Value) Message {
	return Message{Kind: Notification, Method: method, Body: params}
}

// NewResult makes a successful reply.
func NewResult(id, result Value) Message { return Message{Kind: Result, ID: id, Body: result} }

// NewError makes an error reply. Its id and data may be nil.
func NewError(id Value, code int64, text string, data Value) Message {
	return Message{Kind: Error, ID: id, Body: Object(F("code", Int(code)), F("message", String(text)), F("data", data))}
}

// IsReply reports whether m is a result or an error.
func (m Message) IsReply() bool { return m.Kind == Result || m.Kind == Error }

// Code returns an error's code, and 0 for other messages.
func (m Message) Code() int64 {
	if m.Kind != Error {
		return 0
	}
	code, _ := m.Body.Get("code").Int()
	return code
}

// WithID returns m under another id.
func (m Message) WithID(id Value) Message {
	m.ID = id
	return m
}

// Clone returns a copy that owns its bytes.
func (m Message) Clone() Message {
	unchanged := m.framed() && m.Body.Equal(m.body.of(m.raw))
	m.ID = m.ID.Clone()
	m.raw = bytes.Clone(m.raw)
	m.block = nil
	if unchanged && m.Body != nil {
		m.Body = m.body.of(m.raw)
	} else {
		m.Body = m.Body.Clone()
	}
	return m
}

// framed reports whether the line that m came in still has a place for each of its parts.
func (m Message) framed() bool {
	return m.raw != nil && (m.ID != nil) == (m.id.end > 0) && (m.Body != nil) == (m.body.end > 0)
}

// lendsBody reports whether the body is large and still lies in the block it was read into.
func (m Message) lendsBody() bool {
	return m.block != nil && len(m.Body) >= smallBuffer && m.framed() && &m.Body[0] == &m.raw[m.body.start]
}

// Bytes returns m as one line of JSON, without the newline.
func (m Message) Bytes() []byte { return m.Append(make([]byte, 0, len(m.Body)+128)) }

// Append adds m to b, without a newline.
func (m Message) Append(b []byte) []byte {
	return m.appendTail(append(m.appendHead(b), m.Body...))
}

// appendHead adds all that stands before the body.
func (m Message) appendHead(b []byte) []byte {
	switch {
	case m.Kind == Batch:
		return b
	case m.framed():
		return m.appendFrame(b, span{0, m.body.start})
	}
	b = append(b, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		b = append(append(b, `,"id":`...), m.ID...)
	} else if m.Kind == Error {
		b = append(b, `,"id":null`...)
	}
	switch m.Kind {
	case Result:
		return append(b, `,"result":`...)
	case Error:
		return append(b, `,"error":`...)
	default:
		b = append(append(b, `,"method":`...), String(m.Method)...)
		if m.Body != nil {
			b = append(b, `,"params":`...)
		}
		return b
	}
}

// appendTail adds all that stands after the body.
func (m Message) appendTail(b []byte) []byte {
	switch {
	case m.Kind == Batch:
		return b
	case m.framed():
		return m.appendFrame(b, span{m.body.end, len(m.raw)})
	}
	return append(b, '}')
}

// appendFrame adds a part of the original line, with the current id if it lies there.
func (m Message) appendFrame(b []byte, part span) []byte {
	if m.ID != nil && part.start <= m.id.start && m.id.end <= part.end {
		b = append(append(b, m.raw[part.start:m.id.start]...), m.ID...)
		part.start = m.id.end
	}
	return append(b, m.raw[part.start:part.end]...)
}

// Describe says what m is and how large, for a log, which must hold no argument and no result.
func (m Message) Describe() string {
	kinds := [...]string{Request: "a request", Notification: "a notification", Result: "a result", Error: "an error", Batch: "a batch"}
	return fmt.Sprintf("%s of %d bytes", kinds[m.Kind], len(m.Bytes()))
}
