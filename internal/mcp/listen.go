package mcp

import "github.com/preheat-mcp/preheat/internal/jsonrpc"

// ResourceSubscriptions is the member of a listen's notifications that names the URIs to watch.
const ResourceSubscriptions = "resourceSubscriptions"

// A Listener is a modern client's open subscriptions/listen.
type Listener struct {
	ID     jsonrpc.Value
	Filter jsonrpc.Value // the notifications that were granted
}

// NewListener grants a listen whatever it asks that a server with these capabilities could send.
func NewListener(listen jsonrpc.Message, capabilities jsonrpc.Value) Listener {
	filter := listen.Body.Get("notifications").Clone()
	if !filter.IsObject() {
		filter = jsonrpc.EmptyObject
	}
	for _, l := range AnnouncedLists {
		if !capabilities.Get(l.Capability(), "listChanged").IsTrue() {
			filter = filter.Set(nil, l.Filter())
		}
	}
	if !capabilities.Get("resources", "subscribe").IsTrue() {
		filter = filter.Set(nil, ResourceSubscriptions)
	}
	return Listener{listen.ID.Clone(), filter}
}

// Acknowledge makes the first message of the listen.
func (l Listener) Acknowledge() jsonrpc.Message {
	return l.Tag(jsonrpc.NewNotification(Acknowledged, jsonrpc.Object(jsonrpc.F("notifications", l.Filter))))
}

// Wants reports whether the listen asked for this notification.
func (l Listener) Wants(m jsonrpc.Message) bool {
	if list, ok := ChangeOf(m.Method); ok {
		return l.Filter.Get(list.Filter()).IsTrue()
	}
	if m.Method == ResourceUpdated {
		uri := m.Body.Get("uri").Text()
		for watched := range l.Filter.Get(ResourceSubscriptions).Items() {
			if watched.Is(uri) {
				return true
			}
		}
	}
	return false
}

// Announce returns the messages that tell a client of a changed list: one for each listen that
// wants it in the modern era, and one unasked otherwise.
func Announce(era Era, listeners []Listener, list List) (notices []jsonrpc.Message) {
	change := jsonrpc.NewNotification(list.Changed(), nil)
	if era != Modern {
		return []jsonrpc.Message{change}
	}
	for _, l := range listeners {
		if l.Wants(change) {
			notices = append(notices, l.Tag(change))
		}
	}
	return notices
}

// Tag marks a notification or the final result as belonging to the listen.
func (l Listener) Tag(m jsonrpc.Message) jsonrpc.Message {
	m.Body = m.Body.Set(l.ID, Meta, MetaSubscription)
	return m
}
