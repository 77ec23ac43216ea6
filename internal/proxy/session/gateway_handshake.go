package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/bridge"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// instructionsPatience is how long the gateway's opening waits for servers of which nothing is
// cached. Their tools can follow later, but their instructions cannot.
const instructionsPatience = 1500 * time.Millisecond

// capabilities are all that any server might turn out to have.
const capabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}`

// open opens the servers, unless a client has.
func (g *gateway) open(opening handshake.Request) {
	g.routing.Lock()
	defer g.routing.Unlock()
	if g.opening.Era == 0 {
		g.early = true
		g.openLocked(opening)
	}
}

func (g *gateway) openLocked(opening handshake.Request) {
	g.setOpening(opening)
	for _, m := range g.members {
		m.server.Open(opening)
	}
}

func (g *gateway) setOpening(opening handshake.Request) {
	g.opening = opening
	g.mu.Lock()
	defer g.mu.Unlock()
	g.era = opening.Era
}

func (g *gateway) initialize(m jsonrpc.Message) {
	id, asked := m.ID.Clone(), handshake.RequestOf(m)
	// Servers that were started early keep running if they were told all that this client would tell them.
	if g.early = g.early && covers(g.opening, asked); !g.early {
		g.setOpening(asked)
	}
	answers := askAll(g.members, mcp.Initialize, g.opening.Params)
	patience, stop := context.WithTimeout(g.ctx, instructionsPatience)
	for i, m := range g.members {
		if !m.server.Server.Required {
			answers[i] = observe(patience, answers[i], func(jsonrpc.Message) {})
		}
	}
	g.whenAnswered(g.ctx, answers, func(replies []jsonrpc.Message) {
		stop()
		for i, reply := range replies {
			if reply.Kind == jsonrpc.Error && g.members[i].server.Server.Required {
				g.out.tell(reply.WithID(id))
				return
			}
		}
		g.out.tell(jsonrpc.NewResult(id, g.welcome(asked, replies)))
	})
}

func covers(ours, asked handshake.Request) bool {
	for name := range asked.Capabilities().Members() {
		if ours.Capabilities().Get(name.Text()) == nil {
			return false
		}
	}
	return ours.Era == asked.Era && ours.Version() == asked.Version()
}

// discover offers the modern era only if every server has it, so that nothing needs translating.
func (g *gateway) discover(m jsonrpc.Message) {
	id, probe := m.ID.Clone(), handshake.RequestOf(m)
	if g.opening.Era == mcp.Legacy || g.hasLegacy(probe) {
		g.out.tell(mcp.NoSuchMethod(id))
		return
	}
	if g.refusesVersion(m) {
		return
	}
	ctx, stop := context.WithCancel(g.ctx)
	answers := askAll(g.members, mcp.Discover, probe.Params)
	for i, answer := range answers {
		answers[i] = observe(ctx, answer, func(reply jsonrpc.Message) {
			if reply.Kind == jsonrpc.Error && !g.options.Pooled {
				stop() // one refusal decides it
			}
		})
	}
	g.whenAnswered(ctx, answers, func(replies []jsonrpc.Message) {
		stop()
		// In a pool, one server that is down must not turn away the clients of all the others.
		unproven := slices.ContainsFunc(replies, func(reply jsonrpc.Message) bool { return reply.Kind != jsonrpc.Result })
		if unproven && !g.options.Pooled || g.hasLegacy(probe) {
			g.out.tell(mcp.NoSuchMethod(id))
			return
		}
		g.out.tell(jsonrpc.NewResult(id, g.welcome(probe, replies)))
	})
}

func (g *gateway) hasLegacy(probe handshake.Request) bool {
	return slices.ContainsFunc(g.members, func(m *member) bool { return m.server.KnownLegacy(probe) })
}

// refusesVersion answers a modern request that is malformed, or in a version that the gateway lacks.
func (g *gateway) refusesVersion(m jsonrpc.Message) bool {
	meta := m.Body.Get(mcp.Meta)
	refusal, ok := bridge.CheckMeta(m, meta)
	if ok {
		refusal, ok = bridge.CheckServed(m, meta)
	}
	if !ok {
		g.out.tell(refusal)
	}
	return !ok
}

// welcome merges the servers' answers to an opening.
func (g *gateway) welcome(opening handshake.Request, replies []jsonrpc.Message) jsonrpc.Value {
	merged := jsonrpc.Value(capabilities)
	var instructions []string
	for i, reply := range replies {
		if reply.Kind != jsonrpc.Result {
			continue
		}
		for name, declared := range reply.Body.Get("capabilities").Members() {
			if name := name.Text(); merged.Get(name) == nil && len(g.members) == 1 {
				merged = merged.Set(declared, name)
			}
		}
		if own := reply.Body.Get("instructions").Text(); own != "" {
			instructions = append(instructions, g.heading(g.members[i])+own)
		}
	}
	welcome := handshake.Result(opening, merged, mcp.OwnInfo())
	if instructions != nil {
		welcome = welcome.Set(jsonrpc.String(strings.Join(instructions, "\n\n")), "instructions")
	}
	return welcome
}

func (g *gateway) heading(m *member) string {
	switch {
	case !g.options.Bare:
		return fmt.Sprintf("## %s (names start with %s)\n", m.name, m.prefix)
	case len(g.members) > 1:
		return fmt.Sprintf("## %s\n", m.name)
	}
	return ""
}
