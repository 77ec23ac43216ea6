package guard

import (
	"bytes"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// affectsCall reports whether two definitions of a tool differ in a way that matters to a call with these arguments.
func affectsCall(believed, live, arguments jsonrpc.Value) bool {
	if believed.Equal(live) {
		return false
	}
	return hintsOf(believed) != hintsOf(live) ||
		!sameSchema(believed.Get("outputSchema"), live.Get("outputSchema")) ||
		!inputFor(believed, live, arguments).Equal(inputFor(live, believed, arguments)) ||
		lacksNewArgument(believed, live, arguments)
}

// reliesOnChangedDefault reports whether a call leaves out an argument whose default is not the believed one.
func reliesOnChangedDefault(believed, live, arguments jsonrpc.Value) bool {
	given := membersOf(arguments)
	before := membersOf(believed.Get("inputSchema", "properties"))
	for name, property := range membersOf(live.Get("inputSchema", "properties")) {
		sameDefault := canonical(property.Get("default"), defaults, 0).Equal(canonical(before[name].Get("default"), defaults, 0))
		if given[name] == nil && before[name] != nil && !sameDefault {
			return true
		}
	}
	return false
}

// fits reports whether arguments can have been written for a definition rather than for the other one.
// It is no validation: it looks only at their names, types and enums.
func fits(arguments, tool, other jsonrpc.Value) bool {
	properties := membersOf(tool.Get("inputSchema", "properties"))
	otherProperties := membersOf(other.Get("inputSchema", "properties"))
	for name, value := range membersOf(arguments) {
		if properties[name] == nil && otherProperties[name] != nil || !hasType(value, properties[name]) || !isAllowed(value, properties[name]) {
			return false
		}
	}
	return !lacksNewArgument(other, tool, arguments)
}

func hasType(value, schema jsonrpc.Value) bool {
	switch schema.Get("type").Text() {
	case "string":
		return value.IsString()
	case "number", "integer":
		return value.IsNumber()
	case "boolean":
		return value.IsTrue() || string(value) == "false"
	case "array":
		return value.IsArray()
	case "object":
		return value.IsObject()
	}
	return true
}

func isAllowed(value, schema jsonrpc.Value) bool {
	allowed := slices.Collect(canonical(schema.Get("enum"), literal, 0).Items())
	return len(allowed) == 0 || slices.ContainsFunc(allowed, canonical(value, literal, 0).Equal)
}

// hints are a tool's annotations, with the defaults of the specification filled in.
type hints struct{ readOnly, destructive, idempotent, openWorld bool }

func hintsOf(tool jsonrpc.Value) hints {
	hint := func(name string, usual bool) bool {
		if value := tool.Get("annotations", name); value.Present() {
			return value.IsTrue()
		}
		return usual
	}
	return hints{
		readOnly: hint("readOnlyHint", false), destructive: hint("destructiveHint", true),
		idempotent: hint("idempotentHint", false), openWorld: hint("openWorldHint", true),
	}
}

func sameSchema(a, b jsonrpc.Value) bool {
	return canonical(a, keywords, 0).Equal(canonical(b, keywords, 0))
}

// inputFor returns the parts of a tool's input schema that bear on one call, in one spelling: the
// arguments that the call gives, and the defaults of those that it leaves out and both definitions have.
func inputFor(tool, other, arguments jsonrpc.Value) jsonrpc.Value {
	schema := tool.Get("inputSchema")
	given := membersOf(arguments)
	otherProperties := membersOf(other.Get("inputSchema", "properties"))
	var relevant []jsonrpc.Field
	declared := 0
	for name, property := range membersOf(schema.Get("properties")) {
		switch {
		case given[name] != nil:
			declared++
			relevant = append(relevant, jsonrpc.F(name, property.Set(nil, "default")))
		case otherProperties[name] != nil:
			relevant = append(relevant, jsonrpc.F(name, jsonrpc.Object(jsonrpc.F("default", property.Get("default")))))
		}
	}
	schema = schema.Set(jsonrpc.Object(relevant...), "properties").Set(nil, "required")
	if declared == len(given) {
		schema = schema.Set(nil, "additionalProperties")
	}
	if rest := schema.Set(nil, "$defs").Set(nil, "definitions"); !bytes.Contains(rest, []byte(`"$ref"`)) {
		schema = rest
	}
	return canonical(schema, keywords, 0)
}

// lacksNewArgument reports whether a call leaves out an argument that only the live definition requires.
func lacksNewArgument(believed, live, arguments jsonrpc.Value) bool {
	wasRequired := slices.Collect(believed.Get("inputSchema", "required").Items())
	given := membersOf(arguments)
	for name := range live.Get("inputSchema", "required").Items() {
		if given[name.Text()] == nil && !slices.ContainsFunc(wasRequired, name.Equal) {
			return true
		}
	}
	return false
}

func membersOf(object jsonrpc.Value) map[string]jsonrpc.Value {
	members := map[string]jsonrpc.Value{}
	for name, value := range object.Members() {
		members[name.Text()] = value
	}
	return members
}

// A role is what a value is within a schema, which decides what may be left out of it or reordered.
type role uint8

const (
	keywords  role = iota // a schema
	names                 // an object whose names the author chose, each with a schema: a property may be called "description"
	literal               // data, in which only the order of members is free
	unordered             // data in which the order of items is free too
	defaults              // the same, and a string is a list parted by commas: servers join sets in any order
	wording               // text for a reader, on which no call depends
)

// of returns the role of a member's value.
func (r role) of(member string) role {
	switch r {
	case keywords:
	case names:
		return keywords
	default:
		return literal
	}
	switch member {
	case "description", "title", "examples", "$comment", "$schema":
		return wording
	case "properties", "patternProperties", "dependentSchemas", "dependentRequired", "$defs", "definitions":
		return names
	case "const":
		return literal
	case "required", "enum", "type":
		return unordered
	case "default":
		return defaults
	}
	return keywords
}

// canonical spells a value in one way, so that values which mean the same have the same bytes.
func canonical(v jsonrpc.Value, r role, depth int) jsonrpc.Value {
	const maxDepth = 64 // each level scans the ones below again
	switch {
	case depth > maxDepth:
		return v
	case v.IsString() && r == defaults:
		return jsonrpc.String(sortedList(v.Text()))
	case v.IsString():
		return jsonrpc.String(v.Text())
	case v.IsArray():
		return canonicalArray(v, r, depth)
	case v.IsObject():
		return canonicalObject(v, r, depth)
	}
	return v
}

func sortedList(list string) string {
	parts := strings.Split(list, ",")
	if len(parts) == 1 {
		return list
	}
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

func canonicalArray(array jsonrpc.Value, r role, depth int) jsonrpc.Value {
	itemRole := literal
	if r == keywords {
		itemRole = keywords
	}
	var items []jsonrpc.Value
	for item := range array.Items() {
		items = append(items, canonical(item, itemRole, depth+1))
	}
	if r == unordered || r == defaults {
		slices.SortFunc(items, func(a, b jsonrpc.Value) int { return bytes.Compare(a, b) })
	}
	return jsonrpc.Array(items...)
}

func canonicalObject(object jsonrpc.Value, r role, depth int) jsonrpc.Value {
	var fields []jsonrpc.Field
	for key, value := range object.Members() {
		name := key.Text()
		if inner := r.of(name); inner != wording {
			fields = append(fields, jsonrpc.F(name, canonical(value, inner, depth+1)))
		}
	}
	slices.SortStableFunc(fields, func(a, b jsonrpc.Field) int { return strings.Compare(a.Name, b.Name) })
	return jsonrpc.Object(fields...)
}
