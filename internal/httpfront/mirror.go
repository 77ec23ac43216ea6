package httpfront

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// params are the members of a request that the front looks at.
type params struct{ meta, name, arguments wire.Value }

// paramsOf finds them in one pass, as the arguments may be large.
func paramsOf(m wire.Message) (p params) {
	nameKey := ""
	switch m.Method {
	case protocol.CallTool, protocol.GetPrompt:
		nameKey = "name"
	case protocol.ReadResource:
		nameKey = "uri"
	case "tasks/get", "tasks/update", "tasks/cancel":
		nameKey = "taskId"
	}
	for key, value := range m.Body.Members() {
		switch {
		case key.Is(protocol.Meta):
			p.meta = value
		case key.Is("arguments"):
			p.arguments = value
		case nameKey != "" && key.Is(nameKey):
			p.name = value
		}
	}
	return p
}

// mirrors checks that headers say what the body says, so that a proxy that routes or filters by
// them cannot be fooled. It knows which arguments are mirrored from the tool lists that pass by.
type mirrors struct {
	first chan struct{} // closed once the front's own first list has come

	mu     sync.RWMutex
	byTool map[string][]mirror
}

// A mirror is an argument that is repeated in a header.
type mirror struct {
	header string
	path   []string
}

const mirrorKeyword = "x-mcp-header"

func (ms *mirrors) learn(list wire.Value) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byTool == nil {
		if !bytes.Contains(list, []byte(mirrorKeyword)) {
			return
		}
		ms.byTool = map[string][]mirror{}
	}
	for tool := range list.Get(protocol.Tools.Field()).Items() {
		ms.byTool[tool.Get("name").Text()] = mirrorsIn(tool.Get("inputSchema"), nil)
	}
}

func mirrorsIn(schema wire.Value, path []string) (found []mirror) {
	for name, property := range schema.Get("properties").Members() {
		path := append(slices.Clip(path), name.Text())
		if header := property.Get(mirrorKeyword).Text(); header != "" {
			found = append(found, mirror{http.CanonicalHeaderKey(headerParam + header), path})
		}
		found = append(found, mirrorsIn(property, path)...)
	}
	return found
}

func (ms *mirrors) check(r *http.Request, method string, p params) error {
	if sent := r.Header[headerMethod]; len(sent) != 1 || sent[0] != method {
		return mismatch(headerMethod, sent)
	}
	if sent := r.Header[headerVersion]; len(sent) != 1 || !p.meta.Get(protocol.MetaVersion).Is(sent[0]) {
		return mismatch(headerVersion, sent)
	}
	if sent := r.Header[headerName]; p.name != nil && !agrees(sent, p.name) {
		return mismatch(headerName, sent)
	}
	if method != protocol.CallTool {
		return nil
	}
	for _, m := range ms.of(r, p.name) {
		if sent := r.Header[m.header]; !agrees(sent, p.arguments.Get(m.path...)) {
			return mismatch(m.header, sent)
		}
	}
	return nil
}

// of returns a tool's mirrors. Only a call that has such headers waits for the first list,
// since that list may wait for servers that the call does not need.
func (ms *mirrors) of(r *http.Request, tool wire.Value) []mirror {
	select {
	case <-ms.first:
	default:
		for header := range r.Header {
			if strings.HasPrefix(header, headerParam) {
				select {
				case <-ms.first:
				case <-r.Context().Done():
				}
			}
		}
	}
	ms.mu.RLock()
	defer ms.mu.RUnlock()
	if ms.byTool == nil {
		return nil
	}
	return ms.byTool[tool.Text()]
}

func mismatch(header string, sent []string) error {
	if len(sent) == 0 {
		return fmt.Errorf("the header %s is missing", header)
	}
	return fmt.Errorf("the header %s does not match the body", header)
}

// agrees reports whether a header's values are just what value calls for.
func agrees(sent []string, value wire.Value) bool {
	if len(sent) != 1 || !value.Present() {
		return len(sent) == 0 && !value.Present()
	}
	text, ok := decodeHeader(sent[0])
	switch {
	case !ok:
		return false
	case value.IsString():
		return value.Is(text)
	case value.IsNumber() && text != string(value): // 42.0 is 42
		a, valid := wire.Value(text).Float()
		b, _ := value.Float()
		return valid && a == b && max(a, -a) < 1<<53
	}
	return text == string(value)
}

func decodeHeader(header string) (text string, ok bool) {
	if inner, found := strings.CutPrefix(header, "=?base64?"); found && strings.HasSuffix(inner, "?=") {
		decoded, err := base64.StdEncoding.DecodeString(strings.TrimSuffix(inner, "?="))
		return string(decoded), err == nil
	}
	return header, !strings.ContainsFunc(header, func(r rune) bool { return r > '~' })
}
