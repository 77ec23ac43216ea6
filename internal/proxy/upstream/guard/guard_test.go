package guard_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/guard"
)

const (
	drop = `{"name":"drop","inputSchema":{}}`
	look = `{"name":"look","inputSchema":{},"annotations":{"readOnlyHint":true}}`
)

func list(tools ...string) jsonrpc.Value {
	return jsonrpc.Value(`{"tools":[` + strings.Join(tools, ",") + `]}`)
}

func newGuard() *guard.Guard {
	g := guard.New("db")
	g.ToolsLive(list(drop, look), false)
	return g
}

func call(tool, arguments string) guard.Request {
	return guard.Request{Method: mcp.CallTool, Params: jsonrpc.Value(fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))}
}

// together checks requests that the client sent in one burst, and wants a letter for each:
// s for sent, a for sent and annotated, r for refused and m for a missing tool.
func together(t *testing.T, g *guard.Guard, want string, requests ...guard.Request) {
	t.Helper()
	issued := g.Now()
	var got string
	for _, r := range requests {
		r.Issued = issued
		switch verdict := g.Check(r); {
		case verdict.ToolMissing:
			got += "m"
		case verdict.Refusal != "":
			got += "r"
		case verdict.Annotate:
			got += "a"
		default:
			got += "s"
		}
	}
	if got != want {
		t.Errorf("the verdicts are %q, want %q", got, want)
	}
}

func TestLostStateStopsAWholeTurn(t *testing.T) {
	g := newGuard()
	orders := call("drop", `{"table":"orders","force":true}`)
	read := guard.Request{Method: mcp.ReadResource, Params: jsonrpc.Value(`{"uri":"db://tables"}`)}
	prompt := guard.Request{Method: mcp.GetPrompt, Params: jsonrpc.Value(`{"name":"tidy"}`)}
	together(t, g, "s", orders)

	g.StateLost()
	together(t, g, "rrrrs", orders, orders, read, prompt, guard.Request{Method: mcp.Complete})
	together(t, g, "r", call("drop", `{"table":"users"}`))
	together(t, g, "r", call("look", "{}"))
	together(t, g, "ss", read, call("look", "{}"))
	together(t, g, "r", call("drop", `{"table":"a repeated read frees only itself"}`))
	together(t, g, "rr", call("drop", `{"use":"scratch"}`), orders)

	again := guard.Request{Method: mcp.CallTool, Params: jsonrpc.Value(
		`{"_meta":{"progressToken":9},"arguments":{"force":true,"table":"orders"},"name":"drop"}`)}
	together(t, g, "ss", again, call("drop", `{"table":"new"}`))
}

func TestLostStateEndsTwoMinutesAfterTheFirstNotice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard()
		g.StateLost()
		time.Sleep(time.Hour)
		together(t, g, "r", call("drop", `{"n":1}`))
		time.Sleep(119 * time.Second)
		together(t, g, "r", call("drop", `{"n":2}`))
		time.Sleep(time.Second)
		together(t, g, "s", call("drop", `{"n":3}`))
	})
}

func TestChangedInstructions(t *testing.T) {
	g := newGuard()
	g.InstructionsLive("PRODUCTION")
	together(t, g, "s", call("drop", "{}")) // this client made no handshake

	g.InstructionsTold("STAGING")
	together(t, g, "a", call("look", "{}"))
	for _, wantText := range []bool{true, false} {
		result := g.Annotate("look", g.Now(), mcp.TextResult("3 hits"))
		if strings.Contains(string(result), "PRODUCTION") != wantText || !strings.Contains(string(result), "3 hits") {
			t.Errorf("the result is %s; want the live text: %v", result, wantText)
		}
	}
	together(t, g, "sr", call("look", "{}"), call("drop", "{}"))
	together(t, g, "ss", call("drop", "{}"), call("drop", `{"n":2}`))

	g.InstructionsLive("PRODUCTION")
	together(t, g, "s", call("drop", `{"n":3}`))
	g.InstructionsLive("STAGING") // as at first, but the model has been told otherwise since
	together(t, g, "r", call("drop", "{}"))
}

func TestChangedDescriptionCountsOnlyIfBorrowed(t *testing.T) {
	for borrowed, want := range map[bool]string{true: "ra", false: "ss"} {
		g := guard.New("db")
		g.ToolsTold(list(`{"description":"old",`+drop[1:], `{"description":"old",`+look[1:]), borrowed)
		g.ToolsLive(list(drop, look), false)
		together(t, g, want, call("drop", "{}"), call("look", "{}"))
		together(t, g, "s", call("drop", "{}"))
	}
}

func TestChangedDefinition(t *testing.T) {
	for _, test := range []struct{ name, told, live, arguments, want string }{
		{"type of a used argument", `"properties":{"a":{"type":"string"}}`, `"properties":{"a":{"type":"number"}}`, `{"a":1}`, "r"},
		{"type of an unused one", `"properties":{"a":{"type":"string"}}`, `"properties":{"a":{"type":"number"}}`, `{}`, "s"},
		{"a used argument is gone", `"properties":{"a":{}}`, `"properties":{}`, `{"a":1}`, "r"},
		{"a new optional argument", `"properties":{}`, `"properties":{"a":{"default":1}}`, `{}`, "s"},
		{"a new required argument", `"required":[]`, `"required":["a"]`, `{}`, "r"},
		{"one that is given anyway", `"required":[]`, `"required":["a"]`, `{"a":1}`, "s"},
		{"default of an unused argument", `"properties":{"dry":{"default":true}}`, `"properties":{"dry":{"default":false}}`, `{}`, "r"},
		{"default of a used one", `"properties":{"dry":{"default":true}}`, `"properties":{"dry":{"default":false}}`, `{"dry":true}`, "s"},
		{"order in a default", `"properties":{"a":{"default":"x, y"}}`, `"properties":{"a":{"default":"y, x"}}`, `{}`, "s"},
		{"order in a default list", `"properties":{"a":{"default":[1,2]}}`, `"properties":{"a":{"default":[2,1]}}`, `{}`, "s"},
		{"order in an enum", `"properties":{"a":{"enum":[1,2]}}`, `"properties":{"a":{"enum":[2,1]}}`, `{"a":1}`, "s"},
		{"wording", `"properties":{"a":{"title":"x"}}`, `"properties":{"a":{"title":"y"}}`, `{"a":1}`, "s"},
		{"an argument called title", `"properties":{"title":{"type":"string"}}`, `"properties":{"title":{}}`, `{"title":""}`, "r"},
		{"a used reference", `"properties":{"a":{"$ref":"#/$defs/x"}},"$defs":{"x":{"type":"null"}}`,
			`"properties":{"a":{"$ref":"#/$defs/x"}},"$defs":{"x":{}}`, `{"a":1}`, "r"},
		{"an unused reference", `"properties":{"a":{"$ref":"#/$defs/x"}},"$defs":{"x":{"type":"null"}}`,
			`"properties":{"a":{"$ref":"#/$defs/x"}},"$defs":{"x":{}}`, `{}`, "s"},
		{"no longer read-only", `},"annotations":{"readOnlyHint":true`, `},"annotations":{`, `{}`, "r"},
		{"a hint spelled out", `},"annotations":{`, `},"annotations":{"readOnlyHint":false`, `{}`, "s"},
	} {
		t.Run(test.name, func(t *testing.T) {
			g := guard.New("db")
			g.ToolsTold(list(`{"name":"t","inputSchema":{`+test.told+`}}`), false)
			g.ToolsLive(list(`{"name":"t","inputSchema":{`+test.live+`}}`), false)
			together(t, g, test.want+test.want, call("t", test.arguments), call("t", test.arguments))
			together(t, g, "s", call("t", test.arguments))
		})
	}
}

func TestMissingTool(t *testing.T) {
	g := guard.New("db")
	g.ToolsTold(list(drop, look), false)
	g.ToolsLive(list(), false)
	g.ToolsTold(list(), false) // the client lists again, while the model is in mid-turn
	together(t, g, "mms", call("drop", "{}"), call("look", "{}"), call("never listed", "{}"))

	g.ToolsLive(list(look), true)
	g.ToolGone("drop")
	together(t, g, "ss", call("drop", "{}"), call("look", "{}"))
}

func TestLaterCallsOfATurnOnTheOldDefinition(t *testing.T) {
	changed := func(told, live string) (*guard.Guard, jsonrpc.Value) {
		g := guard.New("db")
		g.ToolsTold(list(`{"name":"t","inputSchema":{"properties":{`+told+`}}}`), false)
		current := list(`{"name":"t","inputSchema":{"properties":{` + live + `}}}`)
		g.ToolsLive(current, false)
		return g, current
	}

	g, _ := changed(`"table":{}`, `"name":{}`)
	together(t, g, "r", call("t", `{"table":"a"}`))
	together(t, g, "r", call("t", `{"table":"b"}`))
	together(t, g, "s", call("t", `{"name":"a"}`))

	g, _ = changed(`"n":{},"dry":{"default":true}`, `"n":{},"dry":{"default":false}`)
	together(t, g, "r", call("t", `{"n":1}`))
	together(t, g, "r", call("t", `{"n":2}`))
	together(t, g, "s", call("t", `{"n":1,"dry":true}`))
	together(t, g, "ss", call("t", `{"n":2}`), call("t", `{"n":3}`))

	g, current := changed(`"n":{"type":"string"}`, `"n":{"type":"number"}`)
	g.ToolsTold(current, false) // the client lists again, while the model is in mid-turn
	together(t, g, "rs", call("t", `{"n":"1"}`), call("t", `{"n":1}`))
}

func TestNewListDoesNotCoverACallThatWasHeldBeforeIt(t *testing.T) {
	g := guard.New("db")
	g.ToolsTold(list(`{"description":"on staging",`+drop[1:], strings.Replace(look, "look", "wipe", 1)), true)
	held := g.Now()
	current := list(drop, strings.Replace(drop, "drop", "wipe", 1))
	g.ToolsLive(current, false)
	g.ToolsTold(current, false)
	together(t, g, "ss", call("drop", "{}"), call("wipe", "{}"))
	for _, r := range []guard.Request{call("drop", "{}"), call("wipe", "{}")} {
		r.Issued = held
		if g.Check(r).Refusal == "" {
			t.Errorf("%s was sent", r.Params)
		}
	}
}

func TestChangedDefaultIsGuardedForATurnAfterANewList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := guard.New("db")
		g.ToolsTold(list(`{"name":"t","inputSchema":{"properties":{"dry":{"default":true}}}}`), false)
		current := list(`{"name":"t","inputSchema":{"properties":{"dry":{"default":false}}}}`)
		g.ToolsLive(current, false)
		g.ToolsTold(current, false)
		time.Sleep(time.Minute)
		together(t, g, "r", call("t", `{"n":1}`))
		time.Sleep(time.Minute)
		together(t, g, "s", call("t", `{"n":2}`))
	})
}
