package upstream

import (
	"maps"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// subscriptions are what the client has asked for that lasts, and so is told to each new process:
// its log level, the resources that it watches and, in the modern era, its listens.
type subscriptions struct {
	*core
	calls *calls

	level     jsonrpc.Value              // the params of logging/setLevel
	resources map[string]jsonrpc.Value   // the params of resources/subscribe, by URI
	listeners jsonrpc.Pending[*listener] // by the client's id
	connected bool                       // the running process has been told them
}

// A listener is a modern client's listen. It is acknowledged here and outlasts restarts.
type listener struct {
	mcp.Listener
	call     *call // the client's
	params   jsonrpc.Value
	upstream *call // preheat's own, with the running process; may be nil
	granted  bool  // the server agreed to send something, so its ending the listen means something
}

// setLevelAhead answers logging/setLevel for a server that is not ready, which is told later.
func (s *subscriptions) setLevelAhead(c *call, m jsonrpc.Message) {
	s.level = m.Body.Clone()
	s.answer(c, jsonrpc.NewResult(nil, jsonrpc.EmptyObject))
	if s.connected {
		s.repeat(mcp.SetLevel, s.level)
	}
}

// rememberIfGranted has a request that is about to be sent take effect here too, once the server agrees.
func (s *subscriptions) rememberIfGranted(c *call, m jsonrpc.Message) {
	params := m.Body.Clone()
	c.edit = func(reply jsonrpc.Message) jsonrpc.Message {
		if reply.Kind == jsonrpc.Result {
			s.remember(c.method, params)
		}
		return reply
	}
}

func (s *subscriptions) remember(method string, params jsonrpc.Value) {
	switch method {
	case mcp.SetLevel:
		s.level = params
	case mcp.Subscribe:
		if s.resources == nil {
			s.resources = map[string]jsonrpc.Value{}
		}
		s.resources[params.Get("uri").Text()] = params
	case mcp.Unsubscribe:
		delete(s.resources, params.Get("uri").Text())
	}
}

// connect tells a new process all that the client has asked for.
func (s *subscriptions) connect() {
	s.connected = true
	if s.level != nil {
		s.repeat(mcp.SetLevel, s.level)
	}
	for _, uri := range slices.Sorted(maps.Keys(s.resources)) {
		s.repeat(mcp.Subscribe, s.resources[uri])
	}
	if s.terms.request.Era != mcp.Modern {
		s.listeners.TakeAll() // the client has begun again in the era that has none
	}
	for l := range s.listeners.All() {
		s.listenUpstream(l)
	}
}

func (s *subscriptions) disconnect() {
	s.connected = false
	for l := range s.listeners.All() {
		l.upstream = nil
	}
}

func (s *subscriptions) repeat(method string, params jsonrpc.Value) {
	s.calls.ask(method, params, func(reply jsonrpc.Message) {
		if reply.Kind == jsonrpc.Error {
			s.journal.Eventf("%s", s.quote(handshake.Refusal(method, reply)))
		}
	})
}

// needServer reports whether the client expects to hear from the server unasked, list changes aside.
func (s *subscriptions) needServer() bool {
	for l := range s.listeners.All() {
		if l.watchesSomething() {
			return true
		}
	}
	return len(s.resources) > 0
}

func (l *listener) watchesSomething() bool {
	for _, wanted := range l.Filter.Members() {
		for range wanted.Items() {
			return true
		}
	}
	return false
}

// listen opens a listen, and tells it of the lists that are outdated already.
// It reports whether the server must be started for it.
func (s *subscriptions) listen(c *call, m jsonrpc.Message, outdated []mcp.List) bool {
	result := s.terms.result
	if result == nil {
		result = jsonrpc.Value(`{"capabilities":{"tools":{},"prompts":{},"resources":{"subscribe":true}}}`)
	}
	l := &listener{Listener: mcp.NewListener(m, promiseListChanges(result).Get("capabilities")), call: c, params: m.Body.Clone()}
	s.listeners.Put(c.id, l)
	s.sendToClient(l.Acknowledge())
	for _, kind := range outdated {
		for _, notice := range mcp.Announce(mcp.Modern, []mcp.Listener{l.Listener}, kind) {
			s.sendToClient(notice)
		}
	}
	if s.connected {
		s.listenUpstream(l)
	}
	return !s.connected && l.watchesSomething()
}

func (s *subscriptions) listenUpstream(l *listener) {
	l.granted = false
	l.upstream = s.calls.ask(mcp.Listen, l.params, func(reply jsonrpc.Message) { s.listenEnded(l, reply) })
	l.upstream.listener = l
}

// listenEnded passes on the server's end of a listen. One that it never took up stays open, for our own notices.
func (s *subscriptions) listenEnded(l *listener, reply jsonrpc.Message) {
	l.upstream = nil
	if !l.granted || s.role.Member {
		return
	}
	s.listeners.Take(l.call.id)
	if reply.Kind == jsonrpc.Result {
		reply = l.Tag(reply)
	}
	s.answer(l.call, reply)
}

// cancel ends the listen that has this id of the client's, if there is one.
func (s *subscriptions) cancel(id jsonrpc.Value) {
	if l, found := s.listeners.Take(id); found {
		s.calls.withdraw(l.upstream, "the client stopped listening")
	}
}

// cancelledByServer takes a cancellation that may be the server's way to end a listen.
func (s *subscriptions) cancelledByServer(m jsonrpc.Message) {
	if l := s.listenerOf(m.Body.Get("requestId")); l != nil {
		s.calls.take(l.upstream.serverID)
		s.listenEnded(l, jsonrpc.NewResult(nil, mcp.Modern.Finish(jsonrpc.EmptyObject)))
	}
}

func (s *subscriptions) listenerOf(serverID jsonrpc.Value) *listener {
	if c, found := s.calls.pending.Get(serverID); found {
		return c.listener
	}
	return nil
}

// deliver passes on a server's notification, under the client's id for the listen that it belongs to.
func (s *subscriptions) deliver(m jsonrpc.Message) {
	var subscription jsonrpc.Value
	if s.terms.request.Era == mcp.Modern {
		subscription = m.Body.Get(mcp.Meta, mcp.MetaSubscription)
	}
	if subscription == nil {
		s.sendToClient(m)
		return
	}
	switch l := s.listenerOf(subscription); {
	case l == nil:
	case m.Method == mcp.Acknowledged:
		for range m.Body.Get("notifications").Members() {
			l.granted = true
		}
	default:
		s.sendToClient(l.Tag(m))
	}
}

// announce tells the client that a list has changed. A modern client hears of it once it listens.
func (s *subscriptions) announce(kind mcp.List) {
	var listeners []mcp.Listener
	for l := range s.listeners.All() {
		listeners = append(listeners, l.Listener)
	}
	for _, notice := range mcp.Announce(s.terms.request.Era, listeners, kind) {
		s.sendToClient(notice)
	}
}
