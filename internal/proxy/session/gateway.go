package session

import (
	"slices"
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
)

// Gateway returns a session in which the client sees all the servers as one.
func Gateway(configs []upstream.Config, options Options, out jsonrpc.Sink) *Session {
	s := newSession(options, out)
	var (
		names   []string
		clients mcp.Clients
	)
	for _, config := range configs {
		names = append(names, config.Server.Name)
		clients = config.Clients
	}
	for _, config := range configs {
		spec := &config.Server
		if options.Pooled {
			spec.Modern = spec.Start == server.Shared
		}
		needed := options.Need == nil || slices.Contains(options.Need, spec.Name) || spec.Required
		m := &member{prefix: prefixFor(spec.Name, names)}
		s.add(m, config, upstream.Role{
			Member:    true,
			Optional:  !needed,
			Pooled:    options.Pooled,
			BootDelay: bootDelay(len(configs)),
			Names:     m.spellings,
		})
	}
	s.frontend = newGateway(s, clients)
	return s
}

// A gateway is the frontend that speaks as one server for many. It only hands each message to one
// of its parts, and each part has a file.
//
// Locks are taken in this order: mu, an upstream's, and then those of the three parts that servers report to.
type gateway struct {
	members members
	out     *outlet

	mu         sync.Mutex // it guards the next five
	jobs       *jobs
	negotiator *negotiator
	lister     *lister
	router     *router
	statusTool *statusTool

	subscriptions *subscriptions
	announcer     *announcer
	absences      *absences
}

func newGateway(s *Session, clients mcp.Clients) *gateway {
	g := &gateway{members: s.members, out: s.out}
	g.subscriptions = newSubscriptions()
	g.announcer = &announcer{out: s.out, subscriptions: g.subscriptions}
	g.absences = newAbsences(s.members)
	g.jobs = newJobs(&g.mu, s.out, s.Flush)
	g.negotiator = &negotiator{members: s.members, options: s.options, clients: clients, out: s.out, jobs: g.jobs, announcer: g.announcer}
	g.statusTool = &statusTool{members: s.members, jobs: g.jobs, negotiator: g.negotiator, absences: g.absences}
	g.lister = newLister(s.members, s.options, g.jobs, g.negotiator, g.statusTool)
	g.router = &router{
		members: s.members, bare: s.options.Bare, out: s.out, jobs: g.jobs, negotiator: g.negotiator,
		lister: g.lister, statusTool: g.statusTool, subscriptions: g.subscriptions, absences: g.absences,
	}
	g.router.unrouted.requests.Exact = true
	return g
}

func (g *gateway) fromClient(m jsonrpc.Message) {
	g.mu.Lock()
	defer g.mu.Unlock()
	method := mcp.Lookup(m.Method)
	switch {
	case m.Kind == jsonrpc.Notification:
		g.notification(m, method)
	case method.Kind == mcp.KindHandshake:
		g.negotiator.answer(m)
	case method.Kind == mcp.KindPing && handshake.RequestOf(m).Era != mcp.Modern:
		g.out.sendOwn(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	default:
		g.request(m, method)
	}
}

// request takes a request that is for the servers.
func (g *gateway) request(m jsonrpc.Message, method *mcp.Method) {
	admitted := g.negotiator.admit(m, method)
	if !admitted {
		return
	}
	switch {
	case !method.In(g.negotiator.era()):
		g.router.routeUnknown(m)
	case method.Item != nil:
		g.router.route(m)
	case method.Kind == mcp.KindList:
		g.lister.answer(m, method.List)
	case m.Method == mcp.Listen:
		g.router.listen(m)
	case m.Method == mcp.SetLevel:
		g.setLevel(m)
	default:
		g.router.routeUnknown(m)
	}
}

// setLevel answers at once, because some clients wait for this before they list anything.
func (g *gateway) setLevel(m jsonrpc.Message) {
	ask(g.members.thatMayHave("logging"), nil, m.Method, m.Body)
	g.out.sendOwn(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
}

// notification passes a notification on. A server's upstream ignores a cancellation or progress that is not its own.
func (g *gateway) notification(m jsonrpc.Message, method *mcp.Method) {
	switch {
	case method.Kind == mcp.KindItem:
		// A call without an id could not be answered, and must not run on every server.
	case m.Method == mcp.Cancelled:
		id := m.Body.Get("requestId")
		g.jobs.cancel(id)
		g.router.unrouted.remove(id)
		g.subscriptions.endListen(id)
		g.members.send(m)
	case m.Method == mcp.Initialized:
		g.negotiator.initialized(m)
	case m.Method == mcp.Progress:
		g.members.send(m)
	default:
		g.members.meantBy(m.Method).send(m)
	}
}

func (g *gateway) fromServer(from *member, m jsonrpc.Message) {
	if m.Kind != jsonrpc.Notification {
		g.out.Send(m)
		return
	}
	list, isChange := mcp.ChangeOf(m.Method)
	switch {
	case m.Method == mcp.Acknowledged:
		// The gateway has acknowledged the listen itself.
	case m.Method == mcp.ResourceUpdated:
		g.out.Send(g.subscriptions.underClientURI(from, m))
	case isChange && !from.used.Load():
		// A change that follows a call is not paced, so that the model's next turn sees it.
		g.announcer.announce(list)
	default:
		g.out.Send(m)
	}
}

func (g *gateway) statusChanged(of *member, status server.Status) {
	outdated := g.absences.update(of, status)
	if outdated {
		g.announcer.announce(mcp.Tools)
	}
}

func (g *gateway) start(own handshake.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.negotiator.startEarly(own)
}

func (g *gateway) holdsRequests() bool {
	return g.jobs.waiting.Load() > 0 || slices.ContainsFunc(g.members, func(m *member) bool { return m.server.Waiting() })
}

// throttle does nothing, since one slow server must not hold up the calls to the others.
func (*gateway) throttle() {}

// fatal is nil, since the failure of a required server is the answer to the handshake.
func (*gateway) fatal() <-chan error { return nil }

func (g *gateway) close() {
	g.jobs.stopAll()
	g.announcer.stop()
}
