package remote

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/wire"
)

const (
	annotation = "x-mcp-header"
	maxDepth   = 64 // of a schema that has annotations, since each level is scanned again
)

// toolHeaders knows which arguments of a modern server's tools are copied to headers.
type toolHeaders struct {
	mu     sync.Mutex
	byTool map[string][]param
}

// A param is an argument that goes in a header too.
type param struct {
	header string
	path   []string
}

// learn reads a page of tools, and returns it without those whose annotations are invalid.
func (t *toolHeaders) learn(page wire.Value, warn func(string)) wire.Value {
	var kept []wire.Value
	var dropped bool
	found := map[string][]param{}
	for tool := range page.Get(protocol.Tools.Field()).Items() {
		name := tool.Get("name").Text()
		var params []param
		if err := findParams(tool.Get("inputSchema"), []string{}, 0, &params); err != nil {
			warn(fmt.Sprintf("has a tool that is left out, %q: %v", text.Clip(name, 128), err))
			dropped = true
			continue
		}
		kept, found[name] = append(kept, tool), params
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byTool == nil {
		t.byTool = map[string][]param{}
	}
	maps.Copy(t.byTool, found)
	if dropped {
		return page.Set(wire.Array(kept...), protocol.Tools.Field())
	}
	return page
}

// findParams collects the annotations of a schema. path leads to it through properties alone, or is nil.
func findParams(schema wire.Value, path []string, depth int, params *[]param) error {
	if !bytes.Contains(schema, []byte(annotation)) {
		return nil
	}
	if depth > maxDepth {
		return fmt.Errorf("its schema is more than %d levels deep", maxDepth)
	}
	var errs []error
	descend := func(sub wire.Value, path []string) { errs = append(errs, findParams(sub, path, depth+1, params)) }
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

func addParam(p param, kind wire.Value, params *[]param) error {
	switch {
	case !isToken(p.header):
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
func isPrimitive(kind wire.Value) bool {
	fits := kind.Is("string") || kind.Is("integer") || kind.Is("boolean")
	for one := range kind.Items() {
		if !one.Is("null") {
			if fits = one.IsString() && isPrimitive(one); !fits {
				break
			}
		}
	}
	return fits
}

// mirror copies a call's annotated arguments to header.
func (t *toolHeaders) mirror(tool string, call wire.Value, header http.Header) {
	t.mu.Lock()
	params := t.byTool[tool]
	t.mu.Unlock()
	for _, p := range params {
		value := call.Get("arguments").Get(p.path...)
		words := string(value)
		if !value.Present() || value.IsObject() || value.IsArray() {
			continue
		}
		if value.IsString() {
			words = headerValue(value.Text())
		} else if f, _ := value.Float(); value.IsNumber() && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			words = strconv.FormatInt(int64(f), 10) // 42.0 and 4.2e1 are integers too
		}
		header.Set(headerParam+p.header, words)
	}
}

// call posts a tool call. If the server misses a header, the tool has changed since it was listed:
// the call did not run, and goes once more with the headers that the tool now wants.
func (c *conn) call(x *exchange) error {
	err := c.converse(x)
	refused, ok := errors.AsType[*refusal](err)
	if _, broken := errors.AsType[replyError](err); !ok || broken || !x.modern || refused.status != http.StatusBadRequest {
		return err
	}
	if reply, _ := refused.reply(); reply.Code() != protocol.CodeHeaderMismatch || c.relist(x) != nil {
		return err
	}
	return c.converse(x)
}

// relist fetches the tools on behalf of a call.
func (c *conn) relist(call *exchange) error {
	params := protocol.OpeningOf(call.Message).BareParams()
	pages := protocol.Pages{List: protocol.Tools}
	for cursor := wire.Value(nil); ; {
		id := wire.String("preheat-tools-" + strconv.Itoa(call.order))
		x := newExchange(call.ctx, wire.NewRequest(id, protocol.Tools.Method(), params.Set(cursor, "cursor")))
		var page wire.Value
		response, err := c.submit(x)
		if err == nil {
			err = c.read(x, response, func(m wire.Message) {
				if m.Kind == wire.Result {
					page = c.tools.learn(m.Body, c.note)
					x.settled.open()
				}
			})
		}
		if x.cancel(); err != nil {
			return err
		}
		if cursor, err = pages.Add(page); cursor == nil {
			return err
		}
	}
}
