package upstream

import (
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// permits reports whether a tool may be listed and called.
func (c *core) permits(tool string) bool {
	if c.role.Names == nil {
		return c.options.Permits(tool)
	}
	return c.options.Permits(c.role.Names(tool)...)
}

// permitsCall checks every member that some parser might read as the tool's name.
func (c *core) permitsCall(m jsonrpc.Message) bool {
	if !c.options.Filters() {
		return true
	}
	named := false
	for key, value := range m.Body.Members() {
		if !strings.EqualFold(key.Text(), "name") {
			continue
		}
		if !value.IsString() || !c.permits(value.Text()) {
			return false
		}
		named = true
	}
	return named
}

// permitted returns a result of tools/list without the tools that are withheld.
func (c *core) permitted(result jsonrpc.Value) jsonrpc.Value {
	if !c.options.Filters() {
		return result
	}
	tools := result.Get(mcp.Tools.Field())
	if !tools.IsArray() {
		return result
	}
	var kept []jsonrpc.Value
	for tool := range tools.Items() {
		if c.permits(tool.Get("name").Text()) {
			kept = append(kept, tool)
		}
	}
	return result.Set(jsonrpc.Array(kept...), mcp.Tools.Field())
}
