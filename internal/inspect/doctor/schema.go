package doctor

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// deepestSchema bounds the walk, which reads each level's bytes again.
const deepestSchema = 32

// A flaw is something in a schema that a client or a model API rejects.
type flaw struct {
	severity Severity // an error is rejected by all, a warning by some
	what     string   // with the keyword and its place
}

func (t *target) checkSchemas() {
	for _, tool := range t.tools() {
		name := nameOf(tool)
		input := tool.Get("inputSchema")
		output := tool.Get("outputSchema")
		if name == "" {
			continue // checkNames has said so
		}
		flaws := inputFlaws(input)
		if !input.Present() {
			flaws = []flaw{{t.repairable(), "inputSchema is missing"}}
		}
		if output.Present() && t.start.era == mcp.Legacy && !output.Get("type").Is("object") {
			flaws = append(flaws, flaw{Error, `the type of outputSchema is not "object"`})
		}
		flaws = append(flaws, fieldFlaws(tool)...)
		for _, f := range flaws {
			effect := "which can cost the client every tool"
			if f.severity == Warning {
				effect = "which some clients and models refuse"
			}
			t.add(BadSchema, f.severity, "has tool %q, where %s, %s", name, f.what, effect).fix("have the server fix the schema, %s", hide(name))
		}
	}
}

// fieldFlaws finds the optional fields of a tool over which the TypeScript SDK refuses the whole list.
func fieldFlaws(tool jsonrpc.Value) (flaws []flaw) {
	for _, field := range []string{"title", "description", "annotations", "outputSchema"} {
		if value := tool.Get(field); value != nil && !value.Present() {
			flaws = append(flaws, flaw{Warning, field + " is null instead of absent"})
		}
	}
	return flaws
}

// inputFlaws returns what is wrong with a tool's input schema.
func inputFlaws(root jsonrpc.Value) []flaw {
	w := schemaWalk{root: root}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		if root.Get(keyword) != nil {
			w.flaw(Error, "inputSchema has %s at its root", keyword)
		}
	}
	if !root.Get("type").Is("object") && w.flaws == nil {
		return []flaw{{Error, `the type of inputSchema is not "object"`}}
	}
	for name := range root.Get("properties").Members() {
		if key := name.Text(); key == "" || len(key) > longestName || strings.ContainsFunc(strings.ReplaceAll(key, ".", ""), isForeign) {
			w.flaw(Warning, "the name %q in inputSchema.properties is not 1 to %d letters, digits, _, . or -", key, longestName)
		}
	}
	w.visit(root, "inputSchema", 0)
	return w.flaws
}

type schemaWalk struct {
	root  jsonrpc.Value
	flaws []flaw
}

func (w *schemaWalk) flaw(severity Severity, format string, args ...any) {
	w.flaws = append(w.flaws, flaw{severity, fmt.Sprintf(format, args...)})
}

// visit goes only where schemas stand, since a default or an example may hold anything.
func (w *schemaWalk) visit(schema jsonrpc.Value, path string, depth int) {
	if !schema.IsObject() {
		if !schema.IsTrue() && string(schema) != "false" {
			w.flaw(Error, "%s is not a schema", path)
		}
		return
	}
	if depth == deepestSchema {
		return
	}
	for name, value := range schema.Members() {
		place := path + "." + name.Text()
		switch name.Text() {
		case "type":
			w.checkType(schema, value, place)
		case "required", "enum":
			if !value.IsArray() {
				w.flaw(Error, "%s is not an array", place)
			}
			for item := range value.Items() {
				if name.Is("required") && !item.IsString() {
					w.flaw(Error, "%s holds %s, which is not a name", place, item)
				}
			}
		case "$ref":
			if !w.resolves(value.Text()) {
				w.flaw(Warning, "%s points to %s, which is not in the schema", place, value)
			}
		case "properties", "patternProperties", "$defs", "definitions":
			if !value.IsObject() {
				w.flaw(Error, "%s is not an object", place)
			}
			for key, member := range value.Members() {
				w.visit(member, place+"."+key.Text(), depth+1)
			}
		case "items", "additionalProperties", "not", "oneOf", "anyOf", "allOf", "prefixItems":
			if !value.IsArray() {
				w.visit(value, place, depth+1)
			}
			for i, item := range slices.Collect(value.Items()) {
				w.visit(item, fmt.Sprintf("%s[%d]", place, i), depth+1)
			}
		}
	}
}

func (w *schemaWalk) checkType(schema, value jsonrpc.Value, place string) {
	types := []jsonrpc.Value{value}
	if value.IsArray() {
		types = slices.Collect(value.Items())
	}
	for _, name := range types {
		if !slices.Contains([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, name.Text()) {
			w.flaw(Error, "%s is %s and no JSON type", place, name)
		}
	}
	if value.Is("array") && schema.Get("items") == nil && schema.Get("prefixItems") == nil {
		w.flaw(Warning, "%s is array with no items", place)
	}
}

// resolves follows a JSON pointer. A reference by anchor gets the benefit of the doubt.
func (w *schemaWalk) resolves(reference string) bool {
	pointer, local := strings.CutPrefix(reference, "#")
	if !local || !strings.HasPrefix(pointer, "/") {
		return local
	}
	if unescaped, err := url.PathUnescape(pointer); err == nil {
		pointer = unescaped
	}
	at := w.root
	for token := range strings.SplitSeq(pointer[1:], "/") {
		items := slices.Collect(at.Items())
		if index, isNumber := jsonrpc.Value(token).Int(); isNumber && index >= 0 && index < int64(len(items)) {
			at = items[index]
		} else {
			at = at.Get(strings.NewReplacer("~1", "/", "~0", "~").Replace(token))
		}
	}
	return at != nil
}
