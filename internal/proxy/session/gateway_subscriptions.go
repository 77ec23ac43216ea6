package session

import (
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// subscriptions are what the client has asked to be told of. They are safe for concurrent use.
type subscriptions struct {
	mu      sync.Mutex
	routes  map[string]route  // a legacy client's subscriptions, by the URI that it gave
	aliased map[resource]bool // those of them that it made under an alias
	listens jsonrpc.Pending[*listen]
}

// A resource is a URI as its server has it.
type resource struct {
	member *member
	uri    string
}

func resourceAt(to route) resource { return resource{to.member, to.name.Text()} }

// A listen is a modern client's subscriptions/listen.
type listen struct {
	mcp.Listener
	aliased map[resource]bool // the resources that it watches under an alias
}

func newSubscriptions() *subscriptions {
	s := &subscriptions{routes: map[string]route{}, aliased: map[resource]bool{}}
	s.listens.Exact = true
	return s
}

func (s *subscriptions) add(uri string, to route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.routes[uri] = to
	if !to.name.Is(uri) {
		s.aliased[resourceAt(to)] = true
	}
}

func (s *subscriptions) remove(uri string, to route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.routes, uri)
	delete(s.aliased, resourceAt(to))
}

// routeOf returns the route of a subscription, which holds even when no list has its resource any more.
func (s *subscriptions) routeOf(uri string) (route, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to, found := s.routes[uri]
	return to, found
}

func (s *subscriptions) beginListen(l *listen) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listens.Put(l.ID, l)
}

func (s *subscriptions) endListen(id jsonrpc.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listens.Take(id)
}

func (s *subscriptions) listeners() []mcp.Listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []mcp.Listener
	for l := range s.listens.All() {
		all = append(all, l.Listener)
	}
	return all
}

// underClientURI returns a server's notice of an updated resource under the URI that the client subscribed to.
func (s *subscriptions) underClientURI(from *member, updated jsonrpc.Message) jsonrpc.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	aliased := s.aliased
	if l, found := s.listens.Get(updated.Body.Get(mcp.Meta, mcp.MetaSubscription)); found {
		aliased = l.aliased
	}
	if uri := updated.Body.Get("uri").Text(); aliased[resource{from, uri}] {
		updated.Body = updated.Body.Set(jsonrpc.String(from.alias(uri)), "uri")
	}
	return updated
}
