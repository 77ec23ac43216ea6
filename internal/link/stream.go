package link

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// ReadStream delivers the messages in a server's stdout until it ends. All else goes to noise.
func ReadStream(stdout io.Reader, r Receiver, noise func(line []byte)) error {
	s := &stream{Receiver: r, noise: noise}
	return wire.Pump(stdout, s, s.bad)
}

type stream struct {
	Receiver
	noise  func([]byte)
	asked  bool // the server has made a request
	mended bool // one of its replies has had to be mended
}

func (s *stream) Send(m wire.Message) {
	if m.Kind != wire.Batch {
		s.asked = s.asked || m.Kind == wire.Request
		s.Receiver.Send(m)
		return
	}
	for item := range m.Body.Items() {
		part, err := wire.Parse(item)
		if err != nil || part.Kind == wire.Batch {
			s.noise(m.Body)
			return
		}
		s.Send(part)
	}
}

func (s *stream) bad(line wire.BadLine) {
	// Behind real words may stand a server's log of its input. That holds no reply until it has asked something.
	if prefix, m, ok := line.Behind(); ok && (m.IsReply() && !s.asked || strings.TrimSpace(text.Line(string(prefix))) == "") {
		s.noise(prefix)
		s.Send(m)
		return
	}
	id, isReply := line.Salvage()
	if errors.Is(line.Err, wire.ErrEnvelope) {
		object := wire.Value(bytes.TrimSpace(line.Line))
		isReply = id != nil && hasOnlyReplyMembers(object) // with others it is a log line
		if m, err := wire.Parse(object.Set(wire.String("2.0"), "jsonrpc")); isReply && err == nil {
			if !s.mended {
				s.mended = true
				s.noise([]byte(`a reply without "jsonrpc":"2.0", which strict clients drop`))
			}
			s.Send(m)
			return
		}
	}
	if s.noise(line.Line); isReply {
		s.Failed(Failure{ID: id, Err: fmt.Errorf("sent a reply that is %w", line.Err)})
	}
}

func hasOnlyReplyMembers(object wire.Value) bool {
	var members int
	for name := range object.Members() {
		if members++; !name.Is("jsonrpc") && !name.Is("id") && !name.Is("result") && !name.Is("error") {
			return false
		}
	}
	return members > 1
}
