package keeper

import (
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A resumed link makes a spare look like a process that has just started: it answers the
// session's opening with the answer to the keeper's, and then replays what the server said.
type resumed struct {
	transport.Link
	handover
	begin     sync.Once
	begun     chan struct{} // closed by the session's first message, or by Close
	openingID jsonrpc.Value // of that message, if it was the opening
	confirmed atomic.Bool   // the session has sent initialized
}

func resume(server transport.Link, h handover) *resumed {
	return &resumed{Link: server, handover: h, begun: make(chan struct{})}
}

func (r *resumed) PID() int { return pidOf(r.Link) }

func (r *resumed) Send(m jsonrpc.Message) {
	var repeated bool
	r.begin.Do(func() {
		if repeated = m.Method == r.Method; repeated {
			r.openingID = m.ID.Clone()
		}
		close(r.begun)
	})
	if repeated || m.Method == mcp.Initialized && r.Initialized && !r.confirmed.Swap(true) {
		return
	}
	r.Link.Send(m)
}

func (r *resumed) Receive(receiver transport.Receiver) error {
	<-r.begun
	late := lateAnswer{receiver, r.openingID}
	for _, line := range append([][]byte{r.Answer}, r.Early...) {
		if m, err := jsonrpc.Parse(line); err == nil {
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
	transport.Receiver
	id jsonrpc.Value
}

func (l lateAnswer) Send(m jsonrpc.Message) {
	if m.IsReply() && m.ID.Serial() == primerID {
		if m.ID = l.id; m.ID == nil {
			return
		}
	}
	l.Receiver.Send(m)
}
