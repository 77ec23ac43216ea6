package mock

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

const maxTools = 100_000

// answer replies to any request that takes no time.
func (s *server) answer(m jsonrpc.Message, era mcp.Era) jsonrpc.Message {
	if list, ok := mcp.ListOf(m.Method); ok && (s.Full || list == mcp.Tools) {
		return s.page(m, list, era)
	}
	switch m.Method {
	case mcp.Initialize:
		version := mcp.NegotiateLegacy(m.Body.Get("protocolVersion").Text())
		return jsonrpc.NewResult(m.ID, s.handshakeResult().Set(jsonrpc.String(version), "protocolVersion").Set(s.info(), "serverInfo"))
	case mcp.Discover:
		result := s.handshakeResult().Set(modernVersions(), "supportedVersions").Set(s.info(), mcp.Meta, mcp.MetaServerInfo)
		return jsonrpc.NewResult(m.ID, era.Unconfirmed(result))
	case mcp.Ping:
		return jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject)
	}
	if s.Full {
		return s.answerFull(m, era)
	}
	return mcp.NoSuchMethod(m.ID)
}

func (s *server) answerFull(m jsonrpc.Message, era mcp.Era) jsonrpc.Message {
	var result jsonrpc.Value
	switch m.Method {
	case mcp.SetLevel, mcp.Subscribe, mcp.Unsubscribe:
		result = jsonrpc.EmptyObject
	case mcp.GetPrompt:
		if !m.Body.Get("name").Is(s.Name + "_prompt") {
			return invalid(m, "unknown prompt")
		}
		text := jsonrpc.String(s.Name + " on " + m.Body.Get("arguments", "topic").Text())
		result = fmt.Appendf(nil, `{"messages":[{"role":"user","content":{"type":"text","text":%s}}]}`, text)
	case mcp.ReadResource:
		uri := m.Body.Get("uri")
		path, ours := strings.CutPrefix(uri.Text(), s.uri(""))
		if !ours && era == mcp.Legacy {
			return jsonrpc.NewError(m.ID, mcp.CodeUnknownResource, "unknown resource", nil)
		}
		if !ours {
			return invalid(m, "unknown resource")
		}
		result = era.Unconfirmed(fmt.Appendf(nil, `{"contents":[{"uri":%s,"text":%s}]}`, uri, jsonrpc.String(s.Name+": "+path)))
	case mcp.Complete:
		value := jsonrpc.String(m.Body.Get("argument", "value").Text() + s.Name)
		result = fmt.Appendf(nil, `{"completion":{"values":[%s]}}`, value)
	default:
		return mcp.NoSuchMethod(m.ID)
	}
	return jsonrpc.NewResult(m.ID, era.Finish(result))
}

func (s *server) handshakeResult() jsonrpc.Value {
	result := jsonrpc.Object(jsonrpc.F("capabilities", s.capabilities()))
	if s.Full {
		return result.Set(jsonrpc.String("Use "+s.query+" to query "+s.Name+"."), "instructions")
	}
	return result
}

func (s *server) capabilities() jsonrpc.Value {
	if s.Full {
		return jsonrpc.Value(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
			`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}`)
	}
	return jsonrpc.Value(`{"tools":{"listChanged":true}}`)
}

func (s *server) info() jsonrpc.Value {
	info := jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(s.Name)), jsonrpc.F("version", jsonrpc.String("1.0.0")))
	if s.Weight != "" {
		return info.Set(jsonrpc.Int(int64(s.indexed)), "indexed")
	}
	return info
}

func (s *server) uri(path string) string { return "mock://" + s.Name + "/" + path }

// page answers a list request. The cursor of the second page is "", which careless clients take for the end.
func (s *server) page(m jsonrpc.Message, list mcp.List, era mcp.Era) jsonrpc.Message {
	items, err := s.items(list)
	if err != nil {
		return jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, err.Error(), nil)
	}
	var start int
	var next jsonrpc.Value
	end := len(items)
	if cursor := m.Body.Get("cursor"); cursor.Is("") {
		start = s.PageSize
	} else if cursor.Present() {
		start, err = strconv.Atoi(cursor.Text())
		if err != nil {
			start = -1
		}
	}
	if start < 0 || start > end {
		return invalid(m, "unknown cursor")
	}
	if s.PageSize > 0 && s.PageSize < end-start {
		end = start + s.PageSize
		next = jsonrpc.String("")
		if start > 0 {
			next = jsonrpc.String(strconv.Itoa(end))
		}
	}
	return jsonrpc.NewResult(m.ID, era.Unconfirmed(list.Result(items[start:end]...).Set(next, "nextCursor")))
}

func (s *server) items(list mcp.List) ([]jsonrpc.Value, error) {
	var item jsonrpc.Value
	switch list {
	case mcp.Prompts:
		item = fmt.Appendf(nil, `{"name":%s,"arguments":[{"name":"topic"}]}`, jsonrpc.String(s.Name+"_prompt"))
	case mcp.Resources:
		item = fmt.Appendf(nil, `{"name":"readme","uri":%s}`, jsonrpc.String(s.uri("readme")))
	case mcp.Templates:
		item = fmt.Appendf(nil, `{"name":"item","uriTemplate":%s}`, jsonrpc.String(s.uri("items/{id}")))
	default:
		return s.tools()
	}
	return []jsonrpc.Value{item}, nil
}

func (s *server) tools() ([]jsonrpc.Value, error) {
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
	tools := make([]jsonrpc.Value, s.Tools)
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

func tool(name, about, schema string) jsonrpc.Value {
	return jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(name)), jsonrpc.F("description", jsonrpc.String(about)), jsonrpc.F("inputSchema", jsonrpc.Value(schema)))
}

func readTools(path string) ([]jsonrpc.Value, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var line bytes.Buffer
	err = json.Compact(&line, data)
	if err != nil || !jsonrpc.Value(line.Bytes()).IsArray() {
		return nil, fmt.Errorf("%s is not a JSON array of tools", path)
	}
	return slices.Collect(jsonrpc.Value(line.Bytes()).Items()), nil
}

func (s *server) offers(name jsonrpc.Value) bool {
	if s.ToolsFile == "" && s.Weight == "" && s.Tools > 0 && name.Is(s.query) {
		return true
	}
	tools, _ := s.tools() // an unreadable file offers none
	return slices.ContainsFunc(tools, func(tool jsonrpc.Value) bool { return tool.Get("name").Is(name.Text()) })
}
