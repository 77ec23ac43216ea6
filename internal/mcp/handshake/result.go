package handshake

import (
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// ServerInfo returns the server's name and version from its answer to either kind of handshake.
func ServerInfo(result jsonrpc.Value) jsonrpc.Value {
	if info := result.Get("serverInfo"); info != nil {
		return info
	}
	return result.Get(mcp.Meta, mcp.MetaServerInfo)
}

// IsModernAnswer reports whether a reply to server/discover shows a modern server.
// Any other reply, or none, means a legacy one.
func IsModernAnswer(reply jsonrpc.Message) bool {
	return (reply.Kind == jsonrpc.Result && reply.Body.Get("supportedVersions").IsArray() ||
		reply.Code() == mcp.CodeUnsupportedVersion) && !OffersOnlyLegacy(reply)
}

// OffersOnlyLegacy reports whether a reply to server/discover lists versions, none of them modern.
// That is how the Go SDK's server refuses when it keeps sessions.
func OffersOnlyLegacy(reply jsonrpc.Message) bool {
	versions := reply.Body.Get("supportedVersions")
	if reply.Code() == mcp.CodeUnsupportedVersion {
		versions = reply.Body.Get("data", "supported")
	}
	listed := slices.Collect(versions.Items())
	return len(listed) > 0 && !slices.ContainsFunc(listed, func(v jsonrpc.Value) bool { return v.Text() >= mcp.LatestModern })
}

// Result makes the answer to a handshake, for a server that preheat speaks for.
func Result(request Request, capabilities, info jsonrpc.Value) jsonrpc.Value {
	if request.Era == mcp.Modern {
		return mcp.Modern.Unconfirmed(jsonrpc.Object(jsonrpc.F("supportedVersions", jsonrpc.Array(jsonrpc.String(mcp.LatestModern))),
			jsonrpc.F("capabilities", capabilities), jsonrpc.F(mcp.Meta, jsonrpc.Object(jsonrpc.F(mcp.MetaServerInfo, info)))))
	}
	return jsonrpc.Object(jsonrpc.F("protocolVersion", jsonrpc.String(mcp.NegotiateLegacy(request.Version()))),
		jsonrpc.F("capabilities", capabilities), jsonrpc.F("serverInfo", info))
}

// Supports reports whether a result of server/discover names a protocol version.
func Supports(discovered jsonrpc.Value, version string) bool {
	for supported := range discovered.Get("supportedVersions").Items() {
		if supported.Is(version) {
			return true
		}
	}
	return false
}
