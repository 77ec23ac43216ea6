package bridge

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// minListenInterval is the least time between two listens of one subscription, so a server that ends each at once causes no loop.
const minListenInterval = time.Second

// A subscription is a listen that is held for a legacy client: one for the lists, and one for each resource.
// Replacing a single listen would not do, as some servers drop a URI when any listen that names it ends.
type subscription struct {
	uri    string // "" for the lists
	filter jsonrpc.Value

	id      jsonrpc.Value // nil between listens
	since   time.Time
	granted bool            // the server has acknowledged it at least once
	waiting []jsonrpc.Value // the client's subscribe requests, until then
}

func (b *legacyClient) indexByURI(uri string) int {
	return slices.IndexFunc(b.subscriptions, func(s *subscription) bool { return s.uri == uri })
}

func (b *legacyClient) indexByID(id jsonrpc.Value) int {
	return slices.IndexFunc(b.subscriptions, func(s *subscription) bool { return id.IsID(s.id) })
}

func (b *legacyClient) listen(s *subscription) {
	s.id = b.newID()
	s.since = time.Now()
	meta := b.meta.Set(nil, mcp.MetaLogLevel)
	b.toServer(jsonrpc.NewRequest(s.id, mcp.Listen, jsonrpc.Object(jsonrpc.F("notifications", s.filter), jsonrpc.F(mcp.Meta, meta))))
}

func (b *legacyClient) subscribeToLists() {
	var filter jsonrpc.Value
	for _, l := range mcp.AnnouncedLists {
		if b.capabilities.Get(l.Capability(), "listChanged").IsTrue() {
			filter = filter.Set(jsonrpc.True, l.Filter())
		}
	}
	if filter != nil && b.indexByURI("") < 0 {
		s := &subscription{filter: filter}
		b.subscriptions = append(b.subscriptions, s)
		b.listen(s)
	}
}

func (b *legacyClient) subscribe(m jsonrpc.Message) {
	uri := m.Body.Get("uri")
	switch i := b.indexByURI(uri.Text()); {
	case uri.Text() == "":
		b.refuse(m.ID, jsonrpc.CodeInvalidParams, "uri is missing")
	case !b.capabilities.Get("resources", "subscribe").IsTrue():
		b.toClient(mcp.NoSuchMethod(m.ID))
	case i < 0:
		s := &subscription{uri: uri.Text(), waiting: []jsonrpc.Value{m.ID.Clone()}}
		s.filter = jsonrpc.Object(jsonrpc.F(mcp.ResourceSubscriptions, jsonrpc.Array(uri)))
		b.subscriptions = append(b.subscriptions, s)
		b.listen(s)
	case b.subscriptions[i].granted:
		b.toClient(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	default:
		b.subscriptions[i].waiting = append(b.subscriptions[i].waiting, m.ID.Clone())
	}
}

func (b *legacyClient) unsubscribe(m jsonrpc.Message) {
	if uri := m.Body.Get("uri").Text(); uri != "" {
		if i := b.indexByURI(uri); i >= 0 {
			b.dropSubscription(i, jsonrpc.NewResult(nil, jsonrpc.EmptyObject))
		}
	}
	b.toClient(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
}

// dropSubscription ends a subscription for good, and gives whoever waits for it this reply.
func (b *legacyClient) dropSubscription(i int, reply jsonrpc.Message) {
	s := b.subscriptions[i]
	b.subscriptions = slices.Delete(b.subscriptions, i, i+1)
	if s.id != nil {
		b.toServer(mcp.Cancel(s.id, "no longer wanted"))
	}
	b.answerWaiting(s, reply)
}

func (b *legacyClient) answerWaiting(s *subscription, reply jsonrpc.Message) {
	waiting := s.waiting
	s.waiting = nil
	for _, id := range waiting {
		b.toClient(reply.WithID(id))
	}
}

func notGranted() jsonrpc.Message {
	return jsonrpc.NewError(nil, jsonrpc.CodeInvalidParams, "the server does not report changes of this resource", nil)
}

func (b *legacyClient) acknowledged(m jsonrpc.Message) {
	i := b.indexByID(m.Body.Get(mcp.Meta, mcp.MetaSubscription))
	if i < 0 {
		return
	}
	s := b.subscriptions[i]
	granted := mcp.Listener{Filter: m.Body.Get("notifications")}
	changes := slices.DeleteFunc(s.changes(), func(change jsonrpc.Message) bool { return !granted.Wants(change) })
	switch {
	case len(changes) == 0:
		b.dropSubscription(i, notGranted())
	case s.granted: // anything may have changed while nobody listened
		for _, change := range changes {
			b.toClient(change)
		}
	default:
		s.granted = true
		b.answerWaiting(s, jsonrpc.NewResult(nil, jsonrpc.EmptyObject))
	}
}

// changes returns each notification that the subscription could bring.
func (s *subscription) changes() (changes []jsonrpc.Message) {
	if s.uri != "" {
		return []jsonrpc.Message{jsonrpc.NewNotification(mcp.ResourceUpdated, jsonrpc.Object(jsonrpc.F("uri", jsonrpc.String(s.uri))))}
	}
	for _, l := range mcp.AnnouncedLists {
		changes = append(changes, jsonrpc.NewNotification(l.Changed(), nil))
	}
	return changes
}

// listenEnded notes that the server has ended a listen, with a reply or by cancelling it.
func (b *legacyClient) listenEnded(id jsonrpc.Value, ending jsonrpc.Message) {
	i := b.indexByID(id)
	if i < 0 {
		return
	}
	s := b.subscriptions[i]
	s.id = nil
	switch {
	case s.granted || s.uri == "" && ending.Code() != jsonrpc.CodeMethodNotFound:
		b.renewSubscriptions()
	case ending.Kind == jsonrpc.Error:
		b.dropSubscription(i, ending)
	default:
		b.dropSubscription(i, notGranted())
	}
}

// renewSubscriptions listens again where the server ended a listen. Having no timer, a bridge does so on each request.
func (b *legacyClient) renewSubscriptions() {
	for _, s := range b.subscriptions {
		if s.id == nil && time.Since(s.since) >= minListenInterval {
			b.listen(s)
		}
	}
}
