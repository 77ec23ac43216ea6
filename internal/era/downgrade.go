package era

import (
	"fmt"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// The versions that brought new kinds of content.
const (
	audioSince = "2025-03-26"
	linksSince = "2025-06-18"
)

// downgrade changes what a client of this legacy version would refuse in a modern result.
func downgrade(method string, result wire.Value, version string) wire.Value {
	switch {
	case method == protocol.Tools.Method():
		return editItems(result, protocol.Tools.Field(), func(tool wire.Value) wire.Value {
			if tool.Get("outputSchema", "type").Is("object") {
				return tool
			}
			return tool.Set(nil, "outputSchema")
		})
	case method == protocol.CallTool:
		if result = unstructured(result); version < linksSince {
			return editItems(result, "content", func(block wire.Value) wire.Value { return downgradeBlock(block, version) })
		}
	case method == protocol.GetPrompt && version < linksSince:
		return editItems(result, "messages", func(message wire.Value) wire.Value {
			return message.Set(downgradeBlock(message.Get("content"), version), "content")
		})
	}
	return result
}

// unstructured drops structured content that is no object, keeping it as text if there is nothing else.
func unstructured(result wire.Value) wire.Value {
	structured := result.Get("structuredContent")
	if structured == nil || structured.IsObject() {
		return result
	}
	result = result.Set(nil, "structuredContent")
	for range result.Get("content").Items() {
		return result
	}
	return result.Set(wire.Array(textBlock(string(structured))), "content")
}

func downgradeBlock(block wire.Value, version string) wire.Value {
	switch kind := block.Get("type"); {
	case kind.Is("resource_link"):
		return textBlock(fmt.Sprintf("Resource %q: %s", block.Get("name").Text(), block.Get("uri").Text()))
	case kind.Is("audio") && version < audioSince:
		return textBlock(fmt.Sprintf("[%s audio, which protocol version %s cannot carry]", block.Get("mimeType").Text(), version))
	}
	return block
}

func textBlock(text string) wire.Value {
	return wire.Object(wire.F("type", wire.String("text")), wire.F("text", wire.String(text)))
}

// editItems returns object with each item of one of its arrays passed through edit.
func editItems(object wire.Value, field string, edit func(wire.Value) wire.Value) wire.Value {
	var items []wire.Value
	for item := range object.Get(field).Items() {
		items = append(items, edit(item))
	}
	if items == nil {
		return object
	}
	return object.Set(wire.Array(items...), field)
}
