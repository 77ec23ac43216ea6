// Package mock_test checks the mock server, on which every other test and the benchmark rely, and the probe against it.
package mock_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func start(t *testing.T, flags ...string) *testkit.Client {
	t.Helper()
	return testkit.Start(t, testkit.Command(t, "", append([]string{"mock", "m"}, flags...)...))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestDelaysAreNeverCutShort(t *testing.T) {
	t.Parallel()
	testkit.Binary(t)
	launched := time.Now()
	c := start(t, "--boot", "60ms", "--init", "70ms", "--tool", "80ms")
	c.Initialize()
	opened := time.Now()
	equal(t, "the result", testkit.Text(c.Call("m_query", "")), "m: ok")
	handshake := opened.Sub(launched)
	call := time.Since(opened)
	if handshake < 130*time.Millisecond || call < 80*time.Millisecond {
		t.Errorf("opened in %v and called in %v, want at least 130ms and 80ms", handshake, call)
	}
}

func TestEras(t *testing.T) {
	t.Parallel()
	for era, codes := range map[string][2]int64{"legacy": {-32601, 0}, "modern": {0, -32601}, "both": {0, 0}} {
		equal(t, era+": discover", start(t, "--era", era).Discover().Code(), codes[0])
		equal(t, era+": initialize", start(t, "--era", era).Request(mcp.Initialize, "{}").Code(), codes[1])
	}
	c := start(t, "--era", "modern")
	equal(t, "a request without _meta", c.Request("tools/list", "").Code(), jsonrpc.CodeInvalidParams)
	equal(t, "an unknown version", c.Request(mcp.Discover, string(testkit.Handshake("2099-01-01").Params)).Code(), mcp.CodeUnsupportedVersion)
}

func TestCallsRunSideBySideAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Initialize("sampling")
	c.Post(mcp.CallTool, testkit.CallParams("m_query", `{"hang":true}`))
	asking := c.Post(mcp.CallTool, testkit.CallParams("m_query", `{"ask":"sampling/createMessage"}`))
	question := c.Expect(mcp.Sample)
	equal(t, "a big number", string(c.Call("m_query", `{"echo":9007199254740993}`).Get("structuredContent", "echo")), "9007199254740993")

	c.Notify(mcp.Cancelled, `{"requestId":`+asking+`}`)
	equal(t, "the withdrawn question", string(c.Expect(mcp.Cancelled).Body.Get("requestId")), string(question.ID))
	c.Result(mcp.Ping, "")
	equal(t, "the exit status", c.Close(), 0)
	equal(t, "replies to the hung and the cancelled call", len(c.Unread()), 0)
}

func TestArguments(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.Initialize()
	equal(t, "pid", testkit.Text(c.Call("m_query", `{"pid":true}`)), strconv.Itoa(c.Cmd.Process.Pid))
	equal(t, "env", testkit.Text(c.Call("m_query", `{"env":"PATH"}`)), os.Getenv("PATH"))
	equal(t, "an unknown tool", c.Request(mcp.CallTool, testkit.CallParams("other", "")).Code(), jsonrpc.CodeInvalidParams)

	c.Result(mcp.CallTool, `{"name":"m_query","arguments":{"progress":2},"_meta":{"progressToken":"p"}}`)
	equal(t, "the first progress", string(c.Next().Body), `{"progressToken":"p","progress":1,"total":2}`)
	equal(t, "the second progress", string(c.Next().Body), `{"progressToken":"p","progress":2,"total":2}`)

	asking := c.Post(mcp.CallTool, testkit.CallParams("m_query", `{"ask":"roots/list"}`))
	c.Answer(c.Expect(mcp.ListRoots), `{"roots":[]}`)
	equal(t, "the answer", testkit.Text(c.Reply(asking).Body), `{"roots":[]}`)

	for _, fill := range []string{"plain", "escaped", "json"} {
		result := c.Call("m_query", `{"size":100001,"fill":"`+fill+`"}`)
		if frame := len(result) - 100001; frame < 0 || frame > 60 || !utf8.Valid(result) {
			t.Errorf("a %s result of size 100001 has %d bytes", fill, len(result))
		}
	}
	c.Post(mcp.CallTool, testkit.CallParams("m_query", `{"crash":7}`))
	equal(t, "the exit status", c.Wait(), 7)
}

func TestModernChangesGoToListenersOnly(t *testing.T) {
	t.Parallel()
	const change = `{"notify":"notifications/tools/list_changed"}`
	c := start(t, "--era", "modern")
	c.Discover()
	c.Call("m_query", change)
	equal(t, "messages before a listen", len(c.Unread()), 0)
	listen := c.Post(mcp.Listen, `{"notifications":{"toolsListChanged":true}}`)
	c.Call("m_query", change)
	equal(t, "the first message", c.Next().Method, mcp.Acknowledged)
	equal(t, "the change's listen", string(c.Next().Body.Get(mcp.Meta, mcp.MetaSubscription)), listen)
	equal(t, "a question", c.Call("m_query", `{"ask":"roots/list"}`).Get("resultType").Text(), "input_required")
}

func TestLists(t *testing.T) {
	t.Parallel()
	c := start(t, "--tools", "5", "--page-size", "2", "--full")
	c.Initialize()
	equal(t, "the first cursor", string(c.Result("tools/list", "").Get("nextCursor")), `""`)
	equal(t, "the tools", strings.Join(c.Tools(), " "), "m_query m_query2 m_query3 m_query4 m_query5")
	equal(t, "a bad cursor", c.Request("tools/list", `{"cursor":"99"}`).Code(), jsonrpc.CodeInvalidParams)
	for list := mcp.Prompts; list < mcp.Lists; list++ {
		equal(t, list.Method(), len(slices.Collect(c.List(list).Get(list.Field()).Items())), 1)
	}

	file := filepath.Join(t.TempDir(), "tools.json")
	c = start(t, "--tools-file", file)
	for _, name := range []string{"old", "new"} {
		write(t, file, "[\n  {\"name\": \""+name+"\"}\n]\n")
		equal(t, "the tools from a file", strings.Join(c.Tools(), " "), name)
		equal(t, "their result", testkit.Text(c.Call(name, "")), "m: ok")
	}
}

func TestWeights(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for _, path := range []string{"f", "1/f", "1/2/f", "1/2/3/f", "1/2/3/4/f"} {
		write(t, filepath.Join(root, "in", path), "one\ntwo")
	}
	write(t, filepath.Join(root, "outside"), "")
	for weight, indexed := range map[string]string{"light": "0", "medium": "2", "heavy": "4"} {
		c := start(t, "--weight", weight, "--root", filepath.Join(root, "in"))
		equal(t, weight+": indexed", string(c.Initialize().Get("serverInfo", "indexed")), indexed)
		equal(t, "count_lines", testkit.Text(c.Call("count_lines", `{"path":"1/f"}`)), "2")
		equal(t, "hash_file", testkit.Text(c.Call("hash_file", `{"path":"f"}`)), fmt.Sprintf("%x", sha256.Sum256([]byte("one\ntwo"))))
		equal(t, "a file outside the root is an error", c.Call("hash_file", `{"path":"../outside"}`).Get("isError").IsTrue(), true)
	}
}

func TestStartUpFaults(t *testing.T) {
	t.Parallel()
	equal(t, "a failed start", testkit.Run(t, "", "mock", "m", "--stdout", "out", "--stderr", "err", "--exit", "3"),
		testkit.Outcome{Stdout: "out\n", Stderr: "err\n", Status: 3})
	equal(t, "the flood", len(testkit.Run(t, "", "mock", "m", "--fault", "flood").Stderr), 1<<20)

	escapes := testkit.Command(t, "", "mock", "m", "--fault", "escapes")
	escapes.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	equal(t, "escapes", testkit.RunCommand(t, escapes).Stdout, "\x1b]0;mock\a\x1b[0m"+`{"jsonrpc":"2.0","id":1,"result":{}}`+"\n")

	c := start(t, "--fault", "mute-ping,mute-discover")
	c.Post(mcp.Ping, "")
	c.Post(mcp.Discover, "")
	c.Initialize()
	equal(t, "replies to ping and discover", len(c.Unread()), 0)

	c = start(t, "--fault", "exit-on-discover")
	c.Post(mcp.Discover, "")
	equal(t, "the status after discover", c.Wait(), 1)

	record := testkit.NewRecord(t)
	c = start(t, "--fault", "buffered", "--record", record.Path)
	first := c.Post(mcp.Ping, "")
	c.Post(mcp.Ping, "")
	testkit.Eventually(t, "both pings have arrived", func() bool { return len(record.Received(mcp.Ping)) == 2 })
	equal(t, "replies while stdin is open", len(c.Unread()), 0)
	c.CloseInput()
	c.Reply(first)
}

func TestRootsDuringBoot(t *testing.T) {
	t.Parallel()
	c := start(t, "--fault", "roots")
	handshake := c.Post(mcp.Initialize, "{}")
	question := c.Next()
	equal(t, "the first message", question.Method, mcp.ListRoots)
	c.Answer(question, `{"roots":[]}`)
	c.Reply(handshake)

	c = start(t, "--fault", "late-roots")
	c.Initialize("roots")
	list := c.Post("tools/list", "")
	c.Answer(c.Expect(mcp.ListRoots), `{"roots":[{"uri":"file:///project"}]}`)
	equal(t, "the list names the root", strings.Contains(string(c.Reply(list).Body), "file:///project"), true)
}

func TestGrandchildOutlivesTheMock(t *testing.T) {
	t.Parallel()
	record := testkit.NewRecord(t)
	c := start(t, "--fault", "grandchild", "--record", record.Path)
	c.Initialize()
	c.Close()
	equal(t, "the starts", fmt.Sprint(record.Starts()), fmt.Sprint([]int{c.Cmd.Process.Pid}))
	pid := record.Children()[0]
	equal(t, "the child is alive", testkit.Alive(pid), true)
	if child, err := os.FindProcess(pid); err == nil {
		_ = child.Kill()
	}
	testkit.Gone(t, pid)
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	for flag, complaint := range map[string]string{
		"--fault=nope": `no fault "nope"`, "--era=new": "--era takes", "--weight=huge": "--weight takes",
		"--boot=-1s": "negative", "--boot=5": "--boot", "--tools=999999999": "limit",
	} {
		if out := testkit.Run(t, "", "mock", "m", flag); out.Status != 2 || out.Stdout != "" || !strings.Contains(out.Stderr, complaint) {
			t.Errorf("%s gave %+v, want status 2 and %q", flag, out, complaint)
		}
	}
}
