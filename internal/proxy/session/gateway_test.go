package session_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
)

// answering has f answer a method with the result that a function makes of its params.
func (f *fake) answering(method string, result func(params jsonrpc.Value) string) *fake {
	others := f.script
	f.script = func(m jsonrpc.Message) messages {
		switch {
		case m.Method == method:
			return messages{jsonrpc.NewResult(m.ID, jsonrpc.Value(result(m.Body)))}
		case others != nil:
			return others(m)
		}
		return nil
	}
	return f
}

func always(result string) func(jsonrpc.Value) string {
	return func(jsonrpc.Value) string { return result }
}

// declaring has f open with these capabilities and instructions.
func (f *fake) declaring(capabilities, instructions string) *fake {
	return f.answering(mcp.Initialize, always(fmt.Sprintf(
		`{"protocolVersion":"2025-11-25","capabilities":%s,"instructions":%q,"serverInfo":{"name":"fake","version":"1"}}`, capabilities, instructions)))
}

func (f *fake) offering(tools ...string) *fake {
	return f.answering(mcp.Tools.Method(), always(`{"tools":[`+strings.Join(tools, ",")+`]}`))
}

// gatewayFor opens a gateway as a client that is known to behave so, and returns the result of its handshake.
func gatewayFor(t *testing.T, known mcp.Client, fakes ...*fake) (*client, jsonrpc.Value) {
	t.Helper()
	known.Name = "test"
	var configs []upstream.Config
	for _, f := range fakes {
		config := f.config()
		config.Clients = mcp.Clients{known}
		configs = append(configs, config)
	}
	c := connect(t, func(out jsonrpc.Sink) *session.Session { return session.Gateway(configs, session.Options{}, out) })
	reply := c.reply(c.post(mcp.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test"}}`))
	c.send(jsonrpc.NewNotification(mcp.Initialized, nil))
	return c, reply.Body
}

func (c *client) call(tool string) stamped {
	c.t.Helper()
	return c.reply(c.postCall(tool, ""))
}

func (c *client) read(uri string) stamped {
	c.t.Helper()
	return c.reply(c.post(mcp.ReadResource, fmt.Sprintf(`{"uri":%q}`, uri)))
}

func TestACancelledRequestGetsNoAnswer(t *testing.T) {
	requests := map[string][2]string{
		"list":          {mcp.Tools.Method(), `{}`},
		"call":          {mcp.CallTool, `{"name":"query"}`},
		"read":          {mcp.ReadResource, `{"uri":"x:y"}`},
		"aliased read":  {mcp.ReadResource, `{"uri":"preheat://a/x:y"}`},
		"wait for some": {mcp.CallTool, `{"name":"preheat_status","arguments":{"wait":["a"]}}`},
	}
	for name, request := range requests {
		t.Run(name, func(t *testing.T) {
			timed(t, func(t *testing.T, _ func() time.Duration) {
				c := gateway(t, session.Options{Bare: true}, newFake(t, "a", 3*time.Second), newFake(t, "b", 3*time.Second))
				c.initialize()
				c.send(mcp.Cancel(c.post(request[0], request[1]), ""))
				time.Sleep(time.Minute)
				for _, m := range c.rest() {
					if m.IsReply() {
						t.Errorf("the client got %s", m.Bytes())
					}
				}
				equal(t, "a later list", c.tools(), "a__query b__query preheat_status")
			})
		})
	}
}

func TestABatchIsAnsweredAsOne(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		c := shim(t, newFake(t, "db", 0))
		c.initialize()
		c.send(jsonrpc.Message{Kind: jsonrpc.Batch, Body: jsonrpc.Value(`[7,{"jsonrpc":"2.0","id":"5","method":"ping"},` +
			`{"jsonrpc":"2.0","id":6,"method":"tools/call","params":{"name":"query","arguments":{"do":"hang"}}}]`)})
		c.send(jsonrpc.NewRequest(jsonrpc.String("6"), mcp.Ping, nil))
		c.reply(jsonrpc.String("6")) // It is not the batch's 6.
		equal(t, "messages while one reply is missing", len(c.rest()), 0)
		c.send(mcp.Cancel(jsonrpc.Int(6), ""))
		says(t, c.await(func(m stamped) bool { return m.Kind == jsonrpc.Batch }), `"code":-32600`, `"id":"5"`)
	})
}

func TestASlowServersInstructionsComeWithItsFirstCall(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		quick := newFake(t, "quick", time.Second).declaring(`{"tools":{}}`, "Rules of quick.")
		slow := newFake(t, "slow", 3*time.Second).declaring(`{"tools":{}}`, "Rules of slow.")
		c, result := gatewayFor(t, mcp.Client{}, quick, slow)
		equal(t, "instructions", result.Get("instructions").Text(), "## quick (names start with quick__)\nRules of quick.")
		c.tools()
		says(t, c.call("quick__query"), "done")
		says(t, c.call("slow__query"), "Rules of slow.", `"isError":true`)
		equal(t, "calls sent without the instructions", len(slow.received(mcp.CallTool)), 0)
		says(t, c.call("slow__query"), "done")
	})
}

func TestInstructionsFitTheClientsLimit(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		long := newFake(t, "long", 0).declaring(`{"tools":{}}`, strings.Repeat("a", 3500)+" End of long.")
		short := newFake(t, "short", 0).declaring(`{"tools":{}}`, strings.Repeat("b", 1500)+" End of short.")
		c, result := gatewayFor(t, mcp.Client{MaxInstructions: 4096}, long, short)
		merged := result.Get("instructions").Text()
		if len([]rune(merged)) > 4096 || !strings.Contains(merged, "End of short.") || !strings.Contains(merged, "The instructions of long did not fit") {
			t.Errorf("instructions = %s", merged)
		}
		c.tools()
		says(t, c.call("short__query"), "done")
		says(t, c.call("long__query"), "End of long.", `"isError":true`)
		says(t, c.call("long__query"), "done")
	})
}

func TestExtensionsAreDeclaredAndRouted(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		chat := newFake(t, "chat", 0).declaring(`{"tools":{},"tasks":{},"experimental":{"acme/chat":{"rooms":1}}}`, "")
		charts := newFake(t, "charts", 0).declaring(`{"tools":{},"extensions":{"io.modelcontextprotocol/ui":{},"io.modelcontextprotocol/tasks":{}}}`, "")
		c, result := gatewayFor(t, mcp.Client{ListCache: "acme/list-cache"}, chat, charts)
		declared := result.Get("capabilities")
		equal(t, "experimental", string(declared.Get("experimental")), `{"acme/chat":{"rooms":1},"acme/list-cache":{"cacheable":false}}`)
		equal(t, "extensions", string(declared.Get("extensions")), `{"io.modelcontextprotocol/ui":{}}`)
		equal(t, "tasks", declared.Get("tasks").Present(), false)

		c.tools()
		says(t, c.reply(c.post("acme/chat/join", "{}")), "done")
		c.send(jsonrpc.NewNotification("notifications/acme/chat/typing", nil))
		equal(t, "notices to the server that defines them", len(chat.received("notifications/acme/chat/typing")), 1)
		equal(t, "notices to the other", len(charts.received("notifications/acme/chat/typing")), 0)
		equal(t, "a method that either could have", c.reply(c.post("other/method", "{}")).Code(), jsonrpc.CodeMethodNotFound)
	})
}

func TestOneBadToolCostsNoOther(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		odd := newFake(t, "odd", 0).offering(
			`{"name":"array","inputSchema":{"type":"array"}}`,
			`{"name":"text","inputSchema":"object"}`,
			`{"name":"union","inputSchema":{"oneOf":[]}}`,
			`{"name":"numbers","inputSchema":{"type":"object","required":[1]}}`,
			`{"name":"output","inputSchema":{"type":"object"},"outputSchema":{"type":"string"}}`,
			`{"inputSchema":{"type":"object"}}`,
			`{"name":"hint","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":"yes"}}`,
			`{"name":"argument","inputSchema":{"type":"object","properties":{"a":"string"}}}`,
			`{"name":"nulls","description":null,"inputSchema":{"properties":{"a":true},"required":null}}`)
		var warnings []string
		options := session.Options{Warn: func(line string) { warnings = append(warnings, line) }}
		c := gateway(t, options, odd, newFake(t, "well", 0))
		c.initialize()
		equal(t, "tools", c.tools(), "odd__nulls well__query preheat_status")
		says(t, c.reply(c.post(mcp.Tools.Method(), "{}")),
			`{"name":"odd__nulls","inputSchema":{"properties":{"a":{}},"type":"object"}}`, `Left out: the tool \"array\" of \"odd\"`)
		equal(t, "warnings", len(warnings), 8)
		equal(t, "the first", warnings[0], `left out: the tool "array" of "odd", because the type of its inputSchema is not "object"`)
	})
}

func chartServer(t *testing.T, name string, tools ...string) *fake {
	t.Helper()
	const chart = `{"name":"chart","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://charts/view"},"ui/resourceUri":"ui://charts/view"}}`
	return newFake(t, name, 0).declaring(`{"tools":{},"resources":{}}`, "").offering(append(tools, chart)...).
		answering(mcp.ReadResource, func(params jsonrpc.Value) string {
			return fmt.Sprintf(`{"contents":[{"uri":%s,"text":"%s has %s"}]}`, params.Get("uri"), name, params.Get("uri").Text())
		})
}

func TestEachServersViewIsItsOwn(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		c := gateway(t, session.Options{}, chartServer(t, "dev"), chartServer(t, "prod"))
		c.initialize()
		says(t, c.reply(c.post(mcp.Tools.Method(), "{}")),
			`{"resourceUri":"ui://preheat/dev/charts/view"},"ui/resourceUri":"ui://preheat/dev/charts/view"`, `"ui://preheat/prod/charts/view"`)
		says(t, c.read("ui://preheat/prod/charts/view"), `"uri":"ui://preheat/prod/charts/view"`, "prod has ui://charts/view")
		says(t, c.read("ui://charts/view"), "Several servers")
		says(t, c.call("chart"), "Use dev__chart or prod__chart")
	})
}

func TestAViewCallsToolsByTheirOwnNames(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		charts := chartServer(t, "charts",
			`{"name":"zoom","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["app"]}}}`,
			`{"name":"drop","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["model"]}}}`)
		c := gateway(t, session.Options{}, charts, newFake(t, "db", 0).declaring(`{"tools":{},"resources":{}}`, ""))
		c.initialize()
		equal(t, "tools", c.tools(), "zoom charts__drop charts__chart db__query preheat_status")
		says(t, c.read("ui://charts/view"), "charts has ui://charts/view")
		says(t, c.call("zoom"), "done")
		says(t, c.call("chart"), "done")
		says(t, c.call("drop"), "Unknown tool")
		says(t, c.call("query"), "Unknown tool")
	})
}

func TestManyLateServersAreAnnouncedInAFewNotices(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		const late = 40
		fakes := []*fake{newFake(t, "first", 0)}
		for i := range late {
			fakes = append(fakes, newFake(t, fmt.Sprint("s", i), 3*time.Second+time.Duration(i)*50*time.Millisecond))
		}
		c := gateway(t, session.Options{Need: []string{"first"}}, fakes...)
		c.initialize()
		tools := c.tools()
		notices := 0
		for strings.Count(tools, "__query") <= late {
			c.expect(mcp.Tools.Changed())
			notices++
			tools = c.tools()
		}
		if notices > 7 {
			t.Errorf("%d servers caused %d notices", late, notices)
		}

		// A change that a call makes is passed on ahead of its result, whatever came before.
		fakes[0].with(func() {
			fakes[0].script = func(m jsonrpc.Message) messages { return messages{toolsChanged(), answer(m)} }
		})
		c.call("first__query")
		equal(t, "notices before the result", len(c.unread), 1)
	})
}

// pagedServer has so many pages of one resource each.
func pagedServer(t *testing.T, name string, pages int64) *fake {
	t.Helper()
	return newFake(t, name, 0).declaring(`{"resources":{}}`, "").
		answering(mcp.Templates.Method(), always(`{"resourceTemplates":[]}`)).
		answering(mcp.ReadResource, always(`{"contents":[{"text":"from `+name+`"}]}`)).
		answering(mcp.Resources.Method(), func(params jsonrpc.Value) string {
			page, _ := jsonrpc.Value(params.Get("cursor").Text()).Int()
			result := fmt.Sprintf(`{"resources":[{"uri":"%s://%d"}]`, name, page)
			if page+1 < pages {
				result += fmt.Sprintf(`,"nextCursor":"%d"`, page+1)
			}
			return result + "}"
		})
}

func TestALongListIsRelayedPageByPage(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		const long = 1100
		c := gateway(t, session.Options{}, pagedServer(t, "a", long), pagedServer(t, "b", 2), pagedServer(t, "c", long))
		c.initialize()
		seen := map[string]int{}
		for params := jsonrpc.EmptyObject; params != nil; {
			page := c.reply(c.post(mcp.Resources.Method(), string(params))).Body
			for resource := range page.Get("resources").Items() {
				seen[resource.Get("uri").Text()]++
			}
			params = nil
			if cursor := page.Get("nextCursor"); cursor != nil {
				params = jsonrpc.Object(jsonrpc.F("cursor", cursor))
			}
		}
		equal(t, "resources", len(seen), 2*long+2)
		equal(t, "times that one was listed", seen["c://7"], 1)
		says(t, c.read("c://7"), "from c")
		equal(t, "a cursor of another's", c.reply(c.post(mcp.Resources.Method(), `{"cursor":"7"}`)).Code(), jsonrpc.CodeInvalidParams)
	})
}
