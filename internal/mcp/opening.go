package mcp

import (
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// An Era is a family of protocol versions.
type Era uint8

// The eras. The zero Era belongs to a client that skipped both openings.
const (
	Legacy Era = iota + 1 // opens with initialize
	Modern                // every request stands alone
)

// Finish marks a result that preheat made as complete, as the modern era demands.
func (e Era) Finish(result jsonrpc.Value) jsonrpc.Value {
	if e != Modern {
		return result
	}
	return result.Set(jsonrpc.String("complete"), "resultType")
}

// Unconfirmed marks a cacheable result as stale at once, in the era that has such hints.
func (e Era) Unconfirmed(result jsonrpc.Value) jsonrpc.Value {
	if e != Modern {
		return result
	}
	if result = e.Finish(result).Set(jsonrpc.Int(0), "ttlMs"); result.Get("cacheScope") == nil {
		result = result.Set(jsonrpc.String("private"), "cacheScope")
	}
	return result
}

// An Opening is how a client introduced itself.
type Opening struct {
	Era    Era
	Params jsonrpc.Value // of initialize, or of server/discover
}

// NewOpening makes the opening of a client with these capabilities and this clientInfo.
func NewOpening(version string, capabilities, info jsonrpc.Value) Opening {
	if version < LatestModern {
		return Opening{Legacy, jsonrpc.Object(
			jsonrpc.F("protocolVersion", jsonrpc.String(version)), jsonrpc.F("capabilities", capabilities), jsonrpc.F("clientInfo", info))}
	}
	return Opening{Modern, jsonrpc.Object(jsonrpc.F(Meta, jsonrpc.Object(
		jsonrpc.F(MetaVersion, jsonrpc.String(version)), jsonrpc.F(MetaCapabilities, capabilities), jsonrpc.F(MetaClientInfo, info))))}
}

// OpeningOf returns the opening that a request is or, in the modern era, implies. It owns its bytes.
func OpeningOf(m jsonrpc.Message) Opening {
	if m.Method == Initialize {
		return Opening{Legacy, m.Body.Clone()}
	}
	meta := m.Body.Get(Meta)
	if m.Method != Discover && meta.Get(MetaVersion) == nil {
		return Opening{}
	}
	return Opening{Modern, jsonrpc.Object(jsonrpc.F(Meta, jsonrpc.Object(jsonrpc.F(MetaVersion, meta.Get(MetaVersion)),
		jsonrpc.F(MetaCapabilities, meta.Get(MetaCapabilities)), jsonrpc.F(MetaClientInfo, meta.Get(MetaClientInfo)))))}
}

// Request returns the opening as a request.
func (o Opening) Request(id jsonrpc.Value) jsonrpc.Message {
	if o.Era == Modern {
		return jsonrpc.NewRequest(id, Discover, o.Params)
	}
	return jsonrpc.NewRequest(id, Initialize, o.Params)
}

// BareParams returns the params of a request that has none of its own.
func (o Opening) BareParams() jsonrpc.Value {
	if o.Era == Modern {
		return o.Params
	}
	return nil
}

// Version returns the protocol version that the client asked for.
func (o Opening) Version() string { return o.field("protocolVersion", MetaVersion).Text() }

// Capabilities returns what the client declared.
func (o Opening) Capabilities() jsonrpc.Value { return o.field("capabilities", MetaCapabilities) }

// ClientInfo returns the client's name and version, as it gave them.
func (o Opening) ClientInfo() jsonrpc.Value { return o.field("clientInfo", MetaClientInfo) }

// Client returns the client's name.
func (o Opening) Client() string { return o.ClientInfo().Get("name").Text() }

func (o Opening) field(legacy, modern string) jsonrpc.Value {
	if o.Era == Modern {
		return o.Params.Get(Meta, modern)
	}
	return o.Params.Get(legacy)
}

// ServerInfo returns the server's name and version from its answer to either opening.
func ServerInfo(result jsonrpc.Value) jsonrpc.Value {
	if info := result.Get("serverInfo"); info != nil {
		return info
	}
	return result.Get(Meta, MetaServerInfo)
}

// IsModernAnswer reports whether a reply to server/discover shows a modern server.
// Any other reply, or none, means a legacy one.
func IsModernAnswer(reply jsonrpc.Message) bool {
	return (reply.Kind == jsonrpc.Result && reply.Body.Get("supportedVersions").IsArray() ||
		reply.Code() == CodeUnsupportedVersion) && !OffersOnlyLegacy(reply)
}

// OffersOnlyLegacy reports whether a reply to server/discover lists versions, none of them modern.
// That is how the Go SDK's server refuses when it keeps sessions.
func OffersOnlyLegacy(reply jsonrpc.Message) bool {
	versions := reply.Body.Get("supportedVersions")
	if reply.Code() == CodeUnsupportedVersion {
		versions = reply.Body.Get("data", "supported")
	}
	listed := slices.Collect(versions.Items())
	return len(listed) > 0 && !slices.ContainsFunc(listed, func(v jsonrpc.Value) bool { return v.Text() >= LatestModern })
}

// Welcome makes the answer to an opening, for a server that preheat speaks for.
func Welcome(opening Opening, capabilities, info jsonrpc.Value) jsonrpc.Value {
	if opening.Era == Modern {
		return Modern.Unconfirmed(jsonrpc.Object(jsonrpc.F("supportedVersions", jsonrpc.Array(jsonrpc.String(LatestModern))),
			jsonrpc.F("capabilities", capabilities), jsonrpc.F(Meta, jsonrpc.Object(jsonrpc.F(MetaServerInfo, info)))))
	}
	return jsonrpc.Object(jsonrpc.F("protocolVersion", jsonrpc.String(NegotiateLegacy(opening.Version()))),
		jsonrpc.F("capabilities", capabilities), jsonrpc.F("serverInfo", info))
}
