package keeper

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	// spareSilence is how long a spare that was ready may take to answer anything once it is taken.
	spareSilence = 5 * time.Second
	// spareWorkRounds is how many times over it gets that time while it uses the processor.
	spareWorkRounds = 4
)

// A spareCheck finds out whether a process has hung while it waited for its session.
// Its owner serialises the calls, and may make them on a nil spareCheck.
type spareCheck struct {
	process processLink
	timer   *awake.Timer
	stopped atomic.Bool
}

func (c *spareCheck) started() bool { return c.timer != nil || c.stopped.Load() }

// noteRequest starts the count with the session's first request. Only a list is due at once, so any
// other request ends the check: silence may then be work.
func (c *spareCheck) noteRequest(method string) {
	switch kind := mcp.Lookup(method).Kind; {
	case kind == mcp.KindItem || kind == mcp.KindOther:
		c.stop()
	case !c.started():
		c.timer = awake.AfterFunc(spareSilence/spareWorkRounds, c.watch)
	}
}

// watch gives the process up unless the check is stopped in time. It begins a while after the
// request, so that a healthy spare costs no look at its processor time.
func (c *spareCheck) watch() {
	for range spareWorkRounds {
		before := c.process.Vitals().CPU
		elapsed := make(chan struct{})
		awake.AfterFunc(spareSilence-spareSilence/spareWorkRounds, func() { close(elapsed) })
		<-elapsed
		if c.stopped.Load() {
			return
		}
		if c.process.Vitals().CPU == before {
			break
		}
	}
	c.process.GiveUp(fmt.Errorf("%w while it waited for this session: it answered nothing for %s or more",
		transport.ErrHung, text.Duration(spareSilence)))
}

func (c *spareCheck) stop() {
	if c != nil {
		c.stopped.Store(true)
		c.timer.Stop()
	}
}
