package upstream

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

// The limits on what waits for one server.
const (
	MaxHeld      = 1024
	MaxHeldBytes = 256 << 20
)

const (
	farBehind     = 32 << 20
	progressEvery = time.Second
)

// A gate keeps messages, in order, until the server is ready.
type gate struct {
	held      []*held
	heldBytes int

	// stale has the tools that changed since the client listed them, with their definitions; nil if gone.
	stale map[string]jsonrpc.Value
}

// A held is a request at the gate or, without a call, a notification.
type held struct {
	*call
	message jsonrpc.Message
	since   time.Time
	expiry  *time.Timer
}

func (u *Upstream) callTool(c *call, m jsonrpc.Message) {
	switch {
	case u.lists[mcp.Tools].stoodIn && m.Body.Get("name").Is(StatusTool):
		u.statusCall(c)
	case !u.permitsCall(m):
		u.answer(c, jsonrpc.NewError(nil, jsonrpc.CodeInvalidParams,
			fmt.Sprintf("Tool %q of MCP server %q is withheld by preheat's --allow or --deny. The call was not sent.",
				m.Body.Get("name").Text(), u.Server.Name), nil))
	default:
		u.pass(c, m)
	}
}

func (u *Upstream) permits(tool string) bool {
	if u.role.Names == nil {
		return u.options.Permits(tool)
	}
	return u.options.Permits(u.role.Names(tool)...)
}

// permitsCall checks every member that some parser might read as the name.
func (u *Upstream) permitsCall(m jsonrpc.Message) bool {
	if !u.options.Filters() {
		return true
	}
	named := false
	for key, value := range m.Body.Members() {
		if strings.EqualFold(key.Text(), "name") {
			if named = true; !value.IsString() || !u.permits(value.Text()) {
				return false
			}
		}
	}
	return named
}

// pass takes a request that only the server can answer.
func (u *Upstream) pass(c *call, m jsonrpc.Message) {
	if u.status.State == server.Ready {
		u.admit(c, m)
		return
	}
	u.demand()
	switch {
	case u.status.State == server.Ready:
		u.admit(c, m)
	case u.status.State != server.Restarting && u.givenUp():
		u.refuse(c, u.cause())
	case len(u.held) >= MaxHeld:
		u.refuse(c, fmt.Sprintf("the limit of %d held calls is reached", MaxHeld))
	case u.heldBytes+len(m.Body) > MaxHeldBytes:
		u.refuse(c, fmt.Sprintf("the limit of %d MiB of held calls is reached", MaxHeldBytes>>20))
	default:
		u.hold(c, m.Clone())
	}
}

func (u *Upstream) passNotification(m jsonrpc.Message) {
	switch {
	case u.status.State == server.Ready:
		u.life.write(m)
	case u.life != nil && len(u.held) < MaxHeld && u.heldBytes+len(m.Body) <= MaxHeldBytes:
		u.enqueue(&held{message: m.Clone()})
	}
}

func (u *Upstream) enqueue(h *held) {
	u.held = append(u.held, h)
	u.heldBytes += len(h.message.Body)
}

func (u *Upstream) hold(c *call, m jsonrpc.Message) {
	h := &held{call: c, message: m, since: time.Now()}
	c.token = m.Body.Get(mcp.Meta, mcp.MetaProgressToken).Clone()
	u.enqueue(h)
	u.keepHolding(h)
}

// keepHolding reports progress on a held call, if it asked for that, and ends it at the deadline.
func (u *Upstream) keepHolding(h *held) {
	left := u.options.Deadline - time.Since(h.since)
	if left <= 0 {
		u.dequeue(h)
		u.refuse(h.call, deadlineCause(u.options.Deadline))
		u.incident("was not ready for a call: " + deadlineCause(u.options.Deadline))
		return
	}
	if h.token.Present() {
		u.reportHolding(h.call)
		left = min(left, progressEvery)
	}
	h.expiry = u.after(left, func() {
		if slices.Contains(u.held, h) {
			u.keepHolding(h)
		}
	})
}

func (u *Upstream) dequeue(h *held) {
	i := slices.Index(u.held, h)
	u.held = slices.Delete(u.held, i, i+1)
	u.heldBytes -= len(h.message.Body)
	u.leave(h)
}

func (u *Upstream) leave(h *held) {
	stop(h.expiry)
	if u.Meter != nil && h.call != nil {
		u.Meter.Held(u.Server.Name, time.Since(h.since))
	}
}

func (u *Upstream) takeHeld() []*held {
	all := u.held
	u.held, u.heldBytes = nil, 0
	for _, h := range all {
		u.leave(h)
	}
	return all
}

// admitHeld sends on what waited. All of it predates any word of a changed tool, so each
// call to one is refused, where later only the first is.
func (u *Upstream) admitHeld() {
	var warned []string
	all := u.takeHeld()
	for i, h := range all {
		all[i] = nil // its bytes can go once they are queued
		if h.call == nil {
			u.life.write(h.message)
		} else if tool, refused := u.refuseStale(h.call, h.message); refused {
			warned = append(warned, tool)
		} else {
			u.admit(h.call, h.message)
		}
	}
	for _, tool := range warned {
		delete(u.stale, tool)
	}
}

// admit sends a request to a ready server, unless the client believes something that is no longer so.
func (u *Upstream) admit(c *call, m jsonrpc.Message) {
	if tool, refused := u.refuseStale(c, m); refused {
		delete(u.stale, tool)
		return
	}
	switch server := u.link(); {
	case u.role.Pooled && u.refusal != nil && !u.options.Modern:
		u.answer(c, mcp.NoSuchMethod(nil))
	case u.stateLost && c.method == mcp.CallTool:
		u.stateLost = false
		u.refuseLostState(c)
	case server != nil && server.Backlog() > MaxHeldBytes:
		u.refuse(c, fmt.Sprintf("it has left more than the limit of %d MiB of calls unread", MaxHeldBytes>>20))
	default:
		u.forward(c, m)
	}
}

// release answers all that waits for a server that is not coming now.
func (u *Upstream) release() {
	for _, h := range u.takeHeld() {
		if h.call != nil {
			u.refuse(h.call, u.cause())
		}
	}
	if !u.options.Required || u.welcomeLive {
		u.standIn()
	} else if u.role.Member && u.status.State != server.Stuck {
		waiting := u.greets
		for kind := range u.lists {
			waiting = append(waiting, u.lists[kind].takeWaiters()...)
		}
		u.greets = nil
		for _, c := range waiting {
			u.refuse(c, u.cause())
		}
	}
}
