package session

import (
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// standardCapabilities are always declared, since a server that has yet to answer may have any of them.
const standardCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}`

// tasksExtension is not offered with several servers, because a task's id does not say whose it is.
const tasksExtension = "io.modelcontextprotocol/tasks"

// extensionGroups are the capabilities under which a server declares what MCP itself does not define.
var extensionGroups = [...]string{"experimental", "extensions"}

// mergeCapabilities returns what the gateway declares to a client for servers that declared these.
func mergeCapabilities(declared []jsonrpc.Value, client mcp.Client) jsonrpc.Value {
	merged := jsonrpc.Value(standardCapabilities)
	if len(declared) == 1 {
		// Every request that the gateway does not know goes to a lone server, so all that it declares holds.
		for name, value := range declared[0].Members() {
			merged = setIfAbsent(merged, value, name.Text())
		}
	}
	for _, capabilities := range declared {
		for _, e := range extensionsOf(capabilities) {
			merged = setIfAbsent(merged, e.settings, e.group, e.name)
		}
	}
	if client.ListCache != "" {
		// The client would keep a list that lacks a late server for its later sessions.
		merged = merged.Set(jsonrpc.Value(`{"cacheable":false}`), "experimental", client.ListCache)
	}
	return merged
}

func setIfAbsent(object, value jsonrpc.Value, path ...string) jsonrpc.Value {
	if object.Get(path...) != nil {
		return object
	}
	return object.Set(value, path...)
}

// An extension is a capability that MCP itself does not define.
type extension struct {
	group, name string
	settings    jsonrpc.Value
}

// extensionsOf returns the extensions among a server's capabilities that work beside other servers.
func extensionsOf(capabilities jsonrpc.Value) []extension {
	var all []extension
	for _, group := range extensionGroups {
		for name, settings := range capabilities.Get(group).Members() {
			if !name.Is(tasksExtension) {
				all = append(all, extension{group, name.Text(), settings})
			}
		}
	}
	return all
}

// defines reports whether a method is named after the extension, as "ui/open" is after
// "io.modelcontextprotocol/ui" and "notifications/acme/chat/typing" after "acme/chat".
func (e extension) defines(method string) bool {
	method = strings.TrimPrefix(method, "notifications/") + "/"
	_, short, _ := strings.Cut(e.name, "/")
	return strings.HasPrefix(method, e.name+"/") || short != "" && strings.HasPrefix(method, short+"/")
}

// withExtension returns the members that declare an extension which passes a test.
func (all members) withExtension(test func(extension) bool) members {
	return all.where(func(m *member) bool {
		for _, e := range extensionsOf(m.server.HandshakeResult().Get("capabilities")) {
			if test(e) {
				return true
			}
		}
		return false
	})
}

// meantBy returns the members whose extension defines a method, or all if none does.
func (all members) meantBy(method string) members {
	definers := all.withExtension(func(e extension) bool { return e.defines(method) })
	if definers == nil {
		return all
	}
	return definers
}

// withoutTasks keeps a server from answering a modern request with a task.
func withoutTasks(m jsonrpc.Message) jsonrpc.Message {
	path := []string{mcp.Meta, mcp.MetaCapabilities, "extensions", tasksExtension}
	if m.Body.Get(path...) != nil {
		m.Body = m.Body.Set(nil, path...)
	}
	return m
}
