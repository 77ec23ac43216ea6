package mcp

import "github.com/preheat-mcp/preheat/internal/jsonrpc"

// A Kind says how a proxy must treat a method.
type Kind uint8

// The kinds of method.
const (
	// KindOther is a method that only the server understands. It is relayed as it is.
	KindOther Kind = iota
	// KindHandshake opens a conversation.
	KindHandshake
	// KindPing shows that the other side is alive.
	KindPing
	// KindList asks for one of the four lists.
	KindList
	// KindItem is about one tool, prompt or resource, so a gateway routes it to that item's server.
	KindItem
	// KindSetting asks for something that lasts, so it is repeated to a server that was restarted.
	KindSetting
	// KindServerRequest is a request that a server sends to its client.
	KindServerRequest
	// KindListChanged is a notification that one of the lists has changed.
	KindListChanged
)

// A Method is all that preheat knows about one request or notification of MCP. Each is a row in [methods].
type Method struct {
	Name string
	Kind Kind
	Era  Era // the only era that has it, or 0 for both

	// List is the list that the method asks for or announces, or that its item is in.
	List List
	// Item is the path in the params to the name or URI of the item that the method is about.
	Item []string
	// Header is the member of the params that HTTP repeats in the Mcp-Name header.
	Header string

	// UsesState means that the answer can depend on what earlier calls left in the server's memory.
	UsesState bool
	// MayAskForInput means that a modern server may answer by asking the client for input first.
	MayAskForInput bool
	// Cacheable means that a modern result says how long it may be kept, and for whom.
	Cacheable bool
	// Capability is what a client must have declared to be sent this request.
	Capability string
}

// methods is searched in order, so the method of nearly every request comes first.
var methods = [...]Method{
	{Name: CallTool, Kind: KindItem, List: Tools, Item: []string{"name"}, Header: "name", UsesState: true, MayAskForInput: true},
	{Name: ReadResource, Kind: KindItem, List: Resources, Item: []string{"uri"}, Header: "uri", UsesState: true, MayAskForInput: true, Cacheable: true},
	{Name: GetPrompt, Kind: KindItem, List: Prompts, Item: []string{"name"}, Header: "name", UsesState: true, MayAskForInput: true},
	{Name: Complete, Kind: KindItem, List: Resources, Item: []string{"ref", "uri"}},

	{Name: Initialize, Kind: KindHandshake, Era: Legacy},
	{Name: Discover, Kind: KindHandshake, Era: Modern, Cacheable: true},
	{Name: Ping, Kind: KindPing, Era: Legacy},

	{Name: listTools, Kind: KindList, List: Tools, Cacheable: true},
	{Name: listPrompts, Kind: KindList, List: Prompts, Cacheable: true},
	{Name: listResources, Kind: KindList, List: Resources, Cacheable: true},
	{Name: listTemplates, Kind: KindList, List: Templates, Cacheable: true},

	{Name: SetLevel, Kind: KindSetting, Era: Legacy},
	{Name: Subscribe, Kind: KindSetting, Era: Legacy, List: Resources, Item: []string{"uri"}},
	{Name: Unsubscribe, Kind: KindSetting, Era: Legacy, List: Resources, Item: []string{"uri"}},
	{Name: Listen, Kind: KindSetting, Era: Modern},

	{Name: "tasks/get", Header: "taskId"},
	{Name: "tasks/update", Header: "taskId"},
	{Name: "tasks/result", Header: "taskId"},
	{Name: "tasks/cancel", Header: "taskId"},

	{Name: ListRoots, Kind: KindServerRequest, Capability: "roots"},
	{Name: Sample, Kind: KindServerRequest, Capability: "sampling"},
	{Name: Elicit, Kind: KindServerRequest, Capability: "elicitation"},

	{Name: toolsChanged, Kind: KindListChanged, List: Tools},
	{Name: promptsChanged, Kind: KindListChanged, List: Prompts},
	{Name: resourcesChanged, Kind: KindListChanged, List: Resources},
	{Name: Initialized, Era: Legacy},
	{Name: RootsChanged, Era: Legacy},
	{Name: Acknowledged, Era: Modern},
}

// unknownMethod stands for every method that has no row.
var unknownMethod Method

// Lookup returns the row of a method, which the caller must not change. One that has none is of [KindOther].
func Lookup(name string) *Method {
	for i := range methods {
		if methods[i].Name == name {
			return &methods[i]
		}
	}
	return &unknownMethod
}

// In reports whether an era has the method. A client that skipped the handshake counts as legacy.
func (m *Method) In(era Era) bool { return m.Era == 0 || (m.Era == Modern) == (era == Modern) }

// DescribesServer reports whether the method only asks what a server is and offers, so that sending it twice does no harm.
func (m *Method) DescribesServer() bool { return m.Kind == KindHandshake || m.Kind == KindList }

// Subject returns the list that a request names an item of, and the path to that name in its params.
// The path is nil if the method names no item.
func (m *Method) Subject(params jsonrpc.Value) (List, []string) {
	// A completion is the one request that can be about an item of either of two lists.
	if m.Name == Complete && params.Get("ref", "type").Is("ref/prompt") {
		return Prompts, []string{"ref", "name"}
	}
	return m.List, m.Item
}
