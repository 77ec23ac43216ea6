package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
)

// A BadLine is a line that is not a message. Like a message, it points into the reader's buffer.
type BadLine struct {
	Line []byte // of an oversized line, only the two ends
	Err  error  // ErrSyntax, ErrEnvelope or ErrTooLarge
}

// Describe gives the line's size and fault, for a log, which must hold no argument and no result.
func (b BadLine) Describe() string {
	if errors.Is(b.Err, ErrTooLarge) {
		return fmt.Sprintf("a message that is %v", b.Err)
	}
	return fmt.Sprintf("%d bytes that look like a message but are %v", len(b.Line), b.Err)
}

// Salvage finds the id of the message that a bad line was meant to be, so that whoever waits
// for it can be told. It looks at the members before the damage and at the very last one,
// which is where encoders put the id. The id is nil if there is none.
func (b BadLine) Salvage() (id Value, isReply bool) {
	line := bytes.TrimSpace(b.Line)
	if at(line, 0) != '{' {
		return nil, false
	}
	var isCall bool
	for i := skipSpace(line, 1); ; {
		nameEnd, start := skipName(line, i)
		if start == invalid {
			break
		}
		name := Value(line[i:nameEnd])
		isCall = isCall || name.Is("method") || name.Is("params")
		isReply = isReply || name.Is("result") || name.Is("error")
		end := skipValue(line, start)
		if end == invalid {
			break
		}
		if name.Is("id") {
			id = line[start:end]
		}
		i = skipSpace(line, end)
		if at(line, i) != ',' {
			break
		}
		i = skipSpace(line, i+1)
	}
	if id == nil {
		id = trailingID(line)
	}
	if !id.IsString() && !id.IsNumber() {
		return nil, false
	}
	return MendUTF8(id), isReply && !isCall
}

// trailingID reads the members from the last "id" on, if they are the end of the outermost object.
func trailingID(line []byte) Value {
	i := bytes.LastIndex(line, []byte(`"id"`))
	if i < 0 {
		return nil
	}
	rest := append(Value{'{'}, line[i:]...)
	if !Valid(rest) {
		return nil
	}
	return rest.Get("id")
}

// Behind finds a message that shares its line with text that was printed without a newline.
func (b BadLine) Behind() (prefix []byte, m Message, ok bool) {
	const attempts = 4 // each one scans the line again
	if bytes.HasPrefix(bytes.TrimSpace(b.Line), []byte(`{"`)) {
		return nil, Message{}, false
	}
	i := 0
	for range attempts {
		brace := bytes.IndexByte(b.Line[i:], '{')
		if brace < 0 {
			break
		}
		i += brace
		m, err := Parse(b.Line[i:])
		if err == nil {
			return b.Line[:i], m, true
		}
		i++
	}
	return nil, Message{}, false
}
