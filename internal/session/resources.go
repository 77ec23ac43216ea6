package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/upstream"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// An alias is a resource that the client watches under the URI that tells its server.
type alias struct {
	member *member
	uri    string // as the server has it
}

// findURI routes by a listed URI, else by the template that has most in common with it.
func (g *gateway) findURI(_ protocol.List, uri string) route {
	for _, m := range g.members {
		if own, is := strings.CutPrefix(uri, m.aliasPrefix()); is {
			return route{member: m, name: wire.String(own)}
		}
	}
	if r, known := g.tables[protocol.Resources].routes[uri]; known {
		return r
	}
	if providers := g.providers(); len(providers) == 1 {
		return route{member: providers[0], name: wire.String(uri)}
	}
	g.refresh(protocol.Templates)
	g.refresh(protocol.Resources)
	if r, known := g.tables[protocol.Resources].routes[uri]; known {
		return r
	}
	var (
		best    route
		longest int
	)
	for template, r := range g.tables[protocol.Templates].routes {
		literal, _, _ := strings.Cut(template, "{")
		switch {
		case template == uri:
			return r
		case !strings.HasPrefix(uri, literal) || len(literal) < longest:
		case len(literal) > longest:
			best, longest = route{member: r.member, name: wire.String(uri)}, len(literal)
		case r.member != best.member:
			best.member = nil
		}
	}
	return best
}

// providers returns the servers that have resources, or may have.
func (g *gateway) providers() []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool {
		return m.server.Welcome() != nil && !m.declares("resources")
	})
}

// readUnlisted looks for a resource that no list has, such as one that a tool's result linked to.
// Reading changes nothing, so each server that is well can be asked.
func (g *gateway) readUnlisted(m wire.Message) {
	id, uri := m.ID.Clone(), m.Body.Get("uri").Text()
	asked := slices.DeleteFunc(g.providers(), func(m *member) bool {
		return m.server.Welcome() == nil || m.server.Status().State.Unwell()
	})
	ctx, stop := context.WithCancel(g.ctx)
	answers := askAll(asked, m.Method, m.Body)
	for i, answer := range answers {
		answers[i] = observe(ctx, answer, func(reply wire.Message) {
			if reply.Kind == wire.Result {
				time.AfterFunc(upstream.MemberPatience, stop) // for another that has it too
			}
		})
	}
	g.whenAnswered(ctx, answers, func(replies []wire.Message) {
		stop()
		code := int64(protocol.CodeUnknownResource)
		if g.opening.Era == protocol.Modern {
			code = wire.CodeInvalidParams
		}
		answer := wire.NewError(nil, code, "Resource not found", wire.Object(wire.F("uri", wire.String(uri))))
		var choices []string
		for i, reply := range replies {
			if reply.Kind == wire.Result {
				answer, choices = reply, append(choices, asked[i].aliasPrefix()+uri)
			}
		}
		if len(choices) > 1 {
			answer = wire.NewError(nil, wire.CodeInvalidParams,
				fmt.Sprintf("Several servers have %q. Use %s.", uri, strings.Join(choices, " or ")), nil)
		}
		g.out.tell(answer.WithID(id))
	})
}

// noteAlias remembers a subscription that was made under an alias, so that updates come under it too.
func (g *gateway) noteAlias(m wire.Message, r route) {
	if m.Method == protocol.Subscribe || m.Method == protocol.Unsubscribe || m.Method == protocol.Listen {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.aliases[alias{r.member, r.name.Text()}] = m.Method != protocol.Unsubscribe
	}
}

func (g *gateway) updated(from *member, m wire.Message) wire.Message {
	g.mu.Lock()
	defer g.mu.Unlock()
	if uri := m.Body.Get("uri").Text(); g.aliases[alias{from, uri}] {
		m.Body = m.Body.Set(wire.String(from.aliasPrefix()+uri), "uri")
	}
	return m
}

// listen acknowledges a modern client's listen, and opens one under the same id with each server.
func (g *gateway) listen(m wire.Message) {
	listener := protocol.NewListener(m, wire.Value(capabilities))
	g.out.tell(listener.Acknowledge())
	g.mu.Lock()
	g.listeners = append(g.listeners, listener)
	g.mu.Unlock()

	watched := map[*member][]wire.Value{}
	for uri := range listener.Filter.Get(protocol.ResourceSubscriptions).Items() {
		r := g.findURI(protocol.Resources, uri.Text())
		if r.member == nil {
			for _, provider := range g.providers() {
				watched[provider] = append(watched[provider], uri)
			}
			continue
		}
		if watched[r.member] = append(watched[r.member], r.name); r.name.Text() != uri.Text() {
			g.noteAlias(m, r)
		}
	}
	for _, member := range g.members {
		var uris wire.Value
		if own := watched[member]; own != nil {
			uris = wire.Array(own...)
		}
		member.server.Send(wire.NewRequest(m.ID, m.Method, m.Body.Set(uris, "notifications", protocol.ResourceSubscriptions)))
	}
}
