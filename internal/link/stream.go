package link

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// ReadStream delivers the messages in a server's stdout until it ends. All else goes to noise.
func ReadStream(stdout io.Reader, r Receiver, noise func(line []byte)) error {
	s := stream{r, noise}
	return wire.Pump(stdout, s, s.bad)
}

type stream struct {
	Receiver
	noise func([]byte)
}

func (s stream) Send(m wire.Message) {
	if m.Kind != wire.Batch {
		s.Receiver.Send(m)
		return
	}
	for item := range m.Body.Items() {
		part, err := wire.Parse(item)
		if err != nil || part.Kind == wire.Batch {
			s.noise(m.Body)
			return
		}
		s.Receiver.Send(part)
	}
}

func (s stream) bad(line wire.BadLine) {
	// A request behind real words is more likely a server logging its input than asking something.
	if prefix, m, ok := line.Behind(); ok && (m.IsReply() || strings.TrimSpace(text.Line(string(prefix))) == "") {
		s.noise(prefix)
		s.Receiver.Send(m)
		return
	}
	s.noise(line.Line)
	// Valid JSON with an id and a result may be a log line, so it fails no request.
	if id, isReply := line.Salvage(); isReply && !errors.Is(line.Err, wire.ErrEnvelope) {
		s.Failed(Failure{ID: id, Err: fmt.Errorf("sent a reply that is %w", line.Err)})
	}
}
