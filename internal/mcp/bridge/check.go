package bridge

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// CheckMeta refuses a modern request whose _meta does not say who is asking.
func CheckMeta(m jsonrpc.Message, meta jsonrpc.Value) (refusal jsonrpc.Message, ok bool) {
	switch level := meta.Get(mcp.MetaLogLevel); {
	case !meta.Get(mcp.MetaVersion).IsString():
		return invalidMeta(m, mcp.MetaVersion), false
	case !meta.Get(mcp.MetaCapabilities).IsObject():
		return invalidMeta(m, mcp.MetaCapabilities), false
	case level.Present() && mcp.LogLevelOf(level) == 0:
		return invalidMeta(m, mcp.MetaLogLevel), false
	}
	return jsonrpc.Message{}, true
}

func invalidMeta(m jsonrpc.Message, key string) jsonrpc.Message {
	return jsonrpc.NewError(m.ID, jsonrpc.CodeInvalidParams, "params._meta has no valid "+key, nil)
}

// CheckServed refuses a modern request in an unknown version, or for a method that the era removed.
func CheckServed(m jsonrpc.Message, meta jsonrpc.Value) (refusal jsonrpc.Message, ok bool) {
	if asked := meta.Get(mcp.MetaVersion); !asked.Is(mcp.LatestModern) {
		return jsonrpc.NewError(m.ID, mcp.CodeUnsupportedVersion, "Unsupported protocol version",
			jsonrpc.Object(jsonrpc.F("supported", supportedVersions()), jsonrpc.F("requested", asked))), false
	}
	if !mcp.Lookup(m.Method).In(mcp.Modern) {
		return mcp.NoSuchMethod(m.ID), false
	}
	return jsonrpc.Message{}, true
}

func supportedVersions() jsonrpc.Value { return jsonrpc.Array(jsonrpc.String(mcp.LatestModern)) }
