package mcp

import "github.com/preheat-mcp/preheat/internal/jsonrpc"

// A List is one of the four things that a server can list. Range over them with `for l := range Lists`.
type List uint8

// The lists, and their number. Their order means nothing.
const (
	Tools List = iota
	Prompts
	Resources
	Templates
	Lists
)

// AnnouncedLists are the lists that have a capability and a notification of their own.
// Templates share those of Resources.
var AnnouncedLists = [...]List{Tools, Prompts, Resources}

var lists = [Lists]struct {
	method, field, capability, key, changed string
	byURI                                   bool
}{
	Tools:     {listTools, "tools", "tools", "name", toolsChanged, false},
	Prompts:   {listPrompts, "prompts", "prompts", "name", promptsChanged, false},
	Resources: {listResources, "resources", "resources", "uri", resourcesChanged, true},
	Templates: {listTemplates, "resourceTemplates", "resources", "uriTemplate", resourcesChanged, true},
}

// ListOf returns the list that a method asks for.
func ListOf(method string) (List, bool) {
	row := Lookup(method)
	return row.List, row.Kind == KindList
}

// ChangeOf returns the list whose change a notification announces. See also [List.Group].
func ChangeOf(method string) (List, bool) {
	row := Lookup(method)
	return row.List, row.Kind == KindListChanged
}

// Method returns the request that fetches the list.
func (l List) Method() string { return lists[l].method }

// Field returns the member of the result that holds the items.
func (l List) Field() string { return lists[l].field }

// Capability returns the server capability that declares the list.
func (l List) Capability() string { return lists[l].capability }

// Key returns the member that identifies an item.
func (l List) Key() string { return lists[l].key }

// ByURI reports whether items are known by a URI or a template of one. Otherwise they have names.
func (l List) ByURI() bool { return lists[l].byURI }

// Changed returns the notification that announces a change.
func (l List) Changed() string { return lists[l].changed }

// Group returns the lists that [List.Changed] stands for, l among them.
func (l List) Group() []List {
	var group []List
	for other := range Lists {
		if other.Changed() == l.Changed() {
			group = append(group, other)
		}
	}
	return group
}

// Filter returns the member of a listen's notifications that asks for [List.Changed].
func (l List) Filter() string { return l.Capability() + "ListChanged" }

// Result makes a result that holds these items.
func (l List) Result(items ...jsonrpc.Value) jsonrpc.Value {
	return jsonrpc.Object(jsonrpc.F(l.Field(), jsonrpc.Array(items...)))
}
