package httpfront

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

func echo(arguments string) string {
	return request("7", mcp.CallTool, `"name":"echo","arguments":`+arguments+`,"_meta":{`+who+`}`)
}

func slow(meta string) string {
	return request("1", mcp.CallTool, `"name":"slow","_meta":{`+who+meta+`}`)
}

func TestALoneReplyIsPlainJSON(t *testing.T) {
	withFront(t, func(r *rig) {
		reply := r.modern(echo("{\r\n\"big\": 9007199254740993\n}"), "Mcp-Session-Id: ignored")
		want := `{"jsonrpc":"2.0","id":7,"result":{  "big": 9007199254740993 }}`
		if got := reply.want(200); got != want {
			r.Errorf("got %s, want %s", got, want)
		}
		if reply.header("Content-Type") != typeJSON || reply.header(mcphttp.Session) != "" {
			r.Errorf("headers = %v", reply.http.Header)
		}
		if line := string(r.pooled.last().Bytes()); strings.ContainsAny(line, "\r\n") {
			r.Errorf("the server got more than one line: %q", line)
		}
	})
}

func TestModernRequestsAreChecked(t *testing.T) {
	list := request("7", "tools/list", `"_meta":{`+who+`}`)
	for name, c := range map[string]struct {
		body, header string
		status       int
		want         string
	}{
		"no _meta":               {request("7", "tools/list", ""), "A:", 400, "-32602"},
		"no version header":      {list, "MCP-Protocol-Version:", 400, "-32020"},
		"another version header": {list, "MCP-Protocol-Version: 2025-11-25", 400, "-32020"},
		"another method":         {list, "Mcp-Method: TOOLS/LIST", 400, "-32020"},
		"no name":                {echo("{}"), "Mcp-Name:", 400, "-32020"},
		"another name":           {echo("{}"), "Mcp-Name: other", 400, "-32020"},
		"an encoded name":        {echo("{}"), "Mcp-Name: =?base64?ZWNobw==?=", 200, "result"},
		"a mirrored argument":    {echo(`{"to":{"n":42}}`), "Mcp-Param-N: 42.0", 200, "result"},
		"a null argument":        {echo(`{"to":{"n":null}}`), "A:", 200, "result"},
		"another argument":       {echo(`{"to":{"n":9007199254740993}}`), "Mcp-Param-N: 9007199254740992", 400, "-32020"},
		"an unmirrored argument": {echo(`{"to":{"n":true}}`), "A:", 400, "-32020"},
		"an invented argument":   {echo(`{}`), "Mcp-Param-N: 1", 400, "-32020"},
		"bad base64":             {echo(`{"to":{"n":"x"}}`), "Mcp-Param-N: =?base64?eA?=", 400, "-32020"},
		"an unknown version":     {strings.Replace(list, "2026-07-28", "2099-01-01", 1), "MCP-Protocol-Version: 2099-01-01", 400, "-32022"},
		"a removed method":       {strings.Replace(list, "tools/list", "initialize", 1), "A:", 404, "-32601"},
		"an unknown method":      {strings.Replace(list, "tools/list", "no/such", 1), "A:", 404, "-32601"},
		"broken JSON":            {list[:len(list)-1], "A:", 400, "-32700"},
	} {
		t.Run(name, func(t *testing.T) {
			withFront(t, func(r *rig) { r.modern(c.body, c.header).want(c.status, c.want, `"id":7`) })
		})
	}
}

func TestLegacyServersSendAClientBackToInitialize(t *testing.T) {
	withFront(t, func(r *rig) {
		for _, method := range []string{mcp.Discover, "tools/list"} {
			r.modern(request("1", method, `"_meta":{`+who+`}`)).want(http.StatusBadRequest, "-32600", "--start shared")
		}
	}, func(s *fakeSession) { s.refuses = true })
}

func TestClientsWithTheSameIDsStayApart(t *testing.T) {
	withFront(t, func(r *rig) {
		first := r.modern(slow(`,"progressToken":"p"`))
		a := r.pooled.last()
		second := r.modern(slow(`,"progressToken":"p"`))
		b := r.pooled.last()
		r.pooled.out.Send(notification(mcp.Progress, `{"progress":1,"progressToken":`+string(b.Body.Get("_meta", "progressToken"))+`}`))
		second.wantEvent(`"progressToken":"p"`)
		r.pooled.out.Send(jsonrpc.NewResult(a.ID, jsonrpc.Value(`{"for":"a"}`)))
		r.pooled.out.Send(jsonrpc.NewResult(b.ID, jsonrpc.Value(`{"for":"b"}`)))
		second.wantEvent(`"id":1,"result":{"for":"b"}`)
		if body := first.want(200, `"id":1,"result":{"for":"a"}`); strings.Contains(body, "progress") {
			r.Errorf("the first client got %s", body)
		}
	})
}

func TestHangingUpCancelsAModernRequest(t *testing.T) {
	withFront(t, func(r *rig) {
		reply := r.modern(slow(""))
		call := r.pooled.last()
		reply.hangUp()
		if m := r.pooled.last(); m.Method != mcp.Cancelled || !m.Body.Get("requestId").Equal(call.ID) {
			r.Errorf("the server got %s", m.Bytes())
		}
	})
}

func TestAQuietResponseIsKeptAlive(t *testing.T) {
	withFront(t, func(r *rig) {
		start := time.Now()
		reply := r.modern(slow(""))
		if reply.header("X-Accel-Buffering") != "no" {
			r.Errorf("headers = %v", reply.http.Header)
		}
		const comments = 20 // for longer than any of the server's own timeouts
		if _, err := io.ReadFull(reply.lines, make([]byte, comments*len(":\n\n"))); err != nil || time.Since(start) != comments*keepAlive {
			r.Fatalf("%v after %v", err, time.Since(start))
		}
		r.pooled.out.Send(jsonrpc.NewResult(r.pooled.last().ID, jsonrpc.EmptyObject))
		reply.wantEvent(`"result"`)
	})
}

func TestAReaderThatFallsBehindIsCutOff(t *testing.T) {
	withFront(t, func(r *rig) {
		stalled := r.modern(slow(`,"progressToken":1`))
		progress := notification(mcp.Progress, `{"progressToken":`+string(r.pooled.last().ID)+`,"message":"`+strings.Repeat("x", 1<<20)+`"}`)
		for range 2*maxBacklog>>20 + 5 {
			r.pooled.out.Send(progress)
		}
		r.modern(echo("{}")).want(200)
		<-stalled.came
		if stalled.err == nil {
			if n, err := io.Copy(io.Discard, stalled.lines); err == nil {
				r.Errorf("the stream ended cleanly after %d bytes", n)
			}
		}
	})
}

func TestLargeMessagesAreNoBacklog(t *testing.T) {
	large := jsonrpc.Object(jsonrpc.F("data", jsonrpc.String(strings.Repeat("x", maxBacklog))))
	out := newStream(3)
	for _, m := range []jsonrpc.Message{
		jsonrpc.NewRequest(jsonrpc.Int(1), mcp.Sample, large), notification(mcp.LogMessage, "{}"),
		jsonrpc.NewResult(jsonrpc.Int(1), large), jsonrpc.NewResult(jsonrpc.Int(2), jsonrpc.EmptyObject),
	} {
		out.Send(m)
		if !out.isOpen() {
			t.Fatalf("the stream was cut after %d messages", out.sent)
		}
	}
}

func TestAReaderThatStopsIsDropped(t *testing.T) {
	withFront(t, func(r *rig) {
		r.modern(slow(`,"progressToken":1`))
		r.pooled.out.Send(notification(mcp.Progress, `{"progressToken":`+string(r.pooled.last().ID)+`,"message":"`+strings.Repeat("x", 60<<10)+`"}`))
		time.Sleep(writeLimit)
		if m := r.pooled.last(); m.Method != mcp.Cancelled {
			r.Errorf("the server last got %s", m.Method)
		}
	})
}
