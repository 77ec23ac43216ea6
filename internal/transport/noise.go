package transport

import (
	"bytes"
	"errors"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// A noiseFilter keeps messages out of what is logged of a server's stdout. They may be broken,
// quoted in a line of the server's own log, or spread over many lines.
type noiseFilter struct {
	// These say how far the last line got into a message that it left unfinished.
	depth    int
	inString bool
}

// forLog returns a line as it is, or with a message's size and fault in place of the message.
func (f *noiseFilter) forLog(line jsonrpc.BadLine) []byte {
	if errors.Is(line.Err, jsonrpc.ErrTooLarge) {
		return []byte(line.Describe())
	}
	start := 0
	if f.depth <= 0 {
		start = messageStart(line.Line)
		*f = noiseFilter{}
	}
	if start < 0 {
		return line.Line
	}
	message := jsonrpc.BadLine{Line: line.Line[start:], Err: line.Err}
	f.follow(message.Line)
	if start > 0 && jsonrpc.Valid(message.Line) {
		return slices.Concat(line.Line[:start], []byte("(a message, left out)"))
	}
	return slices.Concat(line.Line[:start], []byte(message.Describe()))
}

// messageStart returns where a message seems to begin in a line, or -1 if the line shows none.
func messageStart(line []byte) int {
	// The second form of each name is how Python prints a message, and the third how Node does.
	for _, mark := range [...]string{
		`"jsonrpc"`, `'jsonrpc'`, `jsonrpc: '`,
		`"result":`, `'result':`, `result: {`,
		`"params":`, `'params':`, `params: {`,
	} {
		if at := bytes.Index(line, []byte(mark)); at >= 0 {
			return max(bytes.IndexByte(line[:at], '{'), 0)
		}
	}
	return -1
}

// follow counts the brackets in one line of a message.
func (f *noiseFilter) follow(line []byte) {
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			f.inString = !f.inString
		case f.inString && c == '\\':
			i++
		case f.inString:
		case c == '{' || c == '[':
			f.depth++
		case c == '}' || c == ']':
			f.depth--
		}
	}
}
