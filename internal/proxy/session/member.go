package session

import (
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// A member is one server of a session. It is that upstream's [upstream.Client], so Send and
// Changed run under the upstream's lock.
type member struct {
	session  *Session
	server   *upstream.Upstream
	spec     server.Spec
	journal  *journal.Journal
	name     string
	optional bool // nothing waits for it unless it is named

	// These are for a gateway.
	prefix string      // what goes before the names of its tools and prompts
	used   atomic.Bool // a request of the client's has been routed to it
}

// Send takes what the server has for the client.
func (m *member) Send(message jsonrpc.Message) {
	if m.session.hasClient.Load() {
		m.session.frontend.fromServer(m, message)
	} else if message.Kind == jsonrpc.Request {
		go m.answerWithoutClient(message.Clone())
	}
}

func (m *member) Flush()     { m.session.out.Flush() }
func (m *member) FlushSoon() { m.session.out.FlushSoon() }

func (m *member) Changed(status server.Status) {
	m.session.frontend.statusChanged(m, status)
	if watch := m.session.options.Watch; watch != nil {
		watch(status)
	}
}

// answerWithoutClient answers a server that asks something while there is no client to ask.
func (m *member) answerWithoutClient(request jsonrpc.Message) {
	reply := jsonrpc.NewError(request.ID, jsonrpc.CodeInternal, "No client is connected yet", nil)
	switch request.Method {
	case mcp.Ping:
		reply = jsonrpc.NewResult(request.ID, jsonrpc.EmptyObject)
	case mcp.ListRoots:
		root := jsonrpc.Object(jsonrpc.F("uri", jsonrpc.String(catalog.FileURI(m.spec.Dir))))
		reply = jsonrpc.NewResult(request.ID, jsonrpc.Object(jsonrpc.F("roots", jsonrpc.Array(root))))
	}
	m.server.Answer(reply)
	m.server.Flush()
}

// mayHave reports whether the server declares a capability, or has yet to say what it declares.
func (m *member) mayHave(capability string) bool {
	result := m.server.HandshakeResult()
	return result == nil || result.Get("capabilities", capability).Present()
}

// members are servers of one session, in the order of the configuration.
type members []*member

// where returns those that pass a test.
func (all members) where(test func(*member) bool) members {
	var passed members
	for _, m := range all {
		if test(m) {
			passed = append(passed, m)
		}
	}
	return passed
}

// thatMayHave leaves out those that are known to lack a capability.
func (all members) thatMayHave(capability string) members {
	return all.where(func(m *member) bool { return m.mayHave(capability) })
}

func (all members) names() []string {
	names := make([]string, len(all))
	for i, m := range all {
		names[i] = m.name
	}
	return names
}

// send gives each of them a message of the client's.
func (all members) send(message jsonrpc.Message) {
	for _, m := range all {
		m.server.Send(message)
	}
}

// answer gives the client's reply to the one that asked.
func (all members) answer(reply jsonrpc.Message) {
	for _, m := range all {
		taken := m.server.Answer(reply)
		if taken {
			return
		}
	}
}
