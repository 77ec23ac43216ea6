package remote

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

func toolWith(properties string) string {
	return `{"tools":[{"name":"t","inputSchema":{"type":"object","properties":{` + properties + `}}}]}`
}

func TestModernHeaders(t *testing.T) {
	list := func(v visit) {
		v.answer(toolWith(`"s":{"type":"string","x-mcp-header":"S"},"i":{"type":"integer","x-mcp-header":"I"},` +
			`"o":{"properties":{"b":{"type":["boolean","null"],"x-mcp-header":"B"}}}`))
	}
	for arguments, want := range map[string][3]string{
		`{"s":"plain text","i":-7,"o":{"b":false}}`: {"plain text", "-7", "false"},
		`{"s":"世","i":4.2e1,"o":{"b":null}}`:        {"=?base64?5LiW?=", "42", ""},
		`{"s":" a"}`:                                {"=?base64?IGE=?="},
		`{"s":"a\r\nb"}`:                            {"=?base64?YQ0KYg==?="},
		`{"s":"=?base64?x?="}`:                      {"=?base64?PT9iYXNlNjQ/eD89?="},
	} {
		run(t, server.Spec{}, on{mcp.Tools.Method(): list}, func(g *rig) {
			g.beModern()
			g.send(mcp.Tools.Method(), `{}`)
			g.result()
			g.send(call, `{"name":"t","arguments":`+arguments+`}`)
			g.result()
			g.wantHeaders(g.wantVisits("", 2)[1], mcphttp.Version, mcp.LatestModern, mcphttp.Method, call, mcphttp.Name, "t",
				"Mcp-Param-S", want[0], "Mcp-Param-I", want[1], "Mcp-Param-B", want[2])
		})
	}
}

func TestMcpName(t *testing.T) {
	run(t, server.Spec{}, nil, func(g *rig) {
		g.beModern()
		for method, want := range map[string]string{mcp.GetPrompt: "n", mcp.ReadResource: "u", "tasks/get": "k", mcp.Complete: ""} {
			g.send(method, `{"name":"n","uri":"u","taskId":"k"}`)
			g.result()
			g.wantHeaders(g.seen(method)[0], mcphttp.Name, want)
		}
	})
}

var annotated = map[string]bool{
	`"a":{"type":"string","x-mcp-header":"A"}`:                                          true,
	`"x-mcp-header":{"type":"string"}`:                                                  true,
	`"a":{"type":"object","default":{"x-mcp-header":1}}`:                                true,
	`"a":{"type":"string","x-mcp-header":""}`:                                           false,
	`"a":{"type":"string","x-mcp-header":"A B"}`:                                        false,
	`"a":{"type":"string","x-mcp-header":7}`:                                            false,
	`"a":{"type":"number","x-mcp-header":"A"}`:                                          false,
	`"a":{"type":["string","object"],"x-mcp-header":"A"}`:                               false,
	`"a":{"items":{"type":"string","x-mcp-header":"A"}}`:                                false,
	`"a":{"oneOf":[{"properties":{"b":{"type":"string","x-mcp-header":"A"}}}]}`:         false,
	`"a":{"type":"string","x-mcp-header":"A"},"b":{"type":"string","x-mcp-header":"a"}`: false,
}

func TestToolWithInvalidAnnotationIsLeftOut(t *testing.T) {
	for properties, valid := range annotated {
		var warning string
		page := jsonrpc.Value(toolWith(properties))
		got := new(mcphttp.Tools).Learn(page, func(w string) { warning = w })
		if valid && (!got.Equal(page) || warning != "") || !valid && (string(got) != `{"tools":[]}` || !strings.Contains(warning, `"t"`)) {
			t.Errorf("%s became %s, with warning %q", properties, got, warning)
		}
	}
}

func FuzzAnnotations(f *testing.F) {
	for properties := range annotated {
		f.Add(properties, `{"a":"x\r\ny"}`)
	}
	f.Fuzz(func(t *testing.T, properties, arguments string) {
		page := jsonrpc.Value(toolWith(properties))
		params := jsonrpc.Value(`{"arguments":` + arguments + `}`)
		if !jsonrpc.Valid(page) || !jsonrpc.Valid(params) {
			return
		}
		var tools mcphttp.Tools
		if got := tools.Learn(page, func(string) {}); !jsonrpc.Valid(got) {
			t.Errorf("the page became %s", got)
		}
		for name, value := range tools.Mirrored(jsonrpc.String("t"), params.Get("arguments")) {
			made := mcphttp.Of(value)
			if !mcphttp.IsToken(name) || strings.ContainsFunc(made, isControl) || value != nil && !mcphttp.Agrees([]string{made}, value) {
				t.Errorf("made the header %q: %q of %s", name, made, value)
			}
		}
	})
}

func TestHeaderMismatchListsAgain(t *testing.T) {
	list := func(v visit) {
		if v.Body.Get("cursor") == nil {
			v.answer(`{"tools":[],"nextCursor":""}`)
			return
		}
		v.stream("data: %s\n\n", v.reply(toolWith(`"a":{"type":"string","x-mcp-header":"A"}`)))
	}
	strict := func(v visit) {
		if v.r.Header.Get("Mcp-Param-A") != "good" {
			v.refuse(400, mcp.CodeHeaderMismatch)
			return
		}
		v.behave()
	}
	run(t, server.Spec{}, on{mcp.Tools.Method(): list, call: strict}, func(g *rig) {
		g.beModern()
		g.send(call, `{"name":"t","arguments":{"a":"good"}}`)
		g.result()
		g.send(call, `{"name":"t","arguments":{"a":"bad"}}`)
		g.says(string(g.message().Body), fmt.Sprint(mcp.CodeHeaderMismatch))
		g.wantVisits(call, 4)
	})
}

func TestIdentityFollowsHeaders(t *testing.T) {
	identity := func(headers ...server.Header) string {
		return Identity(server.Spec{URL: serverURL, Headers: headers}, state.Dir(t.TempDir()))
	}
	ann := server.Header{Name: "X-Key", Value: "ann"}
	bob := server.Header{Name: "X-Key", Value: "bob"}
	team := server.Header{Name: "X-Team", Value: "1"}
	if identity(ann) == identity(bob) || identity(ann) == identity() || identity(ann, team) != identity(team, ann) {
		t.Error("the identity does not follow the headers' values alone")
	}
}
