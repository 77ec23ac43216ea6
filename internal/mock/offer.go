package mock

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

const maxTools = 100_000

// answer replies to any request that takes no time.
func (s *server) answer(m wire.Message, era protocol.Era) wire.Message {
	if list, ok := protocol.ListOf(m.Method); ok && (s.Full || list == protocol.Tools) {
		return s.page(m, list, era)
	}
	switch m.Method {
	case protocol.Initialize:
		version := protocol.NegotiateLegacy(m.Body.Get("protocolVersion").Text())
		return wire.NewResult(m.ID, s.opening().Set(wire.String(version), "protocolVersion").Set(s.info(), "serverInfo"))
	case protocol.Discover:
		result := s.opening().Set(modernVersions(), "supportedVersions").Set(s.info(), protocol.Meta, protocol.MetaServerInfo)
		return wire.NewResult(m.ID, era.Unconfirmed(result))
	case protocol.Ping:
		return wire.NewResult(m.ID, wire.EmptyObject)
	}
	if s.Full {
		return s.answerFull(m, era)
	}
	return protocol.NoSuchMethod(m.ID)
}

func (s *server) answerFull(m wire.Message, era protocol.Era) wire.Message {
	var result wire.Value
	switch m.Method {
	case protocol.SetLevel, protocol.Subscribe, protocol.Unsubscribe:
		result = wire.EmptyObject
	case protocol.GetPrompt:
		if !m.Body.Get("name").Is(s.Name + "_prompt") {
			return invalid(m, "unknown prompt")
		}
		text := wire.String(s.Name + " on " + m.Body.Get("arguments", "topic").Text())
		result = fmt.Appendf(nil, `{"messages":[{"role":"user","content":{"type":"text","text":%s}}]}`, text)
	case protocol.ReadResource:
		uri := m.Body.Get("uri")
		path, ours := strings.CutPrefix(uri.Text(), s.uri(""))
		if !ours && era == protocol.Legacy {
			return wire.NewError(m.ID, protocol.CodeUnknownResource, "unknown resource", nil)
		} else if !ours {
			return invalid(m, "unknown resource")
		}
		result = era.Unconfirmed(fmt.Appendf(nil, `{"contents":[{"uri":%s,"text":%s}]}`, uri, wire.String(s.Name+": "+path)))
	case protocol.Complete:
		value := wire.String(m.Body.Get("argument", "value").Text() + s.Name)
		result = fmt.Appendf(nil, `{"completion":{"values":[%s]}}`, value)
	default:
		return protocol.NoSuchMethod(m.ID)
	}
	return wire.NewResult(m.ID, era.Finish(result))
}

func (s *server) opening() wire.Value {
	result := wire.Object(wire.F("capabilities", s.capabilities()))
	if s.Full {
		return result.Set(wire.String("Use "+s.query+" to query "+s.Name+"."), "instructions")
	}
	return result
}

func (s *server) capabilities() wire.Value {
	if s.Full {
		return wire.Value(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
			`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}`)
	}
	return wire.Value(`{"tools":{"listChanged":true}}`)
}

func (s *server) info() wire.Value {
	info := wire.Object(wire.F("name", wire.String(s.Name)), wire.F("version", wire.String("1.0.0")))
	if s.Weight != "" {
		return info.Set(wire.Int(int64(s.indexed)), "indexed")
	}
	return info
}

func (s *server) uri(path string) string { return "mock://" + s.Name + "/" + path }

// page answers a list request. The cursor of the second page is "", which careless clients take for the end.
func (s *server) page(m wire.Message, list protocol.List, era protocol.Era) wire.Message {
	items, err := s.items(list)
	if err != nil {
		return wire.NewError(m.ID, wire.CodeInternal, err.Error(), nil)
	}
	start, end, next := 0, len(items), wire.Value(nil)
	if cursor := m.Body.Get("cursor"); cursor.Is("") {
		start = s.PageSize
	} else if cursor.Present() {
		if start, err = strconv.Atoi(cursor.Text()); err != nil {
			start = -1
		}
	}
	if start < 0 || start > end {
		return invalid(m, "unknown cursor")
	}
	if s.PageSize > 0 && s.PageSize < end-start {
		if end, next = start+s.PageSize, wire.String(""); start > 0 {
			next = wire.String(strconv.Itoa(end))
		}
	}
	return wire.NewResult(m.ID, era.Unconfirmed(list.Result(items[start:end]...).Set(next, "nextCursor")))
}

func (s *server) items(list protocol.List) ([]wire.Value, error) {
	var item wire.Value
	switch list {
	case protocol.Prompts:
		item = fmt.Appendf(nil, `{"name":%s,"arguments":[{"name":"topic"}]}`, wire.String(s.Name+"_prompt"))
	case protocol.Resources:
		item = fmt.Appendf(nil, `{"name":"readme","uri":%s}`, wire.String(s.uri("readme")))
	case protocol.Templates:
		item = fmt.Appendf(nil, `{"name":"item","uriTemplate":%s}`, wire.String(s.uri("items/{id}")))
	default:
		return s.tools()
	}
	return []wire.Value{item}, nil
}

func (s *server) tools() ([]wire.Value, error) {
	if s.ToolsFile != "" {
		return readTools(s.ToolsFile)
	}
	if s.Weight != "" {
		return fileTools(), nil
	}
	about := "Look something up in the " + s.Name + " mock server and return it as text."
	s.mu.Lock()
	if s.roots != nil {
		about += " Roots: " + string(s.roots)
	}
	s.mu.Unlock()
	tools := make([]wire.Value, s.Tools)
	for i := range tools {
		name := s.query
		if i > 0 {
			name += strconv.Itoa(i + 1)
		}
		tools[i] = tool(name, about, `{"type":"object","properties":{"echo":{"description":"A value to send back"},`+
			`"sleep_ms":{"type":"number","description":"How long to take"}}}`)
	}
	return tools, nil
}

func tool(name, about, schema string) wire.Value {
	return wire.Object(wire.F("name", wire.String(name)), wire.F("description", wire.String(about)), wire.F("inputSchema", wire.Value(schema)))
}

func readTools(path string) ([]wire.Value, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var line bytes.Buffer
	if json.Compact(&line, data) != nil || !wire.Value(line.Bytes()).IsArray() {
		return nil, fmt.Errorf("%s is not a JSON array of tools", path)
	}
	return slices.Collect(wire.Value(line.Bytes()).Items()), nil
}

func (s *server) offers(name wire.Value) bool {
	if s.ToolsFile == "" && s.Weight == "" && s.Tools > 0 && name.Is(s.query) {
		return true
	}
	tools, _ := s.tools() // an unreadable file offers none
	return slices.ContainsFunc(tools, func(tool wire.Value) bool { return tool.Get("name").Is(name.Text()) })
}
