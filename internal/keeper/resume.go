package keeper

import (
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/link"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// A resumed link makes a spare look like a process that has just started: it answers the
// session's opening with the answer to the keeper's, and then replays what the server said.
type resumed struct {
	link.Link
	handover
	begin     sync.Once
	begun     chan struct{} // closed by the session's first message, or by Close
	openingID wire.Value    // of that message, if it was the opening
	confirmed atomic.Bool   // the session has sent initialized
}

func resume(server link.Link, h handover) *resumed {
	return &resumed{Link: server, handover: h, begun: make(chan struct{})}
}

func (r *resumed) PID() int { return pidOf(r.Link) }

func (r *resumed) Send(m wire.Message) {
	var repeated bool
	r.begin.Do(func() {
		if repeated = m.Method == r.Method; repeated {
			r.openingID = m.ID.Clone()
		}
		close(r.begun)
	})
	if repeated || m.Method == protocol.Initialized && r.Initialized && !r.confirmed.Swap(true) {
		return
	}
	r.Link.Send(m)
}

func (r *resumed) Receive(receiver link.Receiver) error {
	<-r.begun
	late := lateAnswer{receiver, r.openingID}
	for _, line := range append([][]byte{r.Answer}, r.Early...) {
		if m, err := wire.Parse(line); err == nil {
			late.Send(m)
		}
	}
	if r.Early = nil; r.Answer == nil {
		receiver = late
	}
	return r.Link.Receive(receiver)
}

func (r *resumed) Close() {
	r.begin.Do(func() { close(r.begun) })
	r.Link.Close()
}

// A lateAnswer gives the answer to the keeper's opening the id of the session's.
type lateAnswer struct {
	link.Receiver
	id wire.Value
}

func (l lateAnswer) Send(m wire.Message) {
	if m.IsReply() && m.ID.Serial() == primerID {
		if m.ID = l.id; m.ID == nil {
			return
		}
	}
	l.Receiver.Send(m)
}
