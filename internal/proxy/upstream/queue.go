package upstream

import (
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// The limits on what waits for one server.
const (
	MaxHeld      = 1024
	MaxHeldBytes = 256 << 20
)

const progressEvery = time.Second

// A queue keeps messages, in order, until they can be sent or their time is up.
type queue struct {
	*core
	meter server.Meter
	// waitingFor says what a held call waits for, in its progress.
	waitingFor func() string
	// expired takes a call whose time is up. It has left the queue.
	expired func(*held)

	items []*held
	bytes int
}

// A held is a request in the queue or, without a call, a notification.
type held struct {
	*call
	message jsonrpc.Message
	since   time.Time
	left    time.Duration
	timer   *timer

	// awaitsTool means that the server is ready, but has yet to list the tool that is called.
	awaitsTool bool
}

// checkRoom returns the limit that m would pass, or nil.
func (q *queue) checkRoom(m jsonrpc.Message) error {
	switch {
	case len(q.items) >= MaxHeld:
		return fmt.Errorf("the limit of %d held calls is reached", MaxHeld)
	case q.bytes+len(m.Body) > MaxHeldBytes:
		return fmt.Errorf("the limit of %d MiB of held calls is reached", MaxHeldBytes>>20)
	}
	return nil
}

// hold keeps a message for limit at most. For a notification, c is nil and there is no limit.
func (q *queue) hold(c *call, m jsonrpc.Message, limit time.Duration) *held {
	h := &held{call: c, message: m.Clone(), since: time.Now(), left: limit}
	q.items = append(q.items, h)
	q.bytes += len(m.Body)
	if c != nil {
		c.findToken(m.Body)
		q.keepHolding(h)
	}
	return h
}

// keepHolding reports progress on a held call, if it asked for that, and ends it when its time is up.
func (q *queue) keepHolding(h *held) {
	wait := h.left
	if h.token.Present() {
		wait = min(wait, progressEvery)
		q.sendToClient(jsonrpc.NewNotification(mcp.Progress, jsonrpc.Object(
			jsonrpc.F(mcp.MetaProgressToken, h.token),
			jsonrpc.F("progress", h.nextProgress()),
			jsonrpc.F("message", jsonrpc.String(q.waitingFor())))))
	}
	h.timer = q.after(wait, func() {
		h.left -= wait
		if h.left > 0 {
			q.keepHolding(h)
			return
		}
		q.take(func(other *held) bool { return other == h })
		q.expired(h)
	})
}

// take removes the messages that match, and returns them in order.
func (q *queue) take(matches func(*held) bool) []*held {
	var taken []*held
	q.items = slices.DeleteFunc(q.items, func(h *held) bool {
		if !matches(h) {
			return false
		}
		taken = append(taken, h)
		return true
	})
	for _, h := range taken {
		q.bytes -= len(h.message.Body)
		h.timer.stop()
		if h.call == nil {
			continue
		}
		waited := time.Since(h.since)
		h.held += waited
		if q.meter != nil {
			q.meter.Held(q.name, waited)
		}
	}
	return taken
}

// cancel drops the calls that match, unanswered.
func (q *queue) cancel(matches func(*call) bool) {
	for _, h := range q.take(func(h *held) bool { return matches(h.call) }) {
		if h.method == mcp.CallTool {
			q.journal.RecordCall(h.record(journal.Cancelled, 0))
		}
	}
}

func (q *queue) hasCalls() bool {
	return slices.ContainsFunc(q.items, func(h *held) bool { return h.call != nil })
}
