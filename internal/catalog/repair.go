package catalog

import (
	"cmp"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// RepairOpening mends what would make a strict client drop a working server, and names each repair.
func RepairOpening(result wire.Value, opening protocol.Opening, server string) (_ wire.Value, repairs []string) {
	mend := func(what string, value wire.Value, path ...string) {
		result, repairs = result.Set(value, path...), append(repairs, what)
	}
	if !result.Get("capabilities").IsObject() {
		mend("missing capabilities", wire.Object(wire.F("tools", wire.EmptyObject)), "capabilities")
	}
	if opening.Era != protocol.Legacy {
		return result, repairs
	}
	if !result.Get("serverInfo", "name").IsString() {
		mend("missing serverInfo.name", wire.String(server), "serverInfo", "name")
	}
	if version := result.Get("serverInfo", "version"); !version.IsString() {
		var number string
		if version.IsNumber() {
			number = string(version)
		}
		mend("missing serverInfo.version", wire.String(cmp.Or(number, "0")), "serverInfo", "version")
	}
	if given := result.Get("protocolVersion").Text(); !protocol.IsLegacyVersion(given) && (given != opening.Version() || given == "") {
		mend("unknown protocolVersion", wire.String(protocol.NegotiateLegacy(opening.Version())), "protocolVersion")
	}
	return result, repairs
}

// RepairTools gives an inputSchema to the tools that lack one, and returns their names.
func RepairTools(result wire.Value) (_ wire.Value, repaired []string) {
	tools := Answer{Body: result}.Items(protocol.Tools)
	for i, tool := range tools {
		if tool.IsObject() && !tool.Get("inputSchema").Present() {
			tools[i] = tool.Set(wire.Value(`{"type":"object"}`), "inputSchema")
			repaired = append(repaired, tool.Get("name").Text())
		}
	}
	if repaired == nil {
		return result, nil
	}
	return result.Set(wire.Array(tools...), protocol.Tools.Field()), repaired
}
