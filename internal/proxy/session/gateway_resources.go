package session

import (
	"context"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
)

// findResource routes a URI, from the surest sign of its server to the weakest.
func (r *router) findResource(uri string) route {
	if owner, own := r.members.unalias(uri); owner != nil {
		return route{member: owner, name: jsonrpc.String(own)}
	}
	if to, found := r.subscriptions.routeOf(uri); found {
		return to
	}
	if strings.HasPrefix(uri, viewScheme) {
		r.lister.refresh(mcp.Tools)
		if to, found := r.lister.lists[mcp.Tools].views.byURI[uri]; found {
			return to
		}
	}
	resources := &r.lister.lists[mcp.Resources]
	if to, found := resources.routes[uri]; found {
		return to
	}
	if providers := r.providers(); len(providers) == 1 {
		return route{member: providers[0], name: jsonrpc.String(uri)}
	}
	r.lister.refresh(mcp.Templates)
	r.lister.refresh(mcp.Resources)
	if to, found := resources.lookup(uri); found {
		return to
	}
	return r.findByTemplate(uri)
}

// findByTemplate routes by the template that has most in common with a URI. A tie between servers routes nothing.
func (r *router) findByTemplate(uri string) route {
	templates := &r.lister.lists[mcp.Templates]
	if to, found := templates.lookup(uri); found {
		return to
	}
	var (
		best    route
		longest int
	)
	for template, to := range templates.routes {
		literal, _, _ := strings.Cut(template, "{")
		switch {
		case !strings.HasPrefix(uri, literal) || len(literal) < longest:
		case len(literal) > longest:
			best = route{member: to.member, name: jsonrpc.String(uri)}
			longest = len(literal)
		case to.member != best.member:
			best.member = nil
		}
	}
	return best
}

// providers returns the servers that have resources, or may have.
func (r *router) providers() members { return r.members.thatMayHave(mcp.Resources.Capability()) }

// readAliased reads a resource that the client knows by an alias, and has the contents name it so too.
func (r *router) readAliased(m jsonrpc.Message, to route, alias string) {
	job := r.jobs.begin(m)
	s := ask(members{to.member}, job.id, m.Method, m.Body)
	r.jobs.afterSurvey(s, func() { s.wait(job.ctx) }, func() {
		reply := s.replies[0]
		if !s.complete() {
			reply = jsonrpc.NewError(nil, jsonrpc.CodeInternal, "The session ended before the server answered.", nil)
		}
		contents := slices.Collect(reply.Body.Get("contents").Items())
		for i, content := range contents {
			if content.Get("uri").Is(to.name.Text()) {
				contents[i] = content.Set(jsonrpc.String(alias), "uri")
			}
		}
		if contents != nil {
			reply.Body = reply.Body.Set(jsonrpc.Array(contents...), "contents")
		}
		r.jobs.finish(job, reply)
	})
}

// readUnlisted looks for a resource that no list has, such as one that a tool's result linked to.
// Reading changes nothing, so each server that is well can be asked.
func (r *router) readUnlisted(m jsonrpc.Message) {
	uri := m.Body.Get("uri").Text()
	well := r.providers().where(func(m *member) bool {
		return m.server.HandshakeResult() != nil && !m.server.Status().State.Unwell()
	})
	job := r.jobs.begin(m)
	s := ask(well, job.id, m.Method, m.Body)
	wait := func() {
		s.waitUntil(job.ctx, func() bool { return s.count(jsonrpc.Result) > 0 })
		// Another server may have it too, but one that hangs must not hold back the answer.
		brief, stop := context.WithTimeout(job.ctx, upstream.MemberListTimeout)
		defer stop()
		s.wait(brief)
	}
	r.jobs.afterSurvey(s, wait, func() {
		if !job.cancelled {
			s.silent().send(mcp.Cancel(job.id, "another server has answered"))
		}
		r.jobs.finish(job, r.soleResult(s, uri))
	})
}

// soleResult returns the answer of the one server that has a resource, or an error if there are more or none.
func (r *router) soleResult(s *survey, uri string) jsonrpc.Message {
	code := int64(mcp.CodeUnknownResource)
	if r.negotiator.era() == mcp.Modern {
		code = jsonrpc.CodeInvalidParams
	}
	answer := jsonrpc.NewError(nil, code, "Resource not found", jsonrpc.Object(jsonrpc.F("uri", jsonrpc.String(uri))))
	var choices []string
	for i, reply := range s.replies {
		if reply.Kind == jsonrpc.Result {
			answer = reply
			choices = append(choices, s.asked[i].alias(uri))
		}
	}
	if len(choices) > 1 {
		return ambiguous(uri, choices)
	}
	return answer
}

// listen acknowledges a modern client's listen, and opens one under the same id with each server.
// Each is asked to watch only its own resources, and those whose owner is not known.
func (r *router) listen(m jsonrpc.Message) {
	l := &listen{Listener: mcp.NewListener(m, jsonrpc.Value(standardCapabilities)), aliased: map[resource]bool{}}
	r.out.sendOwn(l.Acknowledge())
	watched := map[*member][]jsonrpc.Value{}
	for uri := range l.Filter.Get(mcp.ResourceSubscriptions).Items() {
		to := r.findResource(uri.Text())
		if to.member == nil {
			for _, provider := range r.providers() {
				watched[provider] = append(watched[provider], uri)
			}
			continue
		}
		watched[to.member] = append(watched[to.member], to.name)
		if !to.name.Is(uri.Text()) {
			l.aliased[resourceAt(to)] = true
		}
	}
	r.subscriptions.beginListen(l)
	for _, member := range r.members {
		var uris jsonrpc.Value
		if own := watched[member]; own != nil {
			uris = jsonrpc.Array(own...)
		}
		params := m.Body.Set(uris, "notifications", mcp.ResourceSubscriptions)
		member.server.Send(jsonrpc.NewRequest(m.ID, m.Method, params))
	}
}
