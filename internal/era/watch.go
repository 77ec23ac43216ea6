package era

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// minWatch is the least time between two listens of one watch, so a server that ends each at once causes no loop.
const minWatch = time.Second

// A watch is a listen that is held for a legacy client: one for the lists, and one for each resource.
// Replacing a single listen would not do, as some servers drop a URI when any listen that names it ends.
type watch struct {
	uri    string // "" for the lists
	filter wire.Value

	id      wire.Value // nil between listens
	since   time.Time
	granted bool         // the server has acknowledged it at least once
	waiting []wire.Value // the client's subscribe requests, until then
}

func (b *legacyClient) watchOf(uri string) int {
	return slices.IndexFunc(b.watches, func(w *watch) bool { return w.uri == uri })
}

func (b *legacyClient) watchWithID(id wire.Value) int {
	return slices.IndexFunc(b.watches, func(w *watch) bool { return id != nil && w.id.Equal(id) })
}

func (b *legacyClient) listen(w *watch) {
	w.id, w.since = b.newID(), time.Now()
	meta := b.meta.Set(nil, protocol.MetaLogLevel)
	b.toServer(wire.NewRequest(w.id, protocol.Listen, wire.Object(wire.F("notifications", w.filter), wire.F(protocol.Meta, meta))))
}

func (b *legacyClient) watchLists() {
	var filter wire.Value
	for l := range protocol.Templates {
		if b.offers.Get(l.Capability(), "listChanged").IsTrue() {
			filter = filter.Set(wire.True, l.Filter())
		}
	}
	if filter != nil && b.watchOf("") < 0 {
		w := &watch{filter: filter}
		b.watches = append(b.watches, w)
		b.listen(w)
	}
}

func (b *legacyClient) subscribe(m wire.Message) {
	uri := m.Body.Get("uri")
	switch i := b.watchOf(uri.Text()); {
	case uri.Text() == "":
		b.refuse(m.ID, wire.CodeInvalidParams, "uri is missing")
	case !b.offers.Get("resources", "subscribe").IsTrue():
		b.toClient(protocol.NoSuchMethod(m.ID))
	case i < 0:
		w := &watch{uri: uri.Text(), waiting: []wire.Value{m.ID.Clone()}}
		w.filter = wire.Object(wire.F(protocol.ResourceSubscriptions, wire.Array(uri)))
		b.watches = append(b.watches, w)
		b.listen(w)
	case b.watches[i].granted:
		b.toClient(wire.NewResult(m.ID, wire.EmptyObject))
	default:
		b.watches[i].waiting = append(b.watches[i].waiting, m.ID.Clone())
	}
}

func (b *legacyClient) unsubscribe(m wire.Message) {
	if uri := m.Body.Get("uri").Text(); uri != "" {
		if i := b.watchOf(uri); i >= 0 {
			b.dropWatch(i, wire.NewResult(nil, wire.EmptyObject))
		}
	}
	b.toClient(wire.NewResult(m.ID, wire.EmptyObject))
}

// dropWatch ends a watch for good, and gives whoever waits for it this reply.
func (b *legacyClient) dropWatch(i int, reply wire.Message) {
	w := b.watches[i]
	b.watches = slices.Delete(b.watches, i, i+1)
	if w.id != nil {
		b.toServer(protocol.Cancel(w.id, "no longer wanted"))
	}
	b.release(w, reply)
}

func (b *legacyClient) release(w *watch, reply wire.Message) {
	waiting := w.waiting
	w.waiting = nil
	for _, id := range waiting {
		b.toClient(reply.WithID(id))
	}
}

func notGranted() wire.Message {
	return wire.NewError(nil, wire.CodeInvalidParams, "the server does not report changes of this resource", nil)
}

func (b *legacyClient) acknowledged(m wire.Message) {
	i := b.watchWithID(m.Body.Get(protocol.Meta, protocol.MetaSubscription))
	if i < 0 {
		return
	}
	w, granted := b.watches[i], protocol.Listener{Filter: m.Body.Get("notifications")}
	changes := slices.DeleteFunc(w.changes(), func(change wire.Message) bool { return !granted.Wants(change) })
	switch {
	case len(changes) == 0:
		b.dropWatch(i, notGranted())
	case w.granted: // anything may have changed while nobody listened
		for _, change := range changes {
			b.toClient(change)
		}
	default:
		w.granted = true
		b.release(w, wire.NewResult(nil, wire.EmptyObject))
	}
}

// changes returns each notification that the watch could bring.
func (w *watch) changes() (changes []wire.Message) {
	if w.uri != "" {
		return []wire.Message{wire.NewNotification(protocol.ResourceUpdated, wire.Object(wire.F("uri", wire.String(w.uri))))}
	}
	for l := range protocol.Templates {
		changes = append(changes, wire.NewNotification(l.Changed(), nil))
	}
	return changes
}

// watchEnded notes that the server has ended a listen, with a reply or by cancelling it.
func (b *legacyClient) watchEnded(id wire.Value, how wire.Message) {
	i := b.watchWithID(id)
	if i < 0 {
		return
	}
	w := b.watches[i]
	switch w.id = nil; {
	case w.granted || w.uri == "" && how.Code() != wire.CodeMethodNotFound:
		b.reviveWatches()
	case how.Kind == wire.Error:
		b.dropWatch(i, how)
	default:
		b.dropWatch(i, notGranted())
	}
}

func (b *legacyClient) reviveWatches() {
	for _, w := range b.watches {
		if w.id == nil && time.Since(w.since) >= minWatch {
			b.listen(w)
		}
	}
}
