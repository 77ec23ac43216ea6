// Package mcp is the vocabulary of MCP that a relay needs: method names, versions,
// the two eras and the four lists.
//
// Start with [Lookup]: what preheat knows about a method is one row of a table.
package mcp

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/version"
)

// Requests that a client sends.
const (
	Initialize   = "initialize"
	Discover     = "server/discover"
	Ping         = "ping"
	CallTool     = "tools/call"
	GetPrompt    = "prompts/get"
	ReadResource = "resources/read"
	Subscribe    = "resources/subscribe"
	Unsubscribe  = "resources/unsubscribe"
	Listen       = "subscriptions/listen"
	Complete     = "completion/complete"
	SetLevel     = "logging/setLevel"
)

// The methods of the lists, which other packages reach through [List].
const (
	listTools        = "tools/list"
	listPrompts      = "prompts/list"
	listResources    = "resources/list"
	listTemplates    = "resources/templates/list"
	toolsChanged     = "notifications/tools/list_changed"
	promptsChanged   = "notifications/prompts/list_changed"
	resourcesChanged = "notifications/resources/list_changed"
)

// Requests that a server sends.
const (
	ListRoots = "roots/list"
	Sample    = "sampling/createMessage"
	Elicit    = "elicitation/create"
)

// Notifications.
const (
	Initialized     = "notifications/initialized"
	Cancelled       = "notifications/cancelled"
	Progress        = "notifications/progress"
	LogMessage      = "notifications/message"
	RootsChanged    = "notifications/roots/list_changed"
	ResourceUpdated = "notifications/resources/updated"
	Acknowledged    = "notifications/subscriptions/acknowledged"
)

// Meta is the member of params and results that holds the keys below.
const Meta = "_meta"

// Keys in _meta.
const (
	MetaProgressToken = "progressToken"
	MetaVersion       = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities  = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo    = "io.modelcontextprotocol/clientInfo"
	MetaServerInfo    = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel      = "io.modelcontextprotocol/logLevel"
	MetaSubscription  = "io.modelcontextprotocol/subscriptionId"
	MetaMissing       = "preheat/missing"
)

// Error codes beyond those of JSON-RPC.
const (
	CodeUnknownResource    = -32002 // legacy only
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
	CodeURLElicitation     = -32042 // legacy only
)

// The newest version of each era. Versions are dates, so they compare as strings.
const (
	LatestLegacy = "2025-11-25"
	LatestModern = "2026-07-28"
)

// IsLegacyVersion reports whether version is a published one that opens with initialize.
func IsLegacyVersion(version string) bool {
	return version == LatestLegacy || version == "2025-06-18" || version == "2025-03-26" || version == "2024-11-05"
}

// NegotiateLegacy returns the version that preheat gives a client that asked for one.
func NegotiateLegacy(asked string) string {
	if IsLegacyVersion(asked) {
		return asked
	}
	return LatestLegacy
}

// Cancel makes the notification that cancels a request.
func Cancel(id jsonrpc.Value, reason string) jsonrpc.Message {
	return jsonrpc.NewNotification(Cancelled, jsonrpc.Object(jsonrpc.F("requestId", id), jsonrpc.F("reason", jsonrpc.String(reason))))
}

// TextBlock makes one item of a result's content.
func TextBlock(text string) jsonrpc.Value {
	return jsonrpc.Object(jsonrpc.F("type", jsonrpc.String("text")), jsonrpc.F("text", jsonrpc.String(text)))
}

// TextResult makes the result of a tool call that holds one text.
func TextResult(text string) jsonrpc.Value {
	return jsonrpc.Object(jsonrpc.F("content", jsonrpc.Array(TextBlock(text))))
}

// ToolError makes the result of a tool call that the model should read as a failure.
func ToolError(text string) jsonrpc.Value { return TextResult(text).Set(jsonrpc.True, "isError") }

// NoSuchMethod makes the reply to a request that is not served.
func NoSuchMethod(id jsonrpc.Value) jsonrpc.Message {
	return jsonrpc.NewError(id, jsonrpc.CodeMethodNotFound, "Method not found", nil)
}

// OwnInfo returns preheat's own clientInfo or serverInfo.
func OwnInfo() jsonrpc.Value {
	return jsonrpc.Object(jsonrpc.F("name", jsonrpc.String("preheat")), jsonrpc.F("version", jsonrpc.String(version.String())))
}
