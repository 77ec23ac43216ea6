//go:build unix

package keeper_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A poster sends a message to an HTTP front, in a session if one is named.
type poster func(session string, m jsonrpc.Message) (result jsonrpc.Value, newSession string)

// serveHTTP serves the entry over HTTP until the test ends.
func (e *entry) serveHTTP() poster {
	t := e.t
	command, _ := json.Marshal(e.command[0])
	args, _ := json.Marshal(e.command[1:])
	config := jsonrpc.Value(nil).Set(jsonrpc.Object(jsonrpc.F("command", command), jsonrpc.F("args", args)), "mcpServers", e.name)
	must(t, e.home.Write("", "mcp.json", config))
	cmd := testkit.Command(t, e.home, "serve", "-c", e.home.Path("mcp.json"), e.flags[0], e.flags[1], "--no-auth", "--http", "127.0.0.1:0")
	cmd.Dir = e.dir
	front := testkit.Start(t, cmd)
	t.Cleanup(func() {
		signal(t, cmd.Process.Pid, syscall.SIGTERM)
		front.Wait()
	})
	var url string
	testkit.Eventually(t, "the front listens", func() bool {
		url = regexp.MustCompile(`http://\S+/mcp`).FindString(front.Stderr())
		return url != ""
	})
	return func(session string, m jsonrpc.Message) (result jsonrpc.Value, newSession string) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(m.Bytes()))
		request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		switch {
		case session != "":
			request.Header.Set("Mcp-Session-Id", session)
		case m.Method == mcp.CallTool:
			request.Header.Set("Mcp-Protocol-Version", mcp.LatestModern)
			request.Header.Set("Mcp-Method", m.Method)
			request.Header.Set("Mcp-Name", m.Body.Get("name").Text())
		}
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		for line := range bytes.Lines(body) {
			if reply, err := jsonrpc.Parse(bytes.TrimPrefix(line, []byte("data:"))); err == nil && reply.IsReply() {
				result = reply.Body
			}
		}
		return result, response.Header.Get("Mcp-Session-Id")
	}
}

func pidCall() jsonrpc.Message {
	return jsonrpc.NewRequest(jsonrpc.Int(2), mcp.CallTool, jsonrpc.Value(testkit.CallParams("db__db_query", `{"pid":true}`)))
}

// visit opens a legacy session, leaves it open, and returns the process that serves it.
func (post poster) visit() string {
	_, session := post("", testkit.Handshake(mcp.LatestLegacy).Message(jsonrpc.Int(1)))
	post(session, jsonrpc.NewNotification(mcp.Initialized, nil))
	result, _ := post(session, pidCall())
	return testkit.Text(result)
}

func TestHTTPSessionsShareTheShimsProcess(t *testing.T) {
	e := newEntry(t, "shared")
	want := strconv.Itoa(e.visit())
	post := e.serveHTTP()
	for range 2 {
		equal(t, "a legacy session's process", post.visit(), want)
	}
	call := pidCall()
	call.Body = call.Body.Set(testkit.Handshake(mcp.LatestModern).Params.Get(mcp.Meta), mcp.Meta)
	result, _ := post("", call)
	equal(t, "a modern request's process", testkit.Text(result), want)
}

func TestEachHTTPSessionGetsASpareOfItsOwn(t *testing.T) {
	e := newEntry(t, "spare")
	post := e.serveHTTP()
	post.visit()
	var taken []int
	for range 3 {
		spare := e.kept(server.Ready, taken...).PID
		equal(t, "the session's process", post.visit(), strconv.Itoa(spare))
		taken = append(taken, spare)
	}
}
