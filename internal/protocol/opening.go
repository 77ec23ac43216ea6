package protocol

import (
	"slices"

	"github.com/preheat-mcp/preheat/internal/wire"
)

// An Era is a family of protocol versions.
type Era uint8

// The eras. The zero Era belongs to a client that skipped both openings.
const (
	Legacy Era = iota + 1 // opens with initialize
	Modern                // every request stands alone
)

// Finish marks a result that preheat made as complete, as the modern era demands.
func (e Era) Finish(result wire.Value) wire.Value {
	if e != Modern {
		return result
	}
	return result.Set(wire.String("complete"), "resultType")
}

// Unconfirmed marks a cacheable result as stale at once, in the era that has such hints.
func (e Era) Unconfirmed(result wire.Value) wire.Value {
	if e != Modern {
		return result
	}
	if result = e.Finish(result).Set(wire.Int(0), "ttlMs"); result.Get("cacheScope") == nil {
		result = result.Set(wire.String("private"), "cacheScope")
	}
	return result
}

// An Opening is how a client introduced itself.
type Opening struct {
	Era    Era
	Params wire.Value // of initialize, or of server/discover
}

// NewOpening makes the opening of a client with these capabilities and this clientInfo.
func NewOpening(version string, capabilities, info wire.Value) Opening {
	if version < LatestModern {
		return Opening{Legacy, wire.Object(
			wire.F("protocolVersion", wire.String(version)), wire.F("capabilities", capabilities), wire.F("clientInfo", info))}
	}
	return Opening{Modern, wire.Object(wire.F(Meta, wire.Object(
		wire.F(MetaVersion, wire.String(version)), wire.F(MetaCapabilities, capabilities), wire.F(MetaClientInfo, info))))}
}

// OpeningOf returns the opening that a request is or, in the modern era, implies. It owns its bytes.
func OpeningOf(m wire.Message) Opening {
	if m.Method == Initialize {
		return Opening{Legacy, m.Body.Clone()}
	}
	meta := m.Body.Get(Meta)
	if m.Method != Discover && meta.Get(MetaVersion) == nil {
		return Opening{}
	}
	return Opening{Modern, wire.Object(wire.F(Meta, wire.Object(wire.F(MetaVersion, meta.Get(MetaVersion)),
		wire.F(MetaCapabilities, meta.Get(MetaCapabilities)), wire.F(MetaClientInfo, meta.Get(MetaClientInfo)))))}
}

// Request returns the opening as a request.
func (o Opening) Request(id wire.Value) wire.Message {
	if o.Era == Modern {
		return wire.NewRequest(id, Discover, o.Params)
	}
	return wire.NewRequest(id, Initialize, o.Params)
}

// BareParams returns the params of a request that has none of its own.
func (o Opening) BareParams() wire.Value {
	if o.Era == Modern {
		return o.Params
	}
	return nil
}

// Version returns the protocol version that the client asked for.
func (o Opening) Version() string { return o.field("protocolVersion", MetaVersion).Text() }

// Capabilities returns what the client declared.
func (o Opening) Capabilities() wire.Value { return o.field("capabilities", MetaCapabilities) }

// ClientInfo returns the client's name and version, as it gave them.
func (o Opening) ClientInfo() wire.Value { return o.field("clientInfo", MetaClientInfo) }

// Client returns the client's name.
func (o Opening) Client() string { return o.ClientInfo().Get("name").Text() }

func (o Opening) field(legacy, modern string) wire.Value {
	if o.Era == Modern {
		return o.Params.Get(Meta, modern)
	}
	return o.Params.Get(legacy)
}

// ServerInfo returns the server's name and version from its answer to either opening.
func ServerInfo(result wire.Value) wire.Value {
	if info := result.Get("serverInfo"); info != nil {
		return info
	}
	return result.Get(Meta, MetaServerInfo)
}

// IsModernAnswer reports whether a reply to server/discover shows a modern server.
// Any other reply, or none, means a legacy one.
func IsModernAnswer(reply wire.Message) bool {
	return (reply.Kind == wire.Result && reply.Body.Get("supportedVersions").IsArray() ||
		reply.Code() == CodeUnsupportedVersion) && !OffersOnlyLegacy(reply)
}

// OffersOnlyLegacy reports whether a reply to server/discover lists versions, none of them modern.
// That is how the Go SDK's server refuses when it keeps sessions.
func OffersOnlyLegacy(reply wire.Message) bool {
	versions := reply.Body.Get("supportedVersions")
	if reply.Code() == CodeUnsupportedVersion {
		versions = reply.Body.Get("data", "supported")
	}
	listed := slices.Collect(versions.Items())
	return len(listed) > 0 && !slices.ContainsFunc(listed, func(v wire.Value) bool { return v.Text() >= LatestModern })
}

// Welcome makes the answer to an opening, for a server that preheat speaks for.
func Welcome(opening Opening, capabilities, info wire.Value) wire.Value {
	if opening.Era == Modern {
		return Modern.Unconfirmed(wire.Object(wire.F("supportedVersions", wire.Array(wire.String(LatestModern))),
			wire.F("capabilities", capabilities), wire.F(Meta, wire.Object(wire.F(MetaServerInfo, info)))))
	}
	return wire.Object(wire.F("protocolVersion", wire.String(NegotiateLegacy(opening.Version()))),
		wire.F("capabilities", capabilities), wire.F("serverInfo", info))
}
