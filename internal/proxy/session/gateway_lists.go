package session

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
)

// A table says whose each name or URI of one merged list is. Entries outlive their items, so
// that a call to a tool that has gone reaches the server that can say so.
type table struct {
	routes     map[string]route
	collisions []string // sentences, for the model
	complete   bool     // every needed server has had its chance to list
	awaited    bool     // a request has had to wait for that
}

// A route leads to an item. One with choices is a name that several servers have.
type route struct {
	member  *member
	name    jsonrpc.Value // as the server has it
	choices []string
}

// An entry is an item on its way into a merged list.
type entry struct {
	route
	before, after []byte // the item, around its name
	own, shown    string
}

func (g *gateway) list(m jsonrpc.Message, kind mcp.List) {
	if m.Body.Get("cursor").Present() {
		g.out.tell(jsonrpc.NewError(m.ID, jsonrpc.CodeInvalidParams, "Invalid cursor: the list has only one page", nil))
		return
	}
	id, probe := m.ID.Clone(), g.opening
	g.fetch(g.ctx, kind, func(entries []entry) {
		if g.options.Pooled && g.hasLegacy(probe) {
			g.out.tell(mcp.NoSuchMethod(id))
			return
		}
		var own jsonrpc.Value
		if kind == mcp.Tools {
			own = g.statusTool()
		}
		result := jsonrpc.EmptyObject
		if g.opening.Era == mcp.Modern {
			result = mcp.Modern.Unconfirmed(result).Set(mcp.OwnInfo(), mcp.Meta, mcp.MetaServerInfo)
		}
		g.out.tell(jsonrpc.NewResult(id, listResult(result, kind, entries, own)))
	})
}

// fetch asks the servers for a list, and calls then with the merged items of those that
// answer before ctx ends.
func (g *gateway) fetch(ctx context.Context, kind mcp.List, then func([]entry)) {
	members := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool {
		return m.server.HandshakeResult() != nil && !m.declares(kind.Capability())
	})
	g.whenAnswered(ctx, askAll(members, kind.Method(), g.opening.BareParams()), func(replies []jsonrpc.Message) {
		lists := make([]jsonrpc.Value, len(members))
		for i, reply := range replies {
			if lists[i] = reply.Body; reply.Kind != jsonrpc.Result {
				lists[i] = members[i].server.Known(kind)
			}
		}
		g.tables[kind].complete = true
		then(g.merge(kind, members, lists))
	})
}

// refresh brings a table up to date with what is known, without asking any server.
func (g *gateway) refresh(kind mcp.List) {
	lists, complete := make([]jsonrpc.Value, len(g.members)), true
	for i, m := range g.members {
		lists[i] = m.server.Known(kind)
		complete = complete && (lists[i] != nil || m.server.HandshakeResult() != nil && !m.declares(kind.Capability()))
	}
	if t := &g.tables[kind]; t.complete || complete || !g.options.Bare && kind < mcp.Resources {
		t.complete = t.complete || complete
		g.merge(kind, g.members, lists)
	}
}

// merge joins the servers' lists in the order of the configuration, and routes their names.
func (g *gateway) merge(kind mcp.List, members []*member, lists []jsonrpc.Value) []entry {
	var entries []entry
	for i, m := range members {
		for item := range lists[i].Get(kind.Field()).Items() {
			// One bad item must not cost the client all the others.
			if before, name, after := item.Cut(kind.Key()); name.IsString() {
				e := entry{route: route{member: m, name: name}, before: before, after: after, own: name.Text()}
				if e.shown = e.own; kind < mcp.Resources && !g.options.Bare {
					e.shown = m.prefixed(e.own)
				}
				entries = append(entries, e)
			}
		}
	}
	t := &g.tables[kind]
	if t.collisions = nil; t.routes == nil {
		t.routes = make(map[string]route, len(entries))
	}
	// A name that is changed to avoid one collision may meet another, and then takes its hash.
	for range 2 {
		if !g.separate(kind, entries) {
			break
		}
	}
	// Of a name that its server lists twice, the first counts.
	placed := make(map[string]bool, len(entries))
	return slices.DeleteFunc(entries, func(e entry) bool {
		twice := placed[e.shown]
		if !twice {
			placed[e.shown], t.routes[e.shown] = true, route{member: e.member, name: e.name.Clone()}
		}
		return twice
	})
}

// listResult writes a merged list into result, in one pass since it may be megabytes long.
func listResult(result jsonrpc.Value, kind mcp.List, entries []entry, last jsonrpc.Value) jsonrpc.Value {
	head, _, tail := result.Set(jsonrpc.Null, kind.Field()).Cut(kind.Field())
	size := len(head) + len(last) + len(tail) + 2
	for _, e := range entries {
		size += len(e.before) + len(e.shown) + len(e.after) + 3
	}
	out := append(append(make(jsonrpc.Value, 0, size), head...), '[')
	for _, e := range entries {
		if e.shown != e.own {
			e.name = jsonrpc.String(e.shown)
		}
		out = append(append(append(append(out, e.before...), e.name...), e.after...), ',')
	}
	out = bytes.TrimSuffix(append(out, last...), []byte(","))
	return append(append(out, ']'), tail...)
}

// separate renames the entries whose name several servers claim, and reports whether there were any.
func (g *gateway) separate(kind mcp.List, entries []entry) bool {
	first := make(map[string]*member, len(entries)+1)
	if kind == mcp.Tools {
		first[upstream.StatusTool] = nil
	}
	contested := map[string][]*entry{}
	for _, e := range entries {
		if owner, claimed := first[e.shown]; !claimed {
			first[e.shown] = e.member
		} else if owner != e.member {
			contested[e.shown] = nil
		}
	}
	var names []string
	for i := range entries {
		e := &entries[i]
		if claims, is := contested[e.shown]; is {
			if contested[e.shown] = append(claims, e); claims == nil {
				names = append(names, e.shown)
			}
		}
	}
	for _, name := range names {
		g.collide(kind, name, contested[name])
	}
	return len(names) > 0
}

func (g *gateway) collide(kind mcp.List, name string, claims []*entry) {
	var owners, choices []string
	if kind == mcp.Tools && name == upstream.StatusTool {
		owners = append(owners, "preheat")
	}
	for _, e := range claims {
		switch {
		case kind >= mcp.Resources:
			e.shown = e.member.aliasPrefix() + e.own
		case e.shown == e.own:
			e.shown = e.member.prefixed(e.own)
		default:
			e.shown = e.member.unique(e.own)
		}
		owners, choices = append(owners, fmt.Sprintf("%q", e.member.name)), append(choices, e.shown)
	}
	t := &g.tables[kind]
	t.routes[name] = route{choices: choices}
	said := fmt.Sprintf("%s both have %q, so it is offered as %s",
		strings.Join(owners, " and "), name, strings.Join(choices, " and "))
	if t.collisions = append(t.collisions, said); !g.warned[said] {
		g.warned[said] = true
		for _, e := range claims {
			e.member.server.Journal.Eventf("collision: %s", said)
		}
		if g.options.Warn != nil && kind < mcp.Resources {
			g.options.Warn("collision: " + said)
		}
	}
}
