package protocol

import "github.com/preheat-mcp/preheat/internal/wire"

// ResourceSubscriptions is the member of a listen's notifications that names the URIs to watch.
const ResourceSubscriptions = "resourceSubscriptions"

// A Listener is a modern client's open subscriptions/listen.
type Listener struct {
	ID     wire.Value
	Filter wire.Value // the notifications that were granted
}

// NewListener grants a listen whatever it asks that a server with these capabilities could send.
func NewListener(listen wire.Message, capabilities wire.Value) Listener {
	filter := listen.Body.Get("notifications").Clone()
	if !filter.IsObject() {
		filter = wire.EmptyObject
	}
	for l := range Templates {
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
func (l Listener) Acknowledge() wire.Message {
	return l.Tag(wire.NewNotification(Acknowledged, wire.Object(wire.F("notifications", l.Filter))))
}

// Wants reports whether the listen asked for this notification.
func (l Listener) Wants(m wire.Message) bool {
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
func Announce(era Era, listeners []Listener, list List) (notices []wire.Message) {
	change := wire.NewNotification(list.Changed(), nil)
	if era != Modern {
		return []wire.Message{change}
	}
	for _, l := range listeners {
		if l.Wants(change) {
			notices = append(notices, l.Tag(change))
		}
	}
	return notices
}

// Tag marks a notification or the final result as belonging to the listen.
func (l Listener) Tag(m wire.Message) wire.Message {
	m.Body = m.Body.Set(l.ID, Meta, MetaSubscription)
	return m
}
