package catalog

import (
	"bytes"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// ChangedTools returns the tools in served that a call can no longer rely on, each with its
// definition in live, which is nil if the tool is gone. A change of wording is no change.
func ChangedTools(served, live Answer) map[string]jsonrpc.Value {
	if served.Body.Equal(live.Body) {
		return nil
	}
	current := map[string]jsonrpc.Value{}
	for _, tool := range live.Items(mcp.Tools) {
		current[tool.Get("name").Text()] = tool
	}
	changed := map[string]jsonrpc.Value{}
	for _, old := range served.Items(mcp.Tools) {
		name := old.Get("name").Text()
		if now := current[name]; now == nil || !now.Equal(old) && !contract(now).Equal(contract(old)) {
			changed[name] = now
		}
	}
	return changed
}

// contract returns the parts of a tool's definition that a call depends on, in one spelling.
func contract(tool jsonrpc.Value) jsonrpc.Value {
	var parts []jsonrpc.Value
	for _, member := range []string{"inputSchema", "outputSchema", "annotations"} {
		part := jsonrpc.EmptyObject
		if value := tool.Get(member); value.Present() {
			part = canonical(value, keywords, 0)
		}
		parts = append(parts, part)
	}
	return jsonrpc.Array(parts...)
}

// A role is what an object's member names are, in a schema.
type role uint8

const (
	keywords role = iota
	names         // chosen by the author, each with a schema: a property may be called "description"
	data          // literal values
)

// roleOf returns the role of a member's value, and whether the member is mere wording.
func (r role) roleOf(member string) (inner role, wording bool) {
	switch r {
	case names:
		return keywords, false
	case data:
		return data, false
	case keywords:
	}
	switch member {
	case "description", "title", "examples", "$comment", "$schema":
		return data, true
	case "properties", "patternProperties", "dependentSchemas", "dependentRequired", "$defs", "definitions":
		return names, false
	case "const", "default", "enum":
		return data, false
	}
	return keywords, false
}

func canonical(v jsonrpc.Value, r role, depth int) jsonrpc.Value {
	const maxDepth = 64 // each level scans the ones below again
	switch {
	case depth > maxDepth:
		return v
	case v.IsString():
		return jsonrpc.String(v.Text())
	case v.IsArray():
		var items []jsonrpc.Value
		for item := range v.Items() {
			items = append(items, canonical(item, r, depth+1))
		}
		return jsonrpc.Array(items...)
	case !v.IsObject():
		return v
	}
	var fields []jsonrpc.Field
	for key, value := range v.Members() {
		name := key.Text()
		inner, wording := r.roleOf(name)
		if wording {
			continue
		}
		if value = canonical(value, inner, depth+1); r == keywords && value.IsArray() && isSet(name) {
			value = jsonrpc.Array(slices.SortedFunc(value.Items(), func(a, b jsonrpc.Value) int { return bytes.Compare(a, b) })...)
		}
		fields = append(fields, jsonrpc.F(name, value))
	}
	slices.SortFunc(fields, func(a, b jsonrpc.Field) int { return strings.Compare(a.Name, b.Name) })
	return jsonrpc.Object(fields...)
}

func isSet(keyword string) bool {
	return keyword == "required" || keyword == "enum" || keyword == "type"
}
