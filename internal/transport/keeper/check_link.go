package keeper

import (
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// lastRepliesWait is how long a checked server may take to answer what it was still asked.
const lastRepliesWait = 2 * time.Second

// A checkLink is the link of a check whose process may go on to serve a job. It leaves the process
// with no request open, since a late reply could be taken for the answer to one of the job's.
type checkLink struct {
	*ownLink
	closeOnce sync.Once

	mu       sync.Mutex
	open     jsonrpc.Pending[struct{}]
	answered chan struct{} // gets a value when a request is answered
	keeper   func(*proc.Handover, *conversation)
}

func newCheckLink(own *ownLink) *checkLink {
	return &checkLink{ownLink: own, answered: make(chan struct{}, 1)}
}

// keep has Close give the process to keeper, and not end it.
func (l *checkLink) keep(keeper func(*proc.Handover, *conversation)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keeper = keeper
}

func (l *checkLink) state() (keeper func(*proc.Handover, *conversation), open int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keeper, l.open.Len()
}

func (l *checkLink) Send(m jsonrpc.Message) {
	if m.Method == mcp.Listen { // It would stay open, and a check has no use for it.
		return
	}
	if m.Kind == jsonrpc.Request && mcp.Lookup(m.Method).Kind != mcp.KindHandshake {
		l.mu.Lock()
		l.open.Put(m.ID, struct{}{})
		l.mu.Unlock()
	}
	l.ownLink.Send(m)
}

func (l *checkLink) Receive(r transport.Receiver) error {
	return l.ownLink.Receive(checkReceiver{r, l})
}

type checkReceiver struct {
	transport.Receiver
	link *checkLink
}

func (r checkReceiver) Send(m jsonrpc.Message) {
	if m.IsReply() {
		r.link.noteReply(m.ID)
	}
	r.Receiver.Send(m)
}

func (l *checkLink) noteReply(id jsonrpc.Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open.Take(id)
	select {
	case l.answered <- struct{}{}:
	default:
	}
}

func (l *checkLink) CloseInput() {
	if keeper, _ := l.state(); keeper == nil {
		l.ownLink.CloseInput()
	}
}

func (l *checkLink) Close() {
	l.closeOnce.Do(func() {
		if keeper, _ := l.state(); keeper != nil && l.awaitReplies() {
			l.release(keeper)
		}
		l.ownLink.Close()
	})
}

func (l *checkLink) awaitReplies() bool {
	deadline := time.After(lastRepliesWait)
	for {
		if _, open := l.state(); open == 0 {
			return true
		}
		select {
		case <-l.answered:
		case <-deadline:
			return false
		}
	}
}

func (l *checkLink) release(keeper func(*proc.Handover, *conversation)) {
	process, hasPipes := l.processLink.(*proc.Process)
	hadEnded := l.end()
	if !hasPipes || hadEnded {
		return
	}
	pipes, err := process.Release()
	if err != nil {
		return // It is gone, and the job starts its own.
	}
	l.reporter.say(note{Kind: noteFinishing}) // No spare may be booted beside it.
	c := l.conversation
	accepted := c.accepted()
	if accepted == nil { // It answers calls without a handshake, which cannot be replayed.
		endHeld(pipes)
		return
	}
	c.StaleRoots = accepted.Handshake.Capabilities().Get("roots", "listChanged").IsTrue()
	c.Deadline = time.Time{}
	keeper(pipes, c)
}
