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
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestHTTPSessionsShareTheShimsProcess(t *testing.T) {
	e := newEntry(t, "shared")
	want := strconv.Itoa(e.visit())

	command, _ := json.Marshal(e.command[0])
	args, _ := json.Marshal(e.command[1:])
	config := jsonrpc.Value(nil).Set(jsonrpc.Object(jsonrpc.F("command", command), jsonrpc.F("args", args)), "mcpServers", e.name)
	must(t, e.home.Write("", "mcp.json", config))
	cmd := testkit.Command(t, e.home, "serve", "-c", e.home.Path("mcp.json"), "--start", "shared", "--no-auth", "--http", "127.0.0.1:0")
	cmd.Dir = e.dir
	front := testkit.Start(t, cmd)
	defer signal(t, cmd.Process.Pid, syscall.SIGTERM)
	var url string
	testkit.Eventually(t, "the front listens", func() bool {
		url = regexp.MustCompile(`http://\S+/mcp`).FindString(front.Stderr())
		return url != ""
	})
	post := func(session string, m jsonrpc.Message) (result jsonrpc.Value, newSession string) {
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

	call := jsonrpc.NewRequest(jsonrpc.Int(2), mcp.CallTool, jsonrpc.Value(testkit.CallParams("db__db_query", `{"pid":true}`)))
	for range 2 {
		_, session := post("", testkit.Opening(mcp.LatestLegacy).Message(jsonrpc.Int(1)))
		post(session, jsonrpc.NewNotification(mcp.Initialized, nil))
		result, _ := post(session, call)
		equal(t, "a legacy session's process", testkit.Text(result), want)
	}
	call.Body = call.Body.Set(testkit.Opening(mcp.LatestModern).Params.Get(mcp.Meta), mcp.Meta)
	result, _ := post("", call)
	equal(t, "a modern request's process", testkit.Text(result), want)
}
