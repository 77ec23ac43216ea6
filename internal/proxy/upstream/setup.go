package upstream

import (
	"maps"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A setup is what the client has asked for that lasts, and so is told to each life of the server.
type setup struct {
	level         jsonrpc.Value            // the params of logging/setLevel
	subscriptions map[string]jsonrpc.Value // the params of resources/subscribe, by URI
	listeners     []*listener
}

// A listener is a modern client's listen. It is acknowledged here and outlasts restarts.
type listener struct {
	mcp.Listener
	call     *call
	params   jsonrpc.Value
	serverID int64
	granted  bool // the server agreed to send something, so its ending the listen means something
}

// setUp takes a request that belongs to the set-up, and reports whether m was one.
func (u *Upstream) setUp(c *call, m jsonrpc.Message) bool {
	if u.opening.Era == mcp.Modern {
		if m.Method != mcp.Listen || !u.speaks(m) {
			return false
		}
		u.listen(c, m)
		return true
	}
	if m.Method != mcp.SetLevel && m.Method != mcp.Subscribe && m.Method != mcp.Unsubscribe {
		return false
	}
	params := m.Body.Clone()
	switch m.Method {
	case mcp.SetLevel:
		// Some clients wait for this before they list anything.
		if u.status.State != server.Ready && u.offered != nil {
			u.level = params
			u.answer(c, jsonrpc.NewResult(nil, jsonrpc.EmptyObject))
			if u.life != nil && u.life.phase == confirming {
				u.replayLevel()
			}
			return true
		}
		c = u.onSuccess(c, func() { u.level = params })
	case mcp.Subscribe:
		c = u.onSuccess(c, func() {
			if u.subscriptions == nil {
				u.subscriptions = map[string]jsonrpc.Value{}
			}
			u.subscriptions[params.Get("uri").Text()] = params
		})
	case mcp.Unsubscribe:
		c = u.onSuccess(c, func() { delete(u.subscriptions, params.Get("uri").Text()) })
	}
	u.pass(c, m)
	return true
}

// onSuccess returns c with something to do once the server has agreed.
func (u *Upstream) onSuccess(c *call, remember func()) *call {
	return &call{id: c.id, method: c.method, then: func(reply jsonrpc.Message) {
		if reply.Kind == jsonrpc.Result {
			remember()
		}
		u.answer(c, reply)
	}}
}

func (u *Upstream) replaySetup() {
	u.replayLevel()
	for _, uri := range slices.Sorted(maps.Keys(u.subscriptions)) {
		u.replay(mcp.Subscribe, u.subscriptions[uri])
	}
	for _, l := range u.listeners {
		u.listenUpstream(l)
	}
}

func (u *Upstream) replayLevel() {
	if u.level != nil {
		u.replay(mcp.SetLevel, u.level)
	}
}

func (u *Upstream) replay(method string, params jsonrpc.Value) {
	u.ask(method, params, func(reply jsonrpc.Message) {
		if reply.Kind == jsonrpc.Error {
			u.Journal.Eventf("%s", u.quote(refusedError(method, reply)))
		}
	})
}

// subscribed reports whether the client expects to hear from the server unasked, list changes aside.
func (u *Upstream) subscribed() bool {
	return len(u.subscriptions) > 0 || slices.ContainsFunc(u.listeners, (*listener).needsServer)
}

func (l *listener) needsServer() bool {
	for _, wanted := range l.Filter.Members() {
		for range wanted.Items() {
			return true
		}
	}
	return false
}

func (u *Upstream) listen(c *call, m jsonrpc.Message) {
	capabilities := u.welcome.Get("capabilities")
	if u.welcome == nil {
		capabilities = jsonrpc.Value(`{"tools":{},"prompts":{},"resources":{"subscribe":true}}`)
	}
	capabilities = advertise(jsonrpc.Object(jsonrpc.F("capabilities", capabilities))).Get("capabilities")
	l := &listener{Listener: mcp.NewListener(m, capabilities), call: c, params: m.Body.Clone()}
	u.listeners = append(u.listeners, l)
	u.tell(l.Acknowledge())
	for kind := range mcp.Templates {
		if change := jsonrpc.NewNotification(kind.Changed(), nil); u.lists[kind].outdated && l.Wants(change) {
			u.tell(l.Tag(change))
		}
	}
	if u.life != nil && u.life.phase >= confirming {
		u.listenUpstream(l)
	} else if l.needsServer() {
		u.demand()
	}
}

func (u *Upstream) listenUpstream(l *listener) {
	l.granted = false
	l.serverID = u.ask(mcp.Listen, l.params, func(reply jsonrpc.Message) { u.listenEnded(l, reply) })
}

// listenEnded passes on the server's end of a listen. One that it never took up stays open, for our own notices.
func (u *Upstream) listenEnded(l *listener, reply jsonrpc.Message) {
	if l.serverID = 0; !l.granted || u.role.Member {
		return
	}
	u.listeners = slices.DeleteFunc(u.listeners, func(other *listener) bool { return other == l })
	if reply.Kind == jsonrpc.Result {
		reply = l.Tag(reply)
	}
	u.answer(l.call, reply)
}

func (u *Upstream) stopListening(key string) {
	u.listeners = slices.DeleteFunc(u.listeners, func(l *listener) bool {
		if l.ID.Key() != key {
			return false
		}
		if u.settle(l.serverID) != nil {
			u.life.write(mcp.Cancel(jsonrpc.Int(l.serverID), "the client stopped listening"))
		}
		return true
	})
}

func (u *Upstream) listenerAt(serverID jsonrpc.Value) *listener {
	id := serverID.Serial()
	if i := slices.IndexFunc(u.listeners, func(l *listener) bool { return l.serverID == id && id != 0 }); i >= 0 {
		return u.listeners[i]
	}
	return nil
}

// deliver passes on a server's notification, under the client's id for the listen it belongs to.
func (u *Upstream) deliver(m jsonrpc.Message) {
	var subscription jsonrpc.Value
	if u.opening.Era == mcp.Modern {
		subscription = m.Body.Get(mcp.Meta, mcp.MetaSubscription)
	}
	switch l := u.listenerAt(subscription); {
	case subscription == nil:
		u.client.Send(m)
	case l == nil:
	case m.Method == mcp.Acknowledged:
		for range m.Body.Get("notifications").Members() {
			l.granted = true
		}
	default:
		u.client.Send(l.Tag(m))
	}
}

// announce tells the client that a list has changed. A modern client hears of it once it listens.
func (u *Upstream) announce(kind mcp.List) {
	listeners := make([]mcp.Listener, len(u.listeners))
	for i, l := range u.listeners {
		listeners[i] = l.Listener
	}
	for _, notice := range mcp.Announce(u.opening.Era, listeners, kind) {
		u.tell(notice)
	}
}
