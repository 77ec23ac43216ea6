package handshake

import (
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

// Skipped reports whether the client made no handshake, and began with another legacy request.
func (r Request) Skipped() bool { return r.Era == 0 }

// In returns the same client's request in the newest version of an era.
func (r Request) In(era mcp.Era) Request {
	version := mcp.LatestLegacy
	if era == mcp.Modern {
		version = mcp.LatestModern
	}
	return NewRequest(version, r.Capabilities(), r.ClientInfo())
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
