package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/text"
)

// ReadStream delivers the messages in a server's stdout until it ends. All else goes to noise.
func ReadStream(stdout io.Reader, r Receiver, noise func(line []byte)) error {
	s := &stream{Receiver: r, noise: noise}
	return jsonrpc.Pump(stdout, s, s.bad)
}

const maxAsked = 256

type stream struct {
	Receiver
	noise  func([]byte)
	asked  []string // the ids of the server's latest requests
	mended bool     // one of its replies has had to be mended
}

func (s *stream) Send(m jsonrpc.Message) {
	if m.Kind != jsonrpc.Batch {
		if m.Kind == jsonrpc.Request {
			s.asked = append(s.asked[max(0, len(s.asked)-maxAsked):], m.ID.Key())
		}
		s.Receiver.Send(m)
		return
	}
	for item := range m.Body.Items() {
		part, err := jsonrpc.Parse(item)
		if err != nil || part.Kind == jsonrpc.Batch {
			s.noise(m.Body)
			return
		}
		s.Send(part)
	}
}

func (s *stream) bad(line jsonrpc.BadLine) {
	if prefix, m, ok := line.Behind(); ok && (!s.mayBeInput(m) || strings.TrimSpace(text.Line(string(prefix))) == "") {
		s.noise(prefix)
		s.Send(m)
		return
	}
	id, isReply := line.Salvage()
	if errors.Is(line.Err, jsonrpc.ErrEnvelope) {
		object := jsonrpc.Value(bytes.TrimSpace(line.Line))
		isReply = id != nil && hasOnlyReplyMembers(object) // with others it is a log line
		if m, err := jsonrpc.Parse(object.Set(jsonrpc.String("2.0"), "jsonrpc")); isReply && err == nil {
			if !s.mended {
				s.mended = true
				s.noise([]byte(`a reply without "jsonrpc":"2.0", which strict clients drop`))
			}
			s.Send(m)
			return
		}
	}
	if s.noise(line.Line); isReply {
		s.Failed(jsonrpc.Failure{ID: id, Err: fmt.Errorf("sent a reply that is %w", line.Err)})
	}
}

// mayBeInput reports whether a message behind real words could be the server logging what it was sent.
func (s *stream) mayBeInput(m jsonrpc.Message) bool {
	return !m.IsReply() || slices.Contains(s.asked, m.ID.Key())
}

func hasOnlyReplyMembers(object jsonrpc.Value) bool {
	var members int
	for name := range object.Members() {
		if members++; !name.Is("jsonrpc") && !name.Is("id") && !name.Is("result") && !name.Is("error") {
			return false
		}
	}
	return members > 1
}
