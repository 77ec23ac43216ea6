package mock

import (
	"bytes"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// maxPayload is past the limit for one message, so that a test can cross it.
const maxPayload = 2 * jsonrpc.MaxMessage

// Samples of what real tools return, as it looks on the wire.
const (
	sourceLine = `\tif err := open(\"C:\\\\café\\\\naïve.txt\"); err != nil {\n\t\treturn fmt.Errorf(\"読み込み: %w\", err) // see \u003cdocs\u003e\n\t}\n`
	tableRow   = `{"id":48213,"name":"Ada","score":97.25,"active":true,"tags":["a","bc"],"parent":null},`
)

type payloadKey struct {
	size int64
	fill string
}

// payload returns a result that carries size bytes. It is made once, so that a benchmark times the relay alone.
func (s *server) payload(size int64, fill string) jsonrpc.Value {
	if size < 0 || size > maxPayload {
		return mcp.ToolError("size must be between 0 and 256 MiB")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := payloadKey{size, fill}
	if s.payloads[key] == nil {
		clear(s.payloads)
		s.payloads[key] = makePayload(int(size), fill)
	}
	return s.payloads[key]
}

func makePayload(size int, fill string) jsonrpc.Value {
	const textHead, textTail = `{"content":[{"type":"text","text":"`, `"}]}`
	repeat := func(head, unit, pad, tail string) jsonrpc.Value {
		return slices.Concat([]byte(head), bytes.Repeat([]byte(unit), size/len(unit)), bytes.Repeat([]byte(pad), size%len(unit)), []byte(tail))
	}
	switch fill {
	case "plain":
		return repeat(textHead, "x", "", textTail)
	case "escaped":
		return repeat(textHead, sourceLine, "x", textTail)
	case "json":
		return repeat(`{"content":[],"structuredContent":{"rows":[`, tableRow, " ", `{}]}}`)
	}
	return mcp.ToolError("fill must be plain, escaped or json")
}
