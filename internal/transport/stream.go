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

// ReadStream delivers the messages in a server's stdout until it ends. All else goes to noise,
// but of a broken message, which may hold an argument or a result, only its size and its fault.
func ReadStream(stdout io.Reader, r Receiver, noise func(line []byte)) error {
	s := &stream{Receiver: r, noise: noise}
	return jsonrpc.Pump(stdout, s, s.badLine)
}

// maxRequestIDs is how many of the server's latest requests a stream remembers.
const maxRequestIDs = 256

// A stream sorts a server's lines into messages and noise, and saves what it can of the faulty ones.
type stream struct {
	Receiver
	noise  func([]byte)
	filter noiseFilter

	requestIDs    []string
	warnedVersion bool // a reply without "jsonrpc" has been reported
}

func (s *stream) Send(m jsonrpc.Message) {
	s.filter = noiseFilter{}
	switch m.Kind {
	case jsonrpc.Batch:
		s.sendBatch(m)
		return
	case jsonrpc.Request:
		s.requestIDs = append(s.requestIDs[max(0, len(s.requestIDs)-maxRequestIDs):], m.ID.Key())
	}
	s.Receiver.Send(m)
}

func (s *stream) sendBatch(batch jsonrpc.Message) {
	messages, bad := jsonrpc.Split(batch)
	if len(messages) == 0 {
		// It is an array that the server printed, or one whose only reply is broken.
		s.noise(s.filter.forLog(jsonrpc.BadLine{Line: batch.Body, Err: jsonrpc.ErrEnvelope}))
	}
	for _, m := range messages {
		s.Send(m)
	}
	for _, item := range bad {
		if len(messages) > 0 {
			s.noise([]byte(item.Describe()))
		}
		s.failRequest(item)
	}
}

func (s *stream) badLine(line jsonrpc.BadLine) {
	prefix, m, found := line.Behind()
	if found && (!s.mayBeInput(m) || strings.TrimSpace(text.Line(string(prefix))) == "") {
		s.noise(s.filter.forLog(jsonrpc.BadLine{Line: prefix, Err: line.Err}))
		s.Send(m)
		return
	}
	m, found = replyWithoutVersion(line)
	if !found {
		s.noise(s.filter.forLog(line))
		s.failRequest(line)
		return
	}
	if !s.warnedVersion {
		s.warnedVersion = true
		s.noise([]byte(`a reply without "jsonrpc":"2.0", which strict clients drop`))
	}
	s.Send(m)
}

// mayBeInput reports whether a message behind real words could be the server logging what it was sent.
func (s *stream) mayBeInput(m jsonrpc.Message) bool {
	return !m.IsReply() || slices.Contains(s.requestIDs, m.ID.Key())
}

// failRequest ends the request that a bad line was meant to answer, if there is one.
func (s *stream) failRequest(line jsonrpc.BadLine) {
	id, isReply := line.Salvage()
	if errors.Is(line.Err, jsonrpc.ErrEnvelope) {
		isReply = id != nil && hasOnlyReplyMembers(bytes.TrimSpace(line.Line))
	}
	if isReply {
		s.Failed(jsonrpc.Failure{ID: id, Err: fmt.Errorf("sent a reply that is %w", line.Err)})
	}
}

// replyWithoutVersion repairs a reply whose only fault is its "jsonrpc" member.
func replyWithoutVersion(line jsonrpc.BadLine) (reply jsonrpc.Message, found bool) {
	object := jsonrpc.Value(bytes.TrimSpace(line.Line))
	if !errors.Is(line.Err, jsonrpc.ErrEnvelope) || !hasOnlyReplyMembers(object) {
		return reply, false
	}
	reply, err := jsonrpc.Parse(object.Set(jsonrpc.String("2.0"), "jsonrpc"))
	return reply, err == nil && reply.ID != nil
}

// hasOnlyReplyMembers tells a faulty reply from a line of a JSON log, which has other members too.
func hasOnlyReplyMembers(object jsonrpc.Value) bool {
	var members int
	for name := range object.Members() {
		if !name.Is("jsonrpc") && !name.Is("id") && !name.Is("result") && !name.Is("error") {
			return false
		}
		members++
	}
	return members > 1
}
