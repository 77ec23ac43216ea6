package catalog

import (
	"cmp"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// RepairHandshake mends what would make a strict client drop a working server, and names each repair.
func RepairHandshake(result jsonrpc.Value, request handshake.Request, server string) (_ jsonrpc.Value, repairs []string) {
	mend := func(what string, value jsonrpc.Value, path ...string) {
		result = result.Set(value, path...)
		repairs = append(repairs, what)
	}
	if !result.Get("capabilities").IsObject() {
		mend("missing capabilities", jsonrpc.Object(jsonrpc.F("tools", jsonrpc.EmptyObject)), "capabilities")
	}
	if request.Era != mcp.Legacy {
		return result, repairs
	}
	if !result.Get("serverInfo", "name").IsString() {
		mend("missing serverInfo.name", jsonrpc.String(server), "serverInfo", "name")
	}
	if version := result.Get("serverInfo", "version"); !version.IsString() {
		var number string
		if version.IsNumber() {
			number = string(version)
		}
		mend("missing serverInfo.version", jsonrpc.String(cmp.Or(number, "0")), "serverInfo", "version")
	}
	given := result.Get("protocolVersion").Text()
	echoed := given != "" && given == request.Version()
	if !mcp.IsLegacyVersion(given) && !echoed {
		mend("unknown protocolVersion", jsonrpc.String(mcp.NegotiateLegacy(request.Version())), "protocolVersion")
	}
	return result, repairs
}

// RepairTools gives an inputSchema to the tools that lack one, and returns their names.
func RepairTools(result jsonrpc.Value) (_ jsonrpc.Value, repaired []string) {
	tools := Answer{Body: result}.Items(mcp.Tools)
	for i, tool := range tools {
		if tool.IsObject() && !tool.Get("inputSchema").Present() {
			tools[i] = tool.Set(jsonrpc.Value(`{"type":"object"}`), "inputSchema")
			repaired = append(repaired, tool.Get("name").Text())
		}
	}
	if repaired == nil {
		return result, nil
	}
	return result.Set(jsonrpc.Array(tools...), mcp.Tools.Field()), repaired
}
