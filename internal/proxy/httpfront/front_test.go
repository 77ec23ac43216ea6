package httpfront

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
)

func TestGuard(t *testing.T) {
	withFront(t, func(r *rig) {
		for header, status := range map[string]int{
			"Authorization:":                   401,
			"Authorization: Bearer secre":      401,
			"Authorization: Basic secret":      401,
			"Authorization: bearer secret":     200,
			"Host: 10.1.2.3:80":                200,
			"Host: [::1]:80":                   200,
			"Host: mcp.example.":               200,
			"Host: localhost.other.example":    403,
			"Origin: http://localhost:3000":    200,
			"Origin: http://[::1]":             200,
			"Origin: https://mcp.example":      200,
			"Origin: https://other.example":    403,
			"Origin: http://10.1.2.3":          403,
			"Origin: null":                     403,
			"Content-Type: text/plain":         415,
			"Content-Type: Application/JSON;x": 200,
			"Accept: application/json":         406,
			"Accept: */*":                      200,
		} {
			r.Log(header)
			r.modern(echo("{}"), header).want(status)
		}
		r.send(http.MethodGet, "/metrics", "", "Authorization:").want(401)
		r.send(http.MethodGet, "/healthz", "", "Authorization:").want(200)
	})
}

func TestAnOversizedBodyIsRefusedUnread(t *testing.T) {
	w := httptest.NewRecorder()
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
	r.Header.Set("Content-Type", typeJSON)
	r.ContentLength = jsonrpc.MaxMessage + 1
	if _, ok := readMessage(w, r, nil); ok || w.Code != http.StatusRequestEntityTooLarge || !strings.Contains(w.Body.String(), "128 MiB") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestReady(t *testing.T) {
	withFront(t, func(r *rig) {
		get := func(query string, headers ...string) *response {
			return r.send(http.MethodGet, "/readyz"+query, "", headers...)
		}
		get("?need=up").want(200, `{"ready":["up"],"missing":[],"waited_ms":0}`)
		get("?need=up,down&deadline=400ms").want(503, `"missing":[{"server":"down","state":"starting","cause":"slow"}],"waited_ms":400`)
		get("?deadline=400").want(400, "unit")
		get("?need=other").want(400, "up and down")
		for query, status := range map[string]int{"?need=up": 200, "": 503, "?need=down": 503, "?need=other": 503} {
			if body := get(query, "Authorization:").want(status); strings.Contains(body, "down") {
				r.Errorf("a stranger was told %s", body)
			}
		}
	})
}

func TestMetrics(t *testing.T) {
	withFront(t, func(r *rig) {
		r.legacy()
		ended, _ := r.legacy()
		r.send(http.MethodDelete, "/mcp", "", ended).want(http.StatusNoContent)
		r.meter.Called("up", time.Millisecond)
		r.meter.Called("up", time.Hour)
		r.meter.Held("up", 2*time.Second)
		r.send(http.MethodGet, "/metrics", "").want(200,
			"# TYPE preheat_server_state gauge\n",
			`preheat_server_state{server="up",state="ready"} 2`+"\n",
			`preheat_server_state{server="a\"b\\c\nd",state="failed"} 0`+"\n",
			`preheat_server_ready_seconds{server="up"} 0.25`+"\n",
			`preheat_server_restarts_total{server="up"} 6`+"\n",
			`preheat_call_held_seconds_sum{server="up"} 2`+"\n",
			`preheat_call_duration_seconds_bucket{server="up",le="0.0005"} 0`+"\n",
			`preheat_call_duration_seconds_bucket{server="up",le="0.001"} 1`+"\n",
			`preheat_call_duration_seconds_bucket{server="up",le="+Inf"} 2`+"\n",
			"preheat_legacy_sessions 1\n")
	})
}

func TestDrainFinishesOpenRequests(t *testing.T) {
	withFront(t, func(r *rig) {
		id, session := r.legacy()
		get := r.send(http.MethodGet, "/mcp", "", id)
		listen := r.modern(request(`"l"`, mcp.Listen, `"_meta":{`+who+`}`))
		call := r.modern(slow(""))
		open := r.pooled.last()
		r.send(http.MethodGet, "/healthz", "").want(200) // leaves an idle connection
		start := time.Now()
		r.stop()
		get.want(200)
		listen.want(200, `"resultType":"complete"`, `subscriptionId":"l"`)
		ready := r.send(http.MethodGet, "/readyz?need=up", "")
		ready.want(503, "shutting down")
		if !ready.http.Close {
			r.Error("a connection was kept open while draining")
		}
		time.Sleep(10 * time.Second)
		r.pooled.out.Send(jsonrpc.NewResult(open.ID, jsonrpc.EmptyObject))
		call.want(200, `"result"`)
		<-r.stopped
		if time.Since(start) > 11*time.Second || !session.isClosed() || !r.pooled.isClosed() {
			r.Errorf("stopped after %v, with a session left open or later than need be", time.Since(start))
		}
	})
}

func TestDrainGivesUp(t *testing.T) {
	withFront(t, func(r *rig) {
		id, _ := r.legacy()
		streaming := r.modern(slow(""))
		time.Sleep(keepAlive / 2)
		calls := []*response{streaming, r.post(request("1", mcp.CallTool, ""), id)}
		r.stop()
		var reading sync.WaitGroup
		for _, call := range calls {
			reading.Go(func() { call.want(200, `"id":1`, "unknown") })
		}
		reading.Wait()
	})
}

func TestParseAddress(t *testing.T) {
	for given, want := range map[string]string{
		"8931": "127.0.0.1", ":8931": "127.0.0.1", "localhost:8931": "127.0.0.1", "[::1]:8931": "::1",
		"0.0.0.0:8931": "0.0.0.0", "localhost": "", "70000": "", "http://localhost:8931": "",
	} {
		if got, err := ParseAddress(given); got.Host != want || (err != nil) != (want == "") || got.IsLoopback() != strings.HasSuffix(want, "1") {
			t.Errorf("ParseAddress(%q) = %v, %v", given, got, err)
		}
	}
}

func TestStoredToken(t *testing.T) {
	h := state.Dir(t.TempDir())
	var tokens [8]string
	var starts sync.WaitGroup
	for i := range tokens {
		starts.Go(func() { tokens[i], _ = StoredToken(h) })
	}
	starts.Wait()
	for _, token := range tokens {
		if len(token) < 26 || token != tokens[0] {
			t.Fatalf("starts that came together got %q", tokens)
		}
	}
	for content, want := range map[string]string{`{"version":1,"token":""}`: "damaged", "{": "damaged", `{"version":2}`: "newer"} {
		if err := os.WriteFile(TokenPath(h), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := StoredToken(h); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", content, err, want)
		}
	}
	if err := os.Chmod(TokenPath(h), 0o644); err == nil && runtime.GOOS != "windows" {
		if _, err := StoredToken(h); err == nil || !strings.Contains(err.Error(), "other users") {
			t.Errorf("a file that others can read: %v", err)
		}
	}
}

// FuzzPost sends any body, with and without a session. The answer must be JSON-RPC, and a server must get single lines.
func FuzzPost(f *testing.F) {
	for _, body := range []string{echo("{\n\"to\":{\"n\":1}}"), ping(1), "[" + ping(1) + ",\r" + ping(2) + "]", "\ufeff{", `{"jsonrpc":"2.0","id":1,"result":{}}`} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		withFront(t, func(r *rig) {
			id, session := r.legacy()
			replies := []*response{r.post(body, id), r.post(body), r.post(body, "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: echo")}
			for _, s := range []*fakeSession{session, r.pooled} {
				if line := s.last().Bytes(); !jsonrpc.Valid(line) || bytes.ContainsAny(line, "\r\n") {
					r.Errorf("a server got %q", line)
				}
			}
			r.stop() // ends what no server would answer
			for _, reply := range replies {
				if reply.header("Content-Type") == typeJSON {
					if _, err := jsonrpc.Parse([]byte(reply.want(reply.http.StatusCode))); err != nil {
						r.Errorf("the answer is %v", err)
					}
				}
			}
		})
	})
}

func TestAConnectionThatWasOpenedAheadIsStillServed(t *testing.T) {
	withFront(t, func(r *rig) {
		conn, err := r.dial(r.Context(), "", "")
		if err != nil {
			r.Fatal(err)
		}
		defer conn.Close()
		time.Sleep(90 * time.Second)
		_, err = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
		response, _ := io.ReadAll(conn)
		if !bytes.HasPrefix(response, []byte("HTTP/1.1 200")) {
			r.Errorf("the response is %q, after %v", response, err)
		}
	})
}
