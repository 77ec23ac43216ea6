package session

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/health"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/spec"
	"github.com/preheat-mcp/preheat/internal/upstream"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// A gateway speaks as one server for many.
//
// Locks are taken in the order routing, an upstream's, mu. So what members report touches only mu.
type gateway struct {
	*Session
	working atomic.Int32 // requests that goroutines of the gateway are answering

	routing  sync.Mutex
	opening  protocol.Opening
	early    bool // the servers were opened by Start, before any client came
	tables   [protocol.Lists]table
	unrouted []wire.Message // calls that wait for the first lists, to find their server
	warned   map[string]bool
	waits    map[string]context.CancelFunc // calls to the status tool, by id

	mu        sync.Mutex
	statuses  map[*member]health.Status
	described string // the missing servers, as the client's tool list names them
	listed    bool   // the client has a tool list, and has not been told that it changed
	era       protocol.Era
	listeners []protocol.Listener
	aliases   map[alias]bool
}

// Gateway returns a session in which the client sees all the servers as one.
func Gateway(servers []upstream.Parts, options Options, out wire.Sink) *Session {
	s := newSession(options, out)
	s.gateway = &gateway{
		Session: s, warned: map[string]bool{}, waits: map[string]context.CancelFunc{},
		statuses: map[*member]health.Status{}, aliases: map[alias]bool{},
	}
	var names []string
	for _, server := range servers {
		names = append(names, server.Server.Name)
	}
	for _, server := range servers {
		name := server.Server.Name
		if options.Pooled {
			server.Server.Modern = server.Server.Start == spec.Shared
		}
		m := &member{prefix: prefixFor(name, names)}
		s.add(m, server, upstream.Role{
			Member: true, Names: m.spellings, Pooled: options.Pooled, Headway: headway(len(servers)),
			Optional: options.Need != nil && !slices.Contains(options.Need, name) && !server.Server.Required,
		})
	}
	return s
}

func (g *gateway) fromClient(m wire.Message) {
	g.routing.Lock()
	defer g.routing.Unlock()
	if m.Kind == wire.Notification {
		g.notification(m)
		return
	}
	switch {
	case m.Method == protocol.Initialize:
		g.initialize(m)
		return
	case m.Method == protocol.Discover:
		g.discover(m)
		return
	case m.Method == protocol.Ping && protocol.OpeningOf(m).Era != protocol.Modern:
		g.out.tell(wire.NewResult(m.ID, wire.EmptyObject))
		return
	case g.opening.Era == 0:
		if opening := protocol.OpeningOf(m); opening.Era == 0 {
			g.openLocked(g.ownOpening())
		} else if g.refusesVersion(m) {
			return
		} else {
			g.openLocked(opening)
		}
	}
	g.request(m)
}

func (g *gateway) request(m wire.Message) {
	switch m.Method {
	case protocol.CallTool, protocol.GetPrompt, protocol.ReadResource, protocol.Complete:
		g.route(m)
		return
	}
	kind, isList := protocol.ListOf(m.Method)
	switch modern := g.opening.Era == protocol.Modern; {
	case modern && g.refusesVersion(m):
	case isList:
		g.list(m, kind)
	case modern && m.Method == protocol.Listen:
		g.listen(m)
	case !modern && m.Method == protocol.SetLevel:
		g.setLevel(m)
	case !modern && (m.Method == protocol.Subscribe || m.Method == protocol.Unsubscribe):
		g.route(m)
	default:
		g.routeUnknown(m)
	}
}

// notification goes to every server. Each ignores a cancellation or progress that is not its own.
func (g *gateway) notification(m wire.Message) {
	switch m.Method {
	case protocol.CallTool:
		return // without an id it has no owner
	case protocol.Cancelled:
		g.cancel(m.Body.Get("requestId").Key())
	case protocol.Initialized:
		if g.early {
			// The servers have had our answer about roots, not this client's.
			g.early, m = false, wire.NewNotification(protocol.RootsChanged, nil)
		}
	}
	for _, member := range g.members {
		member.server.Send(m)
	}
}

func (g *gateway) cancel(key string) {
	g.unrouted = slices.DeleteFunc(g.unrouted, func(m wire.Message) bool { return m.ID.Key() == key })
	if stop := g.waits[key]; stop != nil {
		stop()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listeners = slices.DeleteFunc(g.listeners, func(l protocol.Listener) bool { return l.ID.Key() == key })
}

// fromMember takes what a server has for the client, under that upstream's lock.
func (g *gateway) fromMember(from *member, m wire.Message) {
	switch m.Method {
	case protocol.Acknowledged:
		return // the gateway has done that
	case protocol.ResourceUpdated:
		m = g.updated(from, m)
	}
	g.out.Send(m)
}

// later answers a request on another goroutine.
func (g *gateway) later(answer func()) {
	g.working.Add(1)
	go func() {
		defer g.working.Add(-1)
		answer()
		g.Flush()
	}()
}

// askAll puts one request to several servers.
func askAll(members []*member, method string, params wire.Value) []<-chan wire.Message {
	answers := make([]<-chan wire.Message, len(members))
	for i, m := range members {
		answers[i] = m.server.Ask(wire.NewRequest(nil, method, params))
	}
	return answers
}

// whenAnswered calls then with the answers that have come by the time ctx ends, holding the
// routing lock. It does so at once if all are in, as they are when they come from disk.
func (g *gateway) whenAnswered(ctx context.Context, answers []<-chan wire.Message, then func([]wire.Message)) {
	replies := make([]wire.Message, len(answers))
	collect := func() {
		for i, answer := range answers {
			select {
			case replies[i] = <-answer:
			case <-ctx.Done():
				if len(answer) > 0 {
					replies[i] = <-answer
				}
			}
		}
	}
	if !slices.ContainsFunc(answers, func(answer <-chan wire.Message) bool { return len(answer) == 0 }) {
		collect()
		then(replies)
		return
	}
	g.later(func() {
		collect()
		g.routing.Lock()
		defer g.routing.Unlock()
		then(replies)
	})
}

// observe passes an answer on after showing it to see, or the zero message once ctx ends.
func observe(ctx context.Context, answer <-chan wire.Message, see func(wire.Message)) <-chan wire.Message {
	passed := make(chan wire.Message, 1)
	pass := func(reply wire.Message) {
		passed <- reply
		see(reply)
	}
	if len(answer) > 0 {
		pass(<-answer)
		return passed
	}
	go func() {
		select {
		case reply := <-answer:
			pass(reply)
		case <-ctx.Done():
			close(passed)
		}
	}()
	return passed
}

func (g *gateway) setLevel(m wire.Message) {
	logging := slices.DeleteFunc(slices.Clone(g.members), func(member *member) bool {
		return member.server.Welcome() != nil && !member.declares("logging")
	})
	askAll(logging, m.Method, m.Body)
	g.out.tell(wire.NewResult(m.ID, wire.EmptyObject))
}

// finish makes a result of the gateway's own fit the client's era.
func (g *gateway) finish(result wire.Value) wire.Value {
	return g.opening.Era.Finish(result)
}
