package bridge

import (
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// The versions that brought new kinds of content.
const (
	audioSince = "2025-03-26"
	linksSince = "2025-06-18"
)

// downgrade changes what a client of this legacy version would refuse in a modern result.
func downgrade(method string, result jsonrpc.Value, version string) jsonrpc.Value {
	switch {
	case method == mcp.Tools.Method():
		return editItems(result, mcp.Tools.Field(), func(tool jsonrpc.Value) jsonrpc.Value {
			if tool.Get("outputSchema", "type").Is("object") {
				return tool
			}
			return tool.Set(nil, "outputSchema")
		})
	case method == mcp.CallTool:
		result = unstructured(result)
		if version < linksSince {
			return editItems(result, "content", func(block jsonrpc.Value) jsonrpc.Value { return downgradeBlock(block, version) })
		}
	case method == mcp.GetPrompt && version < linksSince:
		return editItems(result, "messages", func(message jsonrpc.Value) jsonrpc.Value {
			return message.Set(downgradeBlock(message.Get("content"), version), "content")
		})
	}
	return result
}

// unstructured drops structured content that is no object, keeping it as text if there is nothing else.
func unstructured(result jsonrpc.Value) jsonrpc.Value {
	structured := result.Get("structuredContent")
	if structured == nil || structured.IsObject() {
		return result
	}
	result = result.Set(nil, "structuredContent")
	for range result.Get("content").Items() {
		return result
	}
	return result.Set(jsonrpc.Array(mcp.TextBlock(string(structured))), "content")
}

func downgradeBlock(block jsonrpc.Value, version string) jsonrpc.Value {
	switch kind := block.Get("type"); {
	case kind.Is("resource_link"):
		return mcp.TextBlock(fmt.Sprintf("Resource %q: %s", block.Get("name").Text(), block.Get("uri").Text()))
	case kind.Is("audio") && version < audioSince:
		return mcp.TextBlock(fmt.Sprintf("[%s audio, which protocol version %s cannot carry]", block.Get("mimeType").Text(), version))
	}
	return block
}

// editItems returns object with each item of one of its arrays passed through edit.
func editItems(object jsonrpc.Value, field string, edit func(jsonrpc.Value) jsonrpc.Value) jsonrpc.Value {
	var items []jsonrpc.Value
	for item := range object.Get(field).Items() {
		items = append(items, edit(item))
	}
	if items == nil {
		return object
	}
	return object.Set(jsonrpc.Array(items...), field)
}
