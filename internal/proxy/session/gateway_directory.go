package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
)

// A directory merges the servers' lists of one kind, and says whose each name or URI in the result is.
// It has no lock and does no I/O.
type directory struct {
	kind mcp.List
	bare bool

	routes map[string]route // for the items of the latest merge
	recent recentRoutes     // for items that have gone since, or that are on later pages
	views  views            // only tools have any
	notes  []note           // what the latest merge had to rename, mend or leave out
}

// A route leads to an item. One that has choices in place of a member is a name that several servers have.
type route struct {
	member  *member
	name    jsonrpc.Value // as the server has it
	choices []string
}

// A page is what one server listed.
type page struct {
	member *member
	result jsonrpc.Value
}

// An entry is an item on its way into a merged list.
type entry struct {
	member *member
	item   jsonrpc.Value
	name   jsonrpc.Value // as it stands in item
	meta   jsonrpc.Value // of a tool
	own    string        // the name as the server has it
	shown  string        // the name as the client is to have it
}

func (e *entry) route() route { return route{member: e.member, name: e.name.Clone()} }

// A note tells people of something that a merge had to do.
type note struct {
	topic string
	about members
	text  string
}

// The topics of notes.
const (
	topicCollision = "collision"
	topicLeftOut   = "left out"
	topicMended    = "mended"
)

// lookup returns the route for a name as the client has it. An item that has gone keeps its route
// for a while, so that a call to it reaches the server that can say why.
func (d *directory) lookup(name string) (route, bool) {
	if r, found := d.routes[name]; found {
		return r, true
	}
	return d.recent.get(name)
}

// merge joins the servers' lists in the order given, and routes their names.
func (d *directory) merge(pages []page, era mcp.Era) []entry {
	d.notes = nil
	var entries []entry
	for _, p := range pages {
		entries = d.appendEntries(entries, p, era)
	}
	previous := d.routes
	d.routes = make(map[string]route, len(entries))
	// A name that is changed to avoid one collision may meet another, and then it takes its hash.
	renamed := d.separate(entries)
	if renamed {
		d.separate(entries)
	}
	// Of a name that its server lists twice, the first counts.
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		repeated := d.routes[e.shown].member != nil
		if !repeated {
			d.routes[e.shown] = e.route()
		}
		return repeated
	})
	for name, r := range previous {
		if _, stays := d.routes[name]; !stays && r.member != nil {
			d.recent.put(name, r)
		}
	}
	d.views = indexViews(entries)
	return entries
}

// extend routes the items of a later page. The names of earlier pages stay as the client has them.
func (d *directory) extend(p page, era mcp.Era) []entry {
	entries := d.appendEntries(nil, p, era)
	for i := range entries {
		e := &entries[i]
		if r, taken := d.lookup(e.shown); taken && r.member != e.member {
			d.rename(e)
		}
		d.recent.put(e.shown, e.route())
	}
	return entries
}

// appendEntries adds the items of a page. It leaves out one that would cost the client all the others.
func (d *directory) appendEntries(entries []entry, p page, era mcp.Era) []entry {
	for item := range p.result.Get(d.kind.Field()).Items() {
		e := entry{member: p.member, item: item}
		usable := true
		if d.kind == mcp.Tools {
			usable = d.readTool(&e, era)
		} else {
			e.name = item.Get(d.kind.Key())
		}
		if !usable || !e.name.IsString() {
			continue
		}
		e.own = e.name.Text()
		e.shown = e.own
		if !d.bare && !d.kind.ByURI() && !isOnlyForViews(e.meta) {
			e.shown = p.member.prefixed(e.own)
		}
		entries = append(entries, e)
	}
	return entries
}

// readTool fills in an entry for a tool, and reports whether it can be offered.
func (d *directory) readTool(e *entry, era mcp.Era) bool {
	checked := checkTool(e.item, era)
	e.item = checked.tool
	e.name = checked.name
	e.meta = checked.meta
	describe := func(topic, what string) {
		text := fmt.Sprintf("the tool %q of %q, because %s", e.name.Text(), e.member.name, what)
		d.notes = append(d.notes, note{topic, members{e.member}, text})
	}
	if checked.fault != "" {
		describe(topicLeftOut, checked.fault)
		return false
	}
	if checked.mended != nil {
		describe(topicMended, strings.Join(checked.mended, " and "))
	}
	return true
}

// separate renames the entries whose name several servers claim, and reports whether there were any.
func (d *directory) separate(entries []entry) bool {
	firstOwner := make(map[string]*member, len(entries)+1)
	if d.kind == mcp.Tools {
		firstOwner[upstream.StatusTool] = nil
	}
	claims := map[string][]*entry{}
	var contested []string
	for _, e := range entries {
		owner, claimed := firstOwner[e.shown]
		_, known := claims[e.shown]
		switch {
		case !claimed:
			firstOwner[e.shown] = e.member
		case owner != e.member && !known:
			claims[e.shown] = nil
			contested = append(contested, e.shown)
		}
	}
	for i, e := range entries {
		if earlier, isContested := claims[e.shown]; isContested {
			claims[e.shown] = append(earlier, &entries[i])
		}
	}
	for _, name := range contested {
		d.resolveCollision(name, claims[name])
	}
	return contested != nil
}

// resolveCollision gives each claim a name of its own, and has the shared name list them.
func (d *directory) resolveCollision(name string, claims []*entry) {
	var (
		about           members
		owners, choices []string
	)
	if d.kind == mcp.Tools && name == upstream.StatusTool {
		owners = append(owners, "preheat")
	}
	for _, e := range claims {
		d.rename(e)
		about = append(about, e.member)
		owners = append(owners, fmt.Sprintf("%q", e.member.name))
		choices = append(choices, e.shown)
	}
	d.routes[name] = route{choices: choices}
	text := fmt.Sprintf("%s both have %q, so it is offered as %s", strings.Join(owners, " and "), name, strings.Join(choices, " and "))
	d.notes = append(d.notes, note{topicCollision, about, text})
}

// rename gives an entry the next more distinct form of its name.
func (d *directory) rename(e *entry) {
	switch {
	case d.kind.ByURI():
		e.shown = e.member.alias(e.own)
	case e.shown == e.own:
		e.shown = e.member.prefixed(e.own)
	default:
		e.shown = e.member.unique(e.own)
	}
}

// recentGeneration is how many routes to items outside the latest list are kept for certain.
// Some servers list new addresses each time, so there must be a limit.
const recentGeneration = 4096

// recentRoutes forgets its older half when the newer one is full.
type recentRoutes struct{ newer, older map[string]route }

func (rs *recentRoutes) put(name string, r route) {
	if rs.newer == nil || len(rs.newer) >= recentGeneration {
		rs.older = rs.newer
		rs.newer = map[string]route{}
	}
	rs.newer[name] = r
}

func (rs *recentRoutes) get(name string) (route, bool) {
	r, found := rs.newer[name]
	if !found {
		r, found = rs.older[name]
	}
	return r, found
}
