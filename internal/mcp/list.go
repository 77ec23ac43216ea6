package mcp

import (
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// A List is one of the four things that a server can list. Range over them with `for l := range Lists`.
type List uint8

// The lists, and their number.
const (
	Tools List = iota
	Prompts
	Resources
	Templates
	Lists
)

var lists = [Lists]struct{ method, field, capability, key string }{
	Tools:     {"tools/list", "tools", "tools", "name"},
	Prompts:   {"prompts/list", "prompts", "prompts", "name"},
	Resources: {"resources/list", "resources", "resources", "uri"},
	Templates: {"resources/templates/list", "resourceTemplates", "resources", "uriTemplate"},
}

// ListOf returns the list that a method asks for.
func ListOf(method string) (List, bool) {
	for l := range Lists {
		if method == l.Method() {
			return l, true
		}
	}
	return 0, false
}

// ChangeOf returns the list whose change a notification announces. Resources stands for Templates too.
func ChangeOf(method string) (List, bool) {
	for l := range Templates {
		if method == "notifications/"+l.Capability()+"/list_changed" {
			return l, true
		}
	}
	return 0, false
}

// Method returns the request that fetches the list.
func (l List) Method() string { return lists[l].method }

// Field returns the member of the result that holds the items.
func (l List) Field() string { return lists[l].field }

// Capability returns the server capability that declares the list.
func (l List) Capability() string { return lists[l].capability }

// Key returns the member that identifies an item.
func (l List) Key() string { return lists[l].key }

// Changed returns the notification that announces a change.
func (l List) Changed() string { return "notifications/" + l.Capability() + "/list_changed" }

// Filter returns the member of a listen's notifications that asks for [List.Changed].
func (l List) Filter() string { return l.Capability() + "ListChanged" }

// Result makes a result that holds these items.
func (l List) Result(items ...jsonrpc.Value) jsonrpc.Value {
	return jsonrpc.Object(jsonrpc.F(l.Field(), jsonrpc.Array(items...)))
}

// MaxPages is the most pages that one list may have.
const MaxPages = 1000

// Pages joins the pages of one list into one result.
type Pages struct {
	List List

	first   jsonrpc.Value
	items   []jsonrpc.Value
	keys    map[string]bool
	cursors map[string]bool
}

// Add takes the result of one page and returns the cursor of the next, or nil after the last.
func (p *Pages) Add(result jsonrpc.Value) (cursor jsonrpc.Value, err error) {
	result = result.Clone()
	if cursor = result.Get("nextCursor"); p.first == nil {
		if p.first = result; !cursor.Present() {
			return nil, nil
		}
		p.keys, p.cursors = map[string]bool{}, map[string]bool{}
	}
	for item := range result.Get(p.List.Field()).Items() {
		if key := string(item.Get(p.List.Key())); key == "" || !p.keys[key] {
			p.keys[key], p.items = true, append(p.items, item)
		}
	}
	if !cursor.Present() || p.cursors[string(cursor)] {
		return nil, nil
	}
	if p.cursors[string(cursor)] = true; len(p.cursors) >= MaxPages {
		return nil, fmt.Errorf("%s has more than the limit of %d pages", p.List.Method(), MaxPages)
	}
	return cursor, nil
}

// Result returns the whole list. One that came as one page is that page, byte for byte.
func (p *Pages) Result() jsonrpc.Value {
	if p.cursors == nil {
		return p.first
	}
	return p.first.Set(nil, "nextCursor").Set(jsonrpc.Array(p.items...), p.List.Field())
}
