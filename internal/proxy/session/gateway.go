package session

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A gateway speaks as one server for many.
//
// Locks are taken in the order routing, an upstream's, mu. So what members report touches only mu.
type gateway struct {
	*Session
	working atomic.Int32 // requests that goroutines of the gateway are answering

	routing  sync.Mutex
	opening  handshake.Request
	early    bool // the servers were opened by Start, before any client came
	tables   [mcp.Lists]table
	unrouted []jsonrpc.Message // calls that wait for the first lists, to find their server
	warned   map[string]bool
	waits    map[string]context.CancelFunc // calls to the status tool, by id

	mu        sync.Mutex
	statuses  map[*member]server.Status
	described string // the missing servers, as the client's tool list names them
	listed    bool   // the client has a tool list, and has not been told that it changed
	era       mcp.Era
	listeners []mcp.Listener
	aliases   map[alias]bool
}

// Gateway returns a session in which the client sees all the servers as one.
func Gateway(servers []upstream.Config, options Options, out jsonrpc.Sink) *Session {
	s := newSession(options, out)
	s.gateway = &gateway{
		Session: s, warned: map[string]bool{}, waits: map[string]context.CancelFunc{},
		statuses: map[*member]server.Status{}, aliases: map[alias]bool{},
	}
	var names []string
	for _, srv := range servers {
		names = append(names, srv.Server.Name)
	}
	for _, srv := range servers {
		name := srv.Server.Name
		if options.Pooled {
			srv.Server.Modern = srv.Server.Start == server.Shared
		}
		m := &member{prefix: prefixFor(name, names)}
		s.add(m, srv, upstream.Role{
			Member: true, Names: m.spellings, Pooled: options.Pooled, BootDelay: bootDelay(len(servers)),
			Optional: options.Need != nil && !slices.Contains(options.Need, name) && !srv.Server.Required,
		})
	}
	return s
}

func (g *gateway) fromClient(m jsonrpc.Message) {
	g.routing.Lock()
	defer g.routing.Unlock()
	if m.Kind == jsonrpc.Notification {
		g.notification(m)
		return
	}
	switch {
	case m.Method == mcp.Initialize:
		g.initialize(m)
		return
	case m.Method == mcp.Discover:
		g.discover(m)
		return
	case m.Method == mcp.Ping && handshake.RequestOf(m).Era != mcp.Modern:
		g.out.tell(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
		return
	case g.opening.Era == 0:
		if opening := handshake.RequestOf(m); opening.Era == 0 {
			g.openLocked(g.ownOpening())
		} else if g.refusesVersion(m) {
			return
		} else {
			g.openLocked(opening)
		}
	}
	g.request(m)
}

func (g *gateway) request(m jsonrpc.Message) {
	switch m.Method {
	case mcp.CallTool, mcp.GetPrompt, mcp.ReadResource, mcp.Complete:
		g.route(m)
		return
	}
	kind, isList := mcp.ListOf(m.Method)
	switch modern := g.opening.Era == mcp.Modern; {
	case modern && g.refusesVersion(m):
	case isList:
		g.list(m, kind)
	case modern && m.Method == mcp.Listen:
		g.listen(m)
	case !modern && m.Method == mcp.SetLevel:
		g.setLevel(m)
	case !modern && (m.Method == mcp.Subscribe || m.Method == mcp.Unsubscribe):
		g.route(m)
	default:
		g.routeUnknown(m)
	}
}

// notification goes to every server. Each ignores a cancellation or progress that is not its own.
func (g *gateway) notification(m jsonrpc.Message) {
	switch m.Method {
	case mcp.CallTool:
		return // without an id it has no owner
	case mcp.Cancelled:
		g.cancel(m.Body.Get("requestId").Key())
	case mcp.Initialized:
		if g.early {
			// The servers have had our answer about roots, not this client's.
			g.early, m = false, jsonrpc.NewNotification(mcp.RootsChanged, nil)
		}
	}
	for _, member := range g.members {
		member.server.Send(m)
	}
}

func (g *gateway) cancel(key string) {
	g.unrouted = slices.DeleteFunc(g.unrouted, func(m jsonrpc.Message) bool { return m.ID.Key() == key })
	if stop := g.waits[key]; stop != nil {
		stop()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listeners = slices.DeleteFunc(g.listeners, func(l mcp.Listener) bool { return l.ID.Key() == key })
}

// fromMember takes what a server has for the client, under that upstream's lock.
func (g *gateway) fromMember(from *member, m jsonrpc.Message) {
	switch m.Method {
	case mcp.Acknowledged:
		return // the gateway has done that
	case mcp.ResourceUpdated:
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
func askAll(members []*member, method string, params jsonrpc.Value) []<-chan jsonrpc.Message {
	answers := make([]<-chan jsonrpc.Message, len(members))
	for i, m := range members {
		answers[i] = m.server.Ask(jsonrpc.NewRequest(nil, method, params))
	}
	return answers
}

// whenAnswered calls then with the answers that have come by the time ctx ends, holding the
// routing lock. It does so at once if all are in, as they are when they come from disk.
func (g *gateway) whenAnswered(ctx context.Context, answers []<-chan jsonrpc.Message, then func([]jsonrpc.Message)) {
	replies := make([]jsonrpc.Message, len(answers))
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
	if !slices.ContainsFunc(answers, func(answer <-chan jsonrpc.Message) bool { return len(answer) == 0 }) {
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
func observe(ctx context.Context, answer <-chan jsonrpc.Message, see func(jsonrpc.Message)) <-chan jsonrpc.Message {
	passed := make(chan jsonrpc.Message, 1)
	pass := func(reply jsonrpc.Message) {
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

func (g *gateway) setLevel(m jsonrpc.Message) {
	logging := slices.DeleteFunc(slices.Clone(g.members), func(member *member) bool {
		return member.server.HandshakeResult() != nil && !member.declares("logging")
	})
	askAll(logging, m.Method, m.Body)
	g.out.tell(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
}

// finish makes a result of the gateway's own fit the client's era.
func (g *gateway) finish(result jsonrpc.Value) jsonrpc.Value {
	return g.opening.Era.Finish(result)
}
