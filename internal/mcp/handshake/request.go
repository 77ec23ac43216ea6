package handshake

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Request is how a client introduced itself.
type Request struct {
	Era    mcp.Era
	Params jsonrpc.Value // of initialize, or of server/discover
}

// NewRequest makes the handshake of a client with these capabilities and this clientInfo.
func NewRequest(version string, capabilities, info jsonrpc.Value) Request {
	if version < mcp.LatestModern {
		return Request{mcp.Legacy, jsonrpc.Object(
			jsonrpc.F("protocolVersion", jsonrpc.String(version)), jsonrpc.F("capabilities", capabilities), jsonrpc.F("clientInfo", info))}
	}
	return Request{mcp.Modern, jsonrpc.Object(jsonrpc.F(mcp.Meta, jsonrpc.Object(
		jsonrpc.F(mcp.MetaVersion, jsonrpc.String(version)), jsonrpc.F(mcp.MetaCapabilities, capabilities), jsonrpc.F(mcp.MetaClientInfo, info))))}
}

// RequestOf returns the handshake that a request is or, in the modern era, implies. It owns its bytes.
func RequestOf(m jsonrpc.Message) Request {
	if m.Method == mcp.Initialize {
		return Request{mcp.Legacy, m.Body.Clone()}
	}
	meta := m.Body.Get(mcp.Meta)
	if m.Method != mcp.Discover && meta.Get(mcp.MetaVersion) == nil {
		return Request{}
	}
	return Request{mcp.Modern, jsonrpc.Object(jsonrpc.F(mcp.Meta, jsonrpc.Object(jsonrpc.F(mcp.MetaVersion, meta.Get(mcp.MetaVersion)),
		jsonrpc.F(mcp.MetaCapabilities, meta.Get(mcp.MetaCapabilities)), jsonrpc.F(mcp.MetaClientInfo, meta.Get(mcp.MetaClientInfo)))))}
}

// Message returns the request as it is sent.
func (r Request) Message(id jsonrpc.Value) jsonrpc.Message {
	if r.Era == mcp.Modern {
		return jsonrpc.NewRequest(id, mcp.Discover, r.Params)
	}
	return jsonrpc.NewRequest(id, mcp.Initialize, r.Params)
}

// BareParams returns the params of a request that has none of its own.
func (r Request) BareParams() jsonrpc.Value {
	if r.Era == mcp.Modern {
		return r.Params
	}
	return nil
}

// Version returns the protocol version that the client asked for.
func (r Request) Version() string { return r.field("protocolVersion", mcp.MetaVersion).Text() }

// Capabilities returns what the client declared.
func (r Request) Capabilities() jsonrpc.Value { return r.field("capabilities", mcp.MetaCapabilities) }

// ClientInfo returns the client's name and version, as it gave them.
func (r Request) ClientInfo() jsonrpc.Value { return r.field("clientInfo", mcp.MetaClientInfo) }

// Client returns the client's name.
func (r Request) Client() string { return r.ClientInfo().Get("name").Text() }

func (r Request) field(legacy, modern string) jsonrpc.Value {
	if r.Era == mcp.Modern {
		return r.Params.Get(mcp.Meta, modern)
	}
	return r.Params.Get(legacy)
}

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

// DiscoverTimeout is how long a server may ignore server/discover before it is taken for a legacy one.
const DiscoverTimeout = 3 * time.Second
