package keeper

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// A holder takes a process that has been given up, with its conversation.
type holder func(*proc.Handover, *conversation)

// A checkLink is the link of a check whose process may go on to serve a job.
type checkLink struct {
	*ownLink
	holder    atomic.Pointer[holder]
	closeOnce sync.Once
}

func newCheckLink(own *ownLink) *checkLink {
	own.followsAll = true
	return &checkLink{ownLink: own}
}

// keep has Close give the process to hold, and not end it.
func (l *checkLink) keep(hold holder) { l.holder.Store(&hold) }

// Send drops a listen, which would stay open for the job's session. A check has no use for it.
func (l *checkLink) Send(m jsonrpc.Message) {
	if m.Method != mcp.Listen {
		l.ownLink.Send(m)
	}
}

func (l *checkLink) CloseInput() {
	if l.holder.Load() == nil {
		l.ownLink.CloseInput()
	}
}

func (l *checkLink) Close() {
	l.closeOnce.Do(func() {
		if hold := l.holder.Load(); hold != nil {
			l.release(*hold)
		}
		l.ownLink.Close()
	})
}

func (l *checkLink) release(hold holder) {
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
	if accepted == nil { // It answers calls without a handshake, so there is nothing to replay.
		endHeld(pipes)
		return
	}
	c.StaleRoots = accepted.Handshake.Capabilities().Get("roots", "listChanged").IsTrue()
	c.Deadline = time.Time{}
	hold(pipes, c)
}
