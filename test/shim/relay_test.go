package shim

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func call(id, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":{"name":"s_query","arguments":%s}}`, id, arguments)
}

func TestIDsNumbersAndUnknownPartsSurvive(t *testing.T) {
	e := mock(t)
	c := e.session()
	for _, id := range []string{`0`, `"0"`, `9007199254740993`, `-1`, `1.5`, `""`, `"\u00e9 é"`} {
		c.Send(call(id, `{"echo":[18446744073709551617,1.10,1e400]}`))
		testkit.Has(t, c.Reply(id).Body, "[18446744073709551617,1.10,1e400]")
	}
	c.Send(`{"x-before": 1.0, "params":{"a": 1}, "method":"vendor/unknown","jsonrpc":"2.0","id":"u","x-after":[]}`)
	testkit.Equal(t, "the server's answer", c.Reply(`"u"`).Code(), jsonrpc.CodeMethodNotFound)
	testkit.Has(t, e.record.Received("vendor/unknown")[0].Bytes(),
		`{"x-before": 1.0, "params":{"a": 1}, "method":"vendor/unknown","jsonrpc":"2.0","id":`, `,"x-after":[]}`)
	c.Notify("vendor/notice", `{"n":1}`)
	c.Call("s_query", `{"notify":"vendor/event","params":{"n":2.0}}`)
	testkit.Equal(t, "notice to the client", string(c.Expect("vendor/event").Body), `{"n":2.0}`)
	testkit.Equal(t, "notices to the server", len(e.record.Received("vendor/notice")), 1)
}

func TestBatchGetsOneArray(t *testing.T) {
	c := mock(t).session()
	c.Send(`[` + call("1", `{"sleep_ms":30,"echo":"slow"}`) + `,{"jsonrpc":"2.0","method":"vendor/notice"},7,` +
		call(`"dropped"`, `{"hang":true}`) + `,{"jsonrpc":"2.0","id":2,"method":"ping"}]`)
	c.Notify(mcp.Cancelled, `{"requestId":"dropped"}`)
	replies := c.Next()
	testkit.Equal(t, "kind", replies.Kind, jsonrpc.Batch)
	testkit.Has(t, replies.Body, `"id":1,`, "slow", `"id":2,`, `-32600`)
	testkit.Lacks(t, replies.Body, "dropped")
}

func TestSlowCallBlocksNoOtherAndCanBeCancelled(t *testing.T) {
	e := mock(t, "--fault", "mute-ping")
	c := e.session()
	c.Send(call(`"slow"`, `{"hang":true}`))
	progressing := c.Post(mcp.CallTool, `{"name":"s_query","arguments":{"progress":3,"sleep_ms":3},"_meta":{"progressToken":"p"}}`)
	c.Reply(progressing)
	testkit.Has(t, c.Await("the last progress", func(m jsonrpc.Message) bool { return m.Body.Get("progress").Equal(jsonrpc.Int(3)) }).Body, `"p"`)
	c.Result(mcp.Ping, "{}")
	c.Notify(mcp.Cancelled, `{"requestId":"slow","reason":"Esc"}`)
	c.Notify(mcp.Cancelled, `{"requestId":`+progressing+`}`) // it has been answered
	c.Call("s_query", "{}")
	cancels := e.record.Received(mcp.Cancelled)
	testkit.Equal(t, "cancellations", len(cancels), 1)
	testkit.Equal(t, "cancellation", string(cancels[0].Body),
		`{"requestId":`+string(e.record.Received(mcp.CallTool)[0].ID)+`,"reason":"Esc"}`)
	testkit.Equal(t, "boots", len(e.record.Starts()), 1)
}

func TestServersOwnRequests(t *testing.T) {
	e := mock(t, "--fault", "roots")
	c := e.start()
	opening := c.Post(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy, "roots", "sampling", "elicitation").Params))
	c.Answer(c.Expect(mcp.ListRoots), `{"roots":[]}`)
	c.Reply(opening)
	for _, method := range []string{mcp.Sample, mcp.Elicit, "vendor/question"} {
		asking := c.Post(mcp.CallTool, testkit.CallParams("s_query", `{"ask":"`+method+`","params":{"n":1.0}}`))
		question := c.Expect(method)
		testkit.Equal(t, "question", string(question.Body), `{"n":1.0}`)
		c.Answer(question, `{"answer":12345678901234567890}`)
		testkit.Has(t, c.Reply(asking).Body, "12345678901234567890")
	}
	// A client without roots is not asked, and the boot goes on.
	testkit.Has(t, e.session().Call("s_query", `{"echo":"booted"}`), "booted")
}

func TestServersListChangedIsPassedOn(t *testing.T) {
	c := mock(t).session()
	c.Call("s_query", `{"notify":"notifications/tools/list_changed"}`)
	c.Expect(mcp.Tools.Changed())
}

func TestLargeMessagesBothWays(t *testing.T) {
	e := mock(t)
	e.command = testkit.Mock(t, "s")
	c := e.session()
	for _, size := range []int{65 << 10, 30 << 20} {
		payload := strings.Repeat("x", size)
		if !strings.Contains(string(c.Call("s_query", `{"echo":"`+payload+`"}`)), payload) {
			t.Errorf("%d bytes did not come back whole", size)
		}
	}
}

func TestPastTheLimitOnlyThatRequestFails(t *testing.T) {
	e := mock(t)
	e.command = testkit.Mock(t, "s")
	c := e.session()
	testkit.Has(t, c.Call("s_query", fmt.Sprintf(`{"size":%d}`, jsonrpc.MaxMessage+1)), "limit of 128 MiB", `"isError":true`)
	c.Send(call(`"big"`, `{"echo":"`+strings.Repeat("x", jsonrpc.MaxMessage)+`"}`))
	testkit.Has(t, c.Reply(`"big"`).Body, "limit of 128 MiB")
	testkit.Has(t, c.Call("s_query", `{"echo":"goes on"}`), "goes on")
}

func TestMalformedInputGetsAnErrorAndTheSessionGoesOn(t *testing.T) {
	c := mock(t).start()
	c.Send("\ufeff" + `{"jsonrpc":"2.0","id":"bom","method":"ping"}` + "\r")
	testkit.Equal(t, "kind", c.Reply(`"bom"`).Kind, jsonrpc.Result)
	for line, code := range map[string]int64{
		`hello`: jsonrpc.CodeParse, `{"jsonrpc":"2.0","id":5,"method":"x","params":{`: jsonrpc.CodeParse,
		`[]`: jsonrpc.CodeInvalidRequest, `{"id":6,"method":"x"}`: jsonrpc.CodeInvalidRequest,
	} {
		c.Send(line)
		testkit.Equal(t, line, c.Next().Code(), code)
	}
	c.Initialize()
	testkit.Equal(t, "tools", len(c.Tools()), 1)
}

func TestNoiseGoesToTheLog(t *testing.T) {
	e := mock(t, "--stdout", "Server v1.2 listening", "--fault", "escapes,flood")
	c := e.session() // the client fails the test on any line that is not JSON-RPC
	for _, noise := range []string{`{\"level\":\"info\",\"id\":3,\"result\":\"ok\"}`, `[1,2]`, `got {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"x\"}`} {
		testkit.Has(t, c.Call("s_query", `{"stdout":"`+noise+`","echo":"real"}`), "real")
	}
	c.Close()
	testkit.Equal(t, "other messages", len(c.Unread()), 0)
	testkit.Has(t, e.stored("logs"), "Server v1.2 listening", "not a JSON-RPC 2.0 message")
	testkit.Lacks(t, e.stored("logs"), `"result":"ok"`)
}

func TestUnreadableReplyFailsItsRequest(t *testing.T) {
	c := mock(t).behind(`"$@" | while read -r line; do case $line in *NaN*) line=$(echo "$line" | tr -d '\\' | sed 's/"*NaN"*/NaN/');; esac; printf '%s\n' "$line"; done`).session()
	testkit.Has(t, c.Call("s_query", `{"echo":"NaN"}`), "not valid JSON", "outcome is unknown")
}

func TestPipedScriptGetsAllItsAnswers(t *testing.T) {
	cmd := mock(t, "--boot", "2500ms").cmd("run")
	cmd.Stdin = strings.NewReader(string(testkit.Handshake(mcp.LatestLegacy).Message(jsonrpc.Int(1)).Bytes()) + "\n" +
		`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n" + call("2", `{"echo":"last"}`))
	outcome := testkit.RunCommand(t, cmd)
	testkit.Has(t, outcome.Stdout, "serverInfo", "last")
	testkit.Equal(t, "status", outcome.Status, 0)
}

func TestAllowAndDenyHoldForListsAndCalls(t *testing.T) {
	e, _ := upgradable(t, tools("read_a", "read_secret", "write/a"))
	e.flags = []string{"--allow", "read_*", "--deny", "*secret"}
	c := e.session()
	testkit.Equal(t, "tools", strings.Join(c.Tools(), " "), "read_a")
	for _, params := range []string{
		`{"name":"read_secret"}`, `{"name":"write/a"}`, `{"name":"read_secre\u0074"}`,
		`{"name":"write/a","name":"read_a"}`, `{"name":"read_a","Name":"write/a"}`,
	} {
		testkit.Has(t, c.Request(mcp.CallTool, params).Body, "withheld")
		c.Notify(mcp.CallTool, params)
	}
	c.Call("read_a", "{}")
	testkit.Equal(t, "calls sent", e.calls(), 1)
}
