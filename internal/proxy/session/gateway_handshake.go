package session

import (
	"context"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/bridge"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// instructionsWait is how long initialize waits for servers of which nothing is cached. The
// instructions of a slower one reach the model with its first call to that server.
const instructionsWait = 1500 * time.Millisecond

// A negotiator makes the gateway's handshake with the client out of its servers' handshakes.
type negotiator struct {
	members   members
	options   Options
	clients   mcp.Clients
	out       *outlet
	jobs      *jobs
	announcer *announcer

	request      handshake.Request // what the servers were opened with; it has no era until they are
	startedEarly bool              // that was preheat's own handshake, from before any client came
}

func (n *negotiator) era() mcp.Era { return n.request.Era }

func (n *negotiator) setRequest(request handshake.Request) {
	n.request = request
	n.announcer.setEra(request.Era)
}

func (n *negotiator) open(request handshake.Request) {
	n.setRequest(request)
	for _, m := range n.members {
		m.server.Open(request)
	}
}

// startEarly opens the servers, unless a client has.
func (n *negotiator) startEarly(own handshake.Request) {
	if n.era() == 0 {
		n.startedEarly = true
		n.open(own)
	}
}

// admit reports whether a request may go on, and answers it if not. A client may begin with any
// request, so the first one opens the servers.
func (n *negotiator) admit(m jsonrpc.Message, method *mcp.Method) bool {
	if n.era() != 0 {
		// The server checks a request for an item, so large arguments are not scanned twice.
		return n.era() != mcp.Modern || method.Kind == mcp.KindItem || n.checkVersion(m)
	}
	implied := handshake.RequestOf(m)
	if implied.Era == 0 {
		n.open(n.options.ownHandshake())
		return true
	}
	acceptable := n.checkVersion(m)
	if acceptable {
		n.open(implied)
	}
	return acceptable
}

// checkVersion reports whether a modern request is well formed and in the gateway's version, and answers it if not.
func (n *negotiator) checkVersion(m jsonrpc.Message) bool {
	meta := m.Body.Get(mcp.Meta)
	refusal, ok := bridge.CheckMeta(m, meta)
	if ok {
		refusal, ok = bridge.CheckServed(m, meta)
	}
	if !ok {
		n.out.sendOwn(refusal)
	}
	return ok
}

// answer takes either kind of handshake.
func (n *negotiator) answer(m jsonrpc.Message) {
	asked := handshake.RequestOf(m)
	if asked.Era == mcp.Legacy {
		n.initialize(m, asked)
	} else {
		n.discover(m, asked)
	}
}

func (n *negotiator) initialize(m jsonrpc.Message, asked handshake.Request) {
	// Servers that were started early keep running if they were told all that this client would tell them.
	n.startedEarly = n.startedEarly && covers(n.request, asked)
	if !n.startedEarly {
		n.setRequest(asked)
	}
	job := n.jobs.begin(m)
	s := ask(n.members, nil, mcp.Initialize, n.request.Params)
	wait := func() {
		brief, stop := context.WithTimeout(job.ctx, instructionsWait)
		defer stop()
		s.wait(brief)
		s.waitUntil(job.ctx, func() bool {
			return !slices.ContainsFunc(s.silent(), func(m *member) bool { return m.spec.Required })
		})
	}
	n.jobs.afterSurvey(s, wait, func() {
		for i, reply := range s.replies {
			if reply.Kind == jsonrpc.Error && s.asked[i].spec.Required {
				n.jobs.finish(job, reply)
				return
			}
		}
		n.accept(job, asked, s)
	})
}

// covers reports whether servers that were opened with ours know all that asked would tell them.
func covers(ours, asked handshake.Request) bool {
	for name := range asked.Capabilities().Members() {
		if ours.Capabilities().Get(name.Text()) == nil {
			return false
		}
	}
	return ours.Era == asked.Era && ours.Version() == asked.Version()
}

// initialized passes on the end of the client's handshake.
func (n *negotiator) initialized(m jsonrpc.Message) {
	if n.startedEarly {
		// The servers are past their handshake, and have had preheat's roots rather than this client's.
		n.startedEarly = false
		m = jsonrpc.NewNotification(mcp.RootsChanged, nil)
	}
	n.members.send(m)
}

// discover offers the modern era only if every server has it, so that nothing needs translating.
func (n *negotiator) discover(m jsonrpc.Message, probe handshake.Request) {
	if n.era() == mcp.Legacy || n.hasLegacyServer(probe) {
		n.out.sendOwn(mcp.NoSuchMethod(m.ID))
		return
	}
	acceptable := n.checkVersion(m)
	if !acceptable {
		return
	}
	job := n.jobs.begin(m)
	s := ask(n.members, nil, mcp.Discover, probe.Params)
	// In a pool, one server that is down must not turn away the clients of all the others.
	needsAll := !n.options.Pooled
	wait := func() {
		s.waitUntil(job.ctx, func() bool { return needsAll && s.count(jsonrpc.Error) > 0 })
	}
	n.jobs.afterSurvey(s, wait, func() {
		if needsAll && s.count(jsonrpc.Result) < len(s.asked) || n.hasLegacyServer(probe) {
			n.jobs.finish(job, mcp.NoSuchMethod(nil))
			return
		}
		n.accept(job, probe, s)
	})
}

func (n *negotiator) hasLegacyServer(probe handshake.Request) bool {
	return slices.ContainsFunc(n.members, func(m *member) bool { return m.server.KnownLegacy(probe) })
}

// accept answers a handshake with what the servers have replied so far.
func (n *negotiator) accept(job *job, asked handshake.Request, s *survey) {
	client := n.clients.Named(asked.Client())
	declared := make([]jsonrpc.Value, len(s.asked))
	sections := make([]section, len(s.asked))
	for i, m := range s.asked {
		sections[i] = section{server: m.name, heading: n.heading(m)}
		if reply := s.replies[i]; reply.Kind == jsonrpc.Result {
			declared[i] = reply.Body.Get("capabilities")
			sections[i].text = reply.Body.Get("instructions").Text()
		}
	}
	result := handshake.Result(asked, mergeCapabilities(declared, client), mcp.OwnInfo())
	instructions, given := mergeInstructions(sections, client.MaxInstructions)
	if instructions != "" {
		result = result.Set(jsonrpc.String(instructions), "instructions")
	}
	// When preheat itself asks, as the HTTP front does, no model reads the answer.
	if !job.cancelled && !asked.ClientInfo().Equal(mcp.OwnInfo()) {
		for i, m := range s.asked {
			m.server.InstructionsGiven(given[i])
		}
	}
	n.jobs.finish(job, jsonrpc.NewResult(nil, result))
}

// heading tells the model whose instructions follow.
func (n *negotiator) heading(m *member) string {
	switch {
	case !n.options.Bare:
		return "## " + m.name + " (names start with " + m.prefix + ")\n"
	case len(n.members) > 1:
		return "## " + m.name + "\n"
	}
	return ""
}
