package bridge

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// minWatch is the least time between two listens of one watch, so a server that ends each at once causes no loop.
const minWatch = time.Second

// A watch is a listen that is held for a legacy client: one for the lists, and one for each resource.
// Replacing a single listen would not do, as some servers drop a URI when any listen that names it ends.
type watch struct {
	uri    string // "" for the lists
	filter jsonrpc.Value

	id      jsonrpc.Value // nil between listens
	since   time.Time
	granted bool            // the server has acknowledged it at least once
	waiting []jsonrpc.Value // the client's subscribe requests, until then
}

func (b *legacyClient) watchOf(uri string) int {
	return slices.IndexFunc(b.watches, func(w *watch) bool { return w.uri == uri })
}

func (b *legacyClient) watchWithID(id jsonrpc.Value) int {
	return slices.IndexFunc(b.watches, func(w *watch) bool { return id != nil && w.id.Equal(id) })
}

func (b *legacyClient) listen(w *watch) {
	w.id, w.since = b.newID(), time.Now()
	meta := b.meta.Set(nil, mcp.MetaLogLevel)
	b.toServer(jsonrpc.NewRequest(w.id, mcp.Listen, jsonrpc.Object(jsonrpc.F("notifications", w.filter), jsonrpc.F(mcp.Meta, meta))))
}

func (b *legacyClient) watchLists() {
	var filter jsonrpc.Value
	for l := range mcp.Templates {
		if b.offers.Get(l.Capability(), "listChanged").IsTrue() {
			filter = filter.Set(jsonrpc.True, l.Filter())
		}
	}
	if filter != nil && b.watchOf("") < 0 {
		w := &watch{filter: filter}
		b.watches = append(b.watches, w)
		b.listen(w)
	}
}

func (b *legacyClient) subscribe(m jsonrpc.Message) {
	uri := m.Body.Get("uri")
	switch i := b.watchOf(uri.Text()); {
	case uri.Text() == "":
		b.refuse(m.ID, jsonrpc.CodeInvalidParams, "uri is missing")
	case !b.offers.Get("resources", "subscribe").IsTrue():
		b.toClient(mcp.NoSuchMethod(m.ID))
	case i < 0:
		w := &watch{uri: uri.Text(), waiting: []jsonrpc.Value{m.ID.Clone()}}
		w.filter = jsonrpc.Object(jsonrpc.F(mcp.ResourceSubscriptions, jsonrpc.Array(uri)))
		b.watches = append(b.watches, w)
		b.listen(w)
	case b.watches[i].granted:
		b.toClient(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	default:
		b.watches[i].waiting = append(b.watches[i].waiting, m.ID.Clone())
	}
}

func (b *legacyClient) unsubscribe(m jsonrpc.Message) {
	if uri := m.Body.Get("uri").Text(); uri != "" {
		if i := b.watchOf(uri); i >= 0 {
			b.dropWatch(i, jsonrpc.NewResult(nil, jsonrpc.EmptyObject))
		}
	}
	b.toClient(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
}

// dropWatch ends a watch for good, and gives whoever waits for it this reply.
func (b *legacyClient) dropWatch(i int, reply jsonrpc.Message) {
	w := b.watches[i]
	b.watches = slices.Delete(b.watches, i, i+1)
	if w.id != nil {
		b.toServer(mcp.Cancel(w.id, "no longer wanted"))
	}
	b.release(w, reply)
}

func (b *legacyClient) release(w *watch, reply jsonrpc.Message) {
	waiting := w.waiting
	w.waiting = nil
	for _, id := range waiting {
		b.toClient(reply.WithID(id))
	}
}

func notGranted() jsonrpc.Message {
	return jsonrpc.NewError(nil, jsonrpc.CodeInvalidParams, "the server does not report changes of this resource", nil)
}

func (b *legacyClient) acknowledged(m jsonrpc.Message) {
	i := b.watchWithID(m.Body.Get(mcp.Meta, mcp.MetaSubscription))
	if i < 0 {
		return
	}
	w, granted := b.watches[i], mcp.Listener{Filter: m.Body.Get("notifications")}
	changes := slices.DeleteFunc(w.changes(), func(change jsonrpc.Message) bool { return !granted.Wants(change) })
	switch {
	case len(changes) == 0:
		b.dropWatch(i, notGranted())
	case w.granted: // anything may have changed while nobody listened
		for _, change := range changes {
			b.toClient(change)
		}
	default:
		w.granted = true
		b.release(w, jsonrpc.NewResult(nil, jsonrpc.EmptyObject))
	}
}

// changes returns each notification that the watch could bring.
func (w *watch) changes() (changes []jsonrpc.Message) {
	if w.uri != "" {
		return []jsonrpc.Message{jsonrpc.NewNotification(mcp.ResourceUpdated, jsonrpc.Object(jsonrpc.F("uri", jsonrpc.String(w.uri))))}
	}
	for l := range mcp.Templates {
		changes = append(changes, jsonrpc.NewNotification(l.Changed(), nil))
	}
	return changes
}

// watchEnded notes that the server has ended a listen, with a reply or by cancelling it.
func (b *legacyClient) watchEnded(id jsonrpc.Value, how jsonrpc.Message) {
	i := b.watchWithID(id)
	if i < 0 {
		return
	}
	w := b.watches[i]
	switch w.id = nil; {
	case w.granted || w.uri == "" && how.Code() != jsonrpc.CodeMethodNotFound:
		b.reviveWatches()
	case how.Kind == jsonrpc.Error:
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
