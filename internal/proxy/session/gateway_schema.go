package session

import (
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A checkedTool is a tool as it can stand in a merged list. Clients drop a whole list over one
// definition that breaks the specification, and behind a gateway that list has every server's tools.
type checkedTool struct {
	tool, name, meta jsonrpc.Value

	era    mcp.Era
	mended []string // what was wrong, and could be put right without changing the meaning
	fault  string   // why the tool must be left out, if it must
}

// checkTool reads a tool's definition in one pass, since a list may be megabytes long.
func checkTool(tool jsonrpc.Value, era mcp.Era) checkedTool {
	c := checkedTool{tool: tool, era: era}
	var input jsonrpc.Value
	for key, value := range tool.Members() {
		switch {
		case key.Is("name"):
			c.name = value
		case key.Is("inputSchema"):
			input = value
		case key.Is("description"), key.Is("title"):
			c.checkOptional(value, value.IsString(), "a string", key.Text())
		case key.Is("annotations"):
			c.checkOptional(value, value.IsObject(), "an object", "annotations")
			c.checkAnnotations(value)
		case key.Is("execution"):
			c.checkOptional(value, value.IsObject(), "an object", "execution")
		case key.Is("icons"):
			c.checkOptional(value, value.IsArray(), "a list", "icons")
		case key.Is("outputSchema"):
			// The modern era allows results of any type.
			valid := value.IsObject() && (era == mcp.Modern || value.Get("type").Is("object"))
			c.checkOptional(value, valid, `a schema of type "object"`, "outputSchema")
		case key.Is(mcp.Meta):
			c.meta = value
			c.checkOptional(value, value.IsObject(), "an object", mcp.Meta)
		}
	}
	c.checkInput(input)
	if !c.name.IsString() {
		c.fault = "it has no name"
	}
	return c
}

func (c *checkedTool) checkInput(schema jsonrpc.Value) {
	var (
		kind        jsonrpc.Value
		isComposite bool
	)
	for key, value := range schema.Members() {
		switch {
		case key.Is("type"):
			kind = value
		case key.Is("properties"):
			c.checkOptional(value, value.IsObject(), "an object", "inputSchema", "properties")
			c.checkProperties(value)
		case key.Is("required"):
			c.checkOptional(value, isListOfStrings(value), "a list of names", "inputSchema", "required")
		case key.Is("oneOf"), key.Is("anyOf"), key.Is("allOf"):
			isComposite = true
		}
	}
	switch {
	case kind.Is("object"):
	case kind == nil && schema.IsObject() && !isComposite:
		// A call's arguments are always an object, so this only says what held before.
		c.tool = c.tool.Set(jsonrpc.String("object"), "inputSchema", "type")
		c.mended = append(c.mended, "its inputSchema has no type")
	default:
		c.fault = `the type of its inputSchema is not "object"`
	}
}

// checkProperties spells out the schemas true and false for the legacy era, which allows only objects there.
func (c *checkedTool) checkProperties(properties jsonrpc.Value) {
	for name, schema := range properties.Members() {
		switch {
		case schema.IsObject():
		case !isBoolean(schema):
			c.fault = "its argument " + string(name) + " has no schema"
		case c.era != mcp.Modern:
			equivalent := jsonrpc.Value(`{"not":{}}`)
			if schema.IsTrue() {
				equivalent = jsonrpc.EmptyObject
			}
			c.tool = c.tool.Set(equivalent, "inputSchema", "properties", name.Text())
			c.mended = append(c.mended, "the schema of its argument "+string(name)+" is "+string(schema))
		}
	}
}

func (c *checkedTool) checkAnnotations(annotations jsonrpc.Value) {
	for key, value := range annotations.Members() {
		switch {
		case key.Is("title"):
			c.checkOptional(value, value.IsString(), "a string", "annotations", "title")
		case key.Is("readOnlyHint"), key.Is("destructiveHint"), key.Is("idempotentHint"), key.Is("openWorldHint"):
			c.checkOptional(value, isBoolean(value), "true or false", "annotations", key.Text())
		}
	}
}

// checkOptional takes a member that may be absent, and drops it if it is null.
func (c *checkedTool) checkOptional(value jsonrpc.Value, valid bool, wanted string, path ...string) {
	if valid {
		return
	}
	member := path[len(path)-1]
	if value.Present() {
		c.fault = `its "` + member + `" is not ` + wanted
		return
	}
	c.tool = c.tool.Set(nil, path...)
	c.mended = append(c.mended, `its "`+member+`" is null`)
}

func isBoolean(v jsonrpc.Value) bool { return v.IsTrue() || string(v) == "false" }

func isListOfStrings(list jsonrpc.Value) bool {
	items := slices.Collect(list.Items())
	return list.IsArray() && !slices.ContainsFunc(items, func(item jsonrpc.Value) bool { return !item.IsString() })
}
