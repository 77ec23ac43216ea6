package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
)

// An alias is a resource that the client watches under the URI that tells its server.
type alias struct {
	member *member
	uri    string // as the server has it
}

// findURI routes by a listed URI, else by the template that has most in common with it.
func (g *gateway) findURI(_ mcp.List, uri string) route {
	for _, m := range g.members {
		if own, is := strings.CutPrefix(uri, m.aliasPrefix()); is {
			return route{member: m, name: jsonrpc.String(own)}
		}
	}
	if r, known := g.tables[mcp.Resources].routes[uri]; known {
		return r
	}
	if providers := g.providers(); len(providers) == 1 {
		return route{member: providers[0], name: jsonrpc.String(uri)}
	}
	g.refresh(mcp.Templates)
	g.refresh(mcp.Resources)
	if r, known := g.tables[mcp.Resources].routes[uri]; known {
		return r
	}
	var (
		best    route
		longest int
	)
	for template, r := range g.tables[mcp.Templates].routes {
		literal, _, _ := strings.Cut(template, "{")
		switch {
		case template == uri:
			return r
		case !strings.HasPrefix(uri, literal) || len(literal) < longest:
		case len(literal) > longest:
			best, longest = route{member: r.member, name: jsonrpc.String(uri)}, len(literal)
		case r.member != best.member:
			best.member = nil
		}
	}
	return best
}

// providers returns the servers that have resources, or may have.
func (g *gateway) providers() []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool {
		return m.server.HandshakeResult() != nil && !m.declares("resources")
	})
}

// readUnlisted looks for a resource that no list has, such as one that a tool's result linked to.
// Reading changes nothing, so each server that is well can be asked.
func (g *gateway) readUnlisted(m jsonrpc.Message) {
	id, uri := m.ID.Clone(), m.Body.Get("uri").Text()
	asked := slices.DeleteFunc(g.providers(), func(m *member) bool {
		return m.server.HandshakeResult() == nil || m.server.Status().State.Unwell()
	})
	ctx, stop := context.WithCancel(g.ctx)
	answers := askAll(asked, m.Method, m.Body)
	for i, answer := range answers {
		answers[i] = observe(ctx, answer, func(reply jsonrpc.Message) {
			if reply.Kind == jsonrpc.Result {
				time.AfterFunc(upstream.MemberListTimeout, stop) // for another that has it too
			}
		})
	}
	g.whenAnswered(ctx, answers, func(replies []jsonrpc.Message) {
		stop()
		code := int64(mcp.CodeUnknownResource)
		if g.opening.Era == mcp.Modern {
			code = jsonrpc.CodeInvalidParams
		}
		answer := jsonrpc.NewError(nil, code, "Resource not found", jsonrpc.Object(jsonrpc.F("uri", jsonrpc.String(uri))))
		var choices []string
		for i, reply := range replies {
			if reply.Kind == jsonrpc.Result {
				answer, choices = reply, append(choices, asked[i].aliasPrefix()+uri)
			}
		}
		if len(choices) > 1 {
			answer = jsonrpc.NewError(nil, jsonrpc.CodeInvalidParams,
				fmt.Sprintf("Several servers have %q. Use %s.", uri, strings.Join(choices, " or ")), nil)
		}
		g.out.tell(answer.WithID(id))
	})
}

// noteAlias remembers a subscription that was made under an alias, so that updates come under it too.
func (g *gateway) noteAlias(m jsonrpc.Message, r route) {
	if m.Method == mcp.Subscribe || m.Method == mcp.Unsubscribe || m.Method == mcp.Listen {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.aliases[alias{r.member, r.name.Text()}] = m.Method != mcp.Unsubscribe
	}
}

func (g *gateway) updated(from *member, m jsonrpc.Message) jsonrpc.Message {
	g.mu.Lock()
	defer g.mu.Unlock()
	if uri := m.Body.Get("uri").Text(); g.aliases[alias{from, uri}] {
		m.Body = m.Body.Set(jsonrpc.String(from.aliasPrefix()+uri), "uri")
	}
	return m
}

// listen acknowledges a modern client's listen, and opens one under the same id with each server.
func (g *gateway) listen(m jsonrpc.Message) {
	listener := mcp.NewListener(m, jsonrpc.Value(capabilities))
	g.out.tell(listener.Acknowledge())
	g.mu.Lock()
	g.listeners = append(g.listeners, listener)
	g.mu.Unlock()

	watched := map[*member][]jsonrpc.Value{}
	for uri := range listener.Filter.Get(mcp.ResourceSubscriptions).Items() {
		r := g.findURI(mcp.Resources, uri.Text())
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
		var uris jsonrpc.Value
		if own := watched[member]; own != nil {
			uris = jsonrpc.Array(own...)
		}
		member.server.Send(jsonrpc.NewRequest(m.ID, m.Method, m.Body.Set(uris, "notifications", mcp.ResourceSubscriptions)))
	}
}
