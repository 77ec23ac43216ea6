package mcphttp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	annotation = "x-mcp-header"
	maxDepth   = 64 // of a schema that has annotations, since each level is scanned again
)

// Tools knows which arguments of a modern server's tools are copied to headers.
type Tools struct {
	used   atomic.Bool // some list had an annotation
	mu     sync.Mutex
	byTool map[string][]param
}

// A param is an argument that goes in a header too.
type param struct {
	header string
	path   []string
}

// Learn reads a page of tools, and returns it without those whose annotations are invalid.
func (t *Tools) Learn(page jsonrpc.Value, warn func(string)) jsonrpc.Value {
	if !t.used.Load() && !bytes.Contains(page, []byte(annotation)) {
		return page
	}
	var kept []jsonrpc.Value
	var dropped bool
	found := map[string][]param{}
	for tool := range page.Get(mcp.Tools.Field()).Items() {
		name := tool.Get("name").Text()
		var params []param
		if err := findParams(tool.Get("inputSchema"), []string{}, 0, &params); err != nil {
			warn(fmt.Sprintf("has a tool that is left out, %q: %v", text.Clip(name, 128), err))
			dropped = true
			continue
		}
		kept = append(kept, tool)
		found[name] = params
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.used.Store(true)
	if t.byTool == nil {
		t.byTool = map[string][]param{}
	}
	maps.Copy(t.byTool, found)
	if dropped {
		return page.Set(jsonrpc.Array(kept...), mcp.Tools.Field())
	}
	return page
}

// findParams collects the annotations of a schema. path leads to it through properties alone, or is nil.
func findParams(schema jsonrpc.Value, path []string, depth int, params *[]param) error {
	if !bytes.Contains(schema, []byte(annotation)) {
		return nil
	}
	if depth > maxDepth {
		return fmt.Errorf("its schema is more than %d levels deep", maxDepth)
	}
	var errs []error
	descend := func(sub jsonrpc.Value, path []string) { errs = append(errs, findParams(sub, path, depth+1, params)) }
	for sub := range schema.Items() {
		descend(sub, nil)
	}
	for keyword, value := range schema.Members() {
		switch keyword.Text() {
		case annotation:
			errs = append(errs, addParam(param{value.Text(), path}, schema.Get("type"), params))
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			for name, sub := range value.Members() {
				if path != nil && keyword.Is("properties") {
					descend(sub, append(slices.Clip(path), name.Text()))
				} else {
					descend(sub, nil)
				}
			}
		case "const", "default", "enum", "examples": // data, not schemas
		default:
			descend(value, nil)
		}
	}
	return cmp.Or(errs...)
}

func addParam(p param, kind jsonrpc.Value, params *[]param) error {
	switch {
	case !IsToken(p.header):
		return errors.New(annotation + " is no valid header name")
	case len(p.path) == 0:
		return fmt.Errorf("%s %q is not on a plain property", annotation, p.header)
	case !isPrimitive(kind):
		return fmt.Errorf("%s %q is not on a string, integer or boolean", annotation, p.header)
	case slices.ContainsFunc(*params, func(q param) bool { return strings.EqualFold(p.header, q.header) }):
		return fmt.Errorf("%s %q is used twice", annotation, p.header)
	}
	*params = append(*params, p)
	return nil
}

// isPrimitive reports whether a schema's type fits in a header. It may also allow null.
func isPrimitive(kind jsonrpc.Value) bool {
	fits := kind.Is("string") || kind.Is("integer") || kind.Is("boolean")
	for one := range kind.Items() {
		if !one.Is("null") {
			fits = one.IsString() && isPrimitive(one)
			if !fits {
				break
			}
		}
	}
	return fits
}

// Mirrored yields each header that a tool has, with the argument that belongs in it, or nil if none does.
func (t *Tools) Mirrored(tool, arguments jsonrpc.Value) iter.Seq2[string, jsonrpc.Value] {
	return func(yield func(string, jsonrpc.Value) bool) {
		t.mu.Lock()
		params := t.byTool[tool.Text()]
		t.mu.Unlock()
		for _, p := range params {
			value := arguments.Get(p.path...)
			if !value.Present() || value.IsObject() || value.IsArray() {
				value = nil
			}
			if !yield(http.CanonicalHeaderKey(Param+p.header), value) {
				return
			}
		}
	}
}
