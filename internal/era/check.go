package era

import (
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// CheckMeta refuses a modern request whose _meta does not say who is asking.
func CheckMeta(m wire.Message, meta wire.Value) (refusal wire.Message, ok bool) {
	switch level := meta.Get(protocol.MetaLogLevel); {
	case !meta.Get(protocol.MetaVersion).IsString():
		return invalidMeta(m, protocol.MetaVersion), false
	case !meta.Get(protocol.MetaCapabilities).IsObject():
		return invalidMeta(m, protocol.MetaCapabilities), false
	case level.Present() && severity(level) == 0:
		return invalidMeta(m, protocol.MetaLogLevel), false
	}
	return wire.Message{}, true
}

func invalidMeta(m wire.Message, key string) wire.Message {
	return wire.NewError(m.ID, wire.CodeInvalidParams, "params._meta has no valid "+key, nil)
}

// CheckServed refuses a modern request in an unknown version, or for a method that the era removed.
func CheckServed(m wire.Message, meta wire.Value) (refusal wire.Message, ok bool) {
	if asked := meta.Get(protocol.MetaVersion); !asked.Is(protocol.LatestModern) {
		return wire.NewError(m.ID, protocol.CodeUnsupportedVersion, "Unsupported protocol version",
			wire.Object(wire.F("supported", supportedVersions()), wire.F("requested", asked))), false
	}
	switch m.Method {
	case protocol.Initialize, protocol.Ping, protocol.SetLevel, protocol.Subscribe, protocol.Unsubscribe:
		return protocol.NoSuchMethod(m.ID), false
	}
	return wire.Message{}, true
}

func supportedVersions() wire.Value { return wire.Array(wire.String(protocol.LatestModern)) }
