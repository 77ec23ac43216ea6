package remote

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const call = mcp.CallTool

func TestSessionFromStartToEnd(t *testing.T) {
	run(t, server.Spec{Headers: []server.Header{{Name: "X-Team", Value: "blue"}}}, nil, func(g *rig) {
		g.initialize()
		g.call()
		g.result()
		g.link.Close()
		_ = g.end("disconnected")
		visits := g.wantVisits("", 5)
		g.wantHeaders(visits[0], mcphttp.Session, "", mcphttp.Version, "", "Accept", "application/json, text/event-stream")
		for i, what := range []string{"GET", mcp.Initialized, call, "DELETE"} {
			g.says(visits[i+1].what(), what)
			g.wantHeaders(visits[i+1], mcphttp.Session, "s1", mcphttp.Version, "2025-06-18", "X-Team", "blue", mcphttp.Method, "")
		}
	})
}

func TestRepliesFitOnOneLineAndKeepTheirDigits(t *testing.T) {
	const pretty = "{\r\n \"jsonrpc\": \"2.0\", \"id\": 1,\n \"result\": {\"n\": 9007199254740993, \"s\": \"<a>\\n\"}\n}"
	for name, way := range map[string]func(visit){
		"JSON":  status(200, "\ufeff"+pretty, "Content-Type", "application/json; charset=utf-8"),
		"batch": status(200, "[\n"+pretty+"]"),
		"stream": func(v visit) {
			v.stream(": hi\n\ndata: not JSON\n\ndata: %s\n\n", strings.ReplaceAll(pretty, "\n", "\ndata: "))
			v.hang()
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, server.Spec{}, on{call: way}, func(g *rig) {
				g.call()
				g.says(string(g.message().Bytes()), `{"jsonrpc":"2.0","id":1,"result":{"n":9007199254740993,"s":"<a>\n"}}`)
			})
		})
	}
}

func TestOrder(t *testing.T) {
	slow := func(v visit) { time.Sleep(time.Second); v.behave() }
	run(t, server.Spec{}, on{mcp.Initialize: slow, mcp.Initialized: slow, call: slow}, func(g *rig) {
		start := time.Now()
		g.send(mcp.Initialize, `{}`)
		g.link.Send(jsonrpc.NewNotification(mcp.Initialized, nil))
		for range 20 {
			g.call()
		}
		for range 21 {
			g.result()
		}
		g.took(start, 3*time.Second) // the handshake in turn, and then the calls side by side
		if first := g.seen(call)[0]; first.at.Sub(start) != 2*time.Second {
			t.Errorf("a call came after %v, before initialized was taken in", first.at.Sub(start))
		}
	})
}

func TestCallDoesNotOvertakeOneThatIsStillConnecting(t *testing.T) {
	run(t, server.Spec{}, on{call: visit.hang}, func(g *rig) {
		g.lag.Store(int64(time.Second))
		g.call()
		g.call()
		g.wantVisits(call, 0)
		time.Sleep(time.Second)
		g.wantVisits(call, 2)
	})
}

func TestReplyOvertakesAQueueThatWaitsForIt(t *testing.T) {
	run(t, server.Spec{}, on{mcp.Initialized: visit.hang}, func(g *rig) {
		g.initialize()
		g.link.Send(jsonrpc.NewResult(jsonrpc.Int(0), jsonrpc.EmptyObject))
		g.wantVisits("reply", 1)
	})
}

func TestCancel(t *testing.T) {
	t.Run("legacy: the notice follows its call", func(t *testing.T) {
		run(t, server.Spec{}, on{call: visit.hang}, func(g *rig) {
			g.initialize()
			id := g.call()
			synctest.Wait()
			g.link.Send(mcp.Cancel(id, "enough"))
			time.Sleep(time.Second)
			notice := g.wantVisits(mcp.Cancelled, 1)[0]
			sent := g.seen(call)[0]
			if !notice.at.After(sent.at) || sent.r.Context().Err() == nil {
				t.Error("the notice did not come after the call, or the call's connection is still open")
			}
		})
	})
	t.Run("modern: hanging up is the notice", func(t *testing.T) {
		run(t, server.Spec{}, on{call: visit.hang}, func(g *rig) {
			g.beModern()
			id := g.call()
			synctest.Wait()
			g.link.Send(mcp.Cancel(id, "enough"))
			time.Sleep(time.Second)
			if g.wantVisits("", 1)[0].r.Context().Err() == nil || len(g.failures) > 0 {
				t.Error("the call's connection is still open, or it was reported as failed")
			}
		})
	})
	t.Run("a call that waits to be retried is never sent again", func(t *testing.T) {
		run(t, server.Spec{}, on{call: status(429, "", "Retry-After", "5")}, func(g *rig) {
			id := g.call()
			synctest.Wait()
			g.link.Send(mcp.Cancel(id, "enough"))
			time.Sleep(time.Minute)
			g.wantVisits("", 1)
		})
	})
	t.Run("a queued call is never sent", func(t *testing.T) {
		run(t, server.Spec{}, on{mcp.Initialized: visit.hang}, func(g *rig) {
			g.initialize()
			g.link.Send(mcp.Cancel(g.call(), "enough"))
			time.Sleep(time.Minute)
			g.wantVisits(call, 0)
			g.wantVisits(mcp.Cancelled, 0)
		})
	})
}

func TestBusyServerIsWaitedFor(t *testing.T) {
	date := func(v visit) {
		v.status(503, "", "Retry-After", time.Now().Add(4*time.Second).UTC().Format(http.TimeFormat))
	}
	run(t, server.Spec{}, on{call: inTurn(status(429, "", "Retry-After", "2"), date, status(429, ""))}, func(g *rig) {
		start := time.Now()
		g.call()
		g.result()
		g.tookPauses(start, (2+4)*time.Second, 2*time.Second)
	})
}

func TestOnlyWhatDidNotRunIsSentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		way    func(visit)
		visits int
		unsent bool
		says   string
	}{
		"429 for ever":         {status(429, "slow down"), 1 + maxRetries, unsent, "HTTP 429 Too Many Requests (slow down)"},
		"429 for too long":     {status(429, "", "Retry-After", "3600"), 1, unsent, "asked to wait 60 min"},
		"bare 503":             {status(503, ""), 1, unknown, "HTTP 503"},
		"500 with Retry-After": {status(500, "", "Retry-After", "1"), 1, unknown, "asked to wait 1 s"},
		"502 page":             {status(502, "<html>", "Content-Type", "text/html"), 1, unknown, "HTTP 502 Bad Gateway"},
		"403":                  {status(403, `{"message":"not you\u001b[2J"}`), 1, unsent, "(not you)"},
		"413":                  {status(413, ""), 1, unsent, "HTTP 413"},
		"dropped":              {visit.drop, 1, unknown, "dropped the connection"},
		"dropped in a stream":  {func(v visit) { v.stream(": working\n\n"); v.drop() }, 1, unknown, "dropped the connection"},
		"stream without reply": {func(v visit) { v.stream("") }, 1, unknown, "before it replied"},
		"web page":             {status(200, "<html>", "Content-Type", "text/html"), 1, unknown, "text/html and no MCP reply"},
		"cut JSON":             {status(200, `{"jsonrpc":`, "Content-Type", "application/json"), 1, unknown, "not valid JSON"},
		"cut JSON in a stream": {func(v visit) { v.stream("data: {\"id\":%s,\"result\":{\n\n", v.ID); v.hang() }, 1, unknown, "not valid JSON"},
		"303":                  {status(303, "", "Location", "/done?key=1"), 1, unknown, "redirect to http://127.0.0.1:1/done that"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, server.Spec{}, on{call: c.way}, func(g *rig) {
				g.initialize()
				start := time.Now()
				g.call()
				g.failure(c.unsent, c.says)
				if c.visits == 1 {
					g.took(start, 0)
				}
				g.send(mcp.Ping, `{}`)
				g.result()
				g.wantVisits(call, c.visits)
			})
		})
	}
}

func TestHandshakesAndListsOutlastAPassingFault(t *testing.T) {
	for _, method := range []string{mcp.Initialize, mcp.Discover, mcp.Tools.Method(), mcp.Templates.Method()} {
		run(t, server.Spec{}, on{method: inTurn(status(502, ""), visit.drop, status(500, "", "Retry-After", "2"))}, func(g *rig) {
			start := time.Now()
			g.send(method, `{}`)
			g.message()
			g.tookPauses(start, 2*time.Second, (100+200)*time.Millisecond)
			g.wantVisits(method, 4)
		})
	}
	run(t, server.Spec{}, on{mcp.Initialized: inTurn(status(502, ""))}, func(g *rig) {
		g.initialize()
		g.call()
		g.result()
		g.wantVisits(mcp.Initialized, 2)
	})
	list := mcp.Tools.Method()
	run(t, server.Spec{}, on{list: status(503, "")}, func(g *rig) {
		g.send(list, `{}`)
		g.failure(unknown, "HTTP 503")
		g.wantVisits(list, 1+maxRetries)
	})
	run(t, server.Spec{}, on{list: func(v visit) { v.refuse(500, jsonrpc.CodeInternal) }}, func(g *rig) {
		g.send(list, `{}`)
		g.message()
		g.wantVisits(list, 1)
	})
}

func TestRefusalWhoseBodyNeverEndsStillFailsTheCall(t *testing.T) {
	run(t, server.Spec{}, on{call: func(v visit) { v.status(502, ""); v.stream("upstream"); v.hang() }}, func(g *rig) {
		start := time.Now()
		g.call()
		g.failure(unknown, "HTTP 502 Bad Gateway")
		g.took(start, grace)
		g.says(g.logged(), "upstream")
	})
}

func TestErrorInARefusalIsTheReply(t *testing.T) {
	withoutID := status(400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32602,"message":"bad"}}`)
	unknownMethod := func(v visit) { v.refuse(404, jsonrpc.CodeMethodNotFound) }
	run(t, server.Spec{}, on{call: inTurn(withoutID, unknownMethod)}, func(g *rig) {
		g.initialize()
		for _, code := range []int64{jsonrpc.CodeInvalidParams, jsonrpc.CodeMethodNotFound} {
			id := g.call()
			m := g.message()
			if m.Code() != code || !m.ID.Equal(id) {
				t.Errorf("got %s, want error %d for request %s", m.Bytes(), code, id)
			}
		}
	})
}

func TestOversizedReplyFailsOnlyItsRequest(t *testing.T) {
	huge := `"` + strings.Repeat("x", 10_000) + `"`
	whole := func(v visit) { v.answer(huge) }
	streamed := func(v visit) { v.stream("data: %s\n\n", v.reply(huge)); v.hang() }
	run(t, server.Spec{}, on{call: inTurn(whole, streamed)}, func(g *rig) {
		g.endpoint.limit = 5_000
		for range 2 {
			g.call()
			g.failure(unknown, jsonrpc.ErrTooLarge.Error())
		}
		g.call()
		g.result()
	})
}

func TestUnreachableServer(t *testing.T) {
	t.Run("ends a link that has nothing to lose, and shows no secret", func(t *testing.T) {
		run(t, server.Spec{URL: "http://me:hunter2hunter2@127.0.0.1:1/mcp?api_key=0123456789"}, nil, func(g *rig) {
			g.down.Store(true)
			g.send(mcp.Initialize, `{}`)
			if said := g.failure(unsent).Err.Error(); said != "cannot be reached at http://127.0.0.1:1: connection refused" {
				t.Error(said)
			}
			_ = g.end("cannot be reached")
		})
	})
	t.Run("leaves a session to be used later", func(t *testing.T) {
		run(t, server.Spec{}, nil, func(g *rig) {
			g.initialize()
			g.down.Store(true)
			g.link.(*conn).pool.CloseIdleConnections()
			g.call()
			g.failure(unsent, "cannot be reached")
			g.down.Store(false)
			g.call()
			g.result()
			g.wantHeaders(g.wantVisits(call, 1)[0], mcphttp.Session, "s1")
		})
	})
}

func TestNoCallIsRiskedOnAConnectionThatMayBeClosing(t *testing.T) {
	run(t, server.Spec{}, nil, func(g *rig) {
		g.initialize()
		time.Sleep(time.Minute)
		g.call()
		g.result()
		g.down.Store(true) // from now on, only a kept connection gets through
		for range 3 {
			time.Sleep(3 * time.Second)
			g.call()
			g.result()
		}
		time.Sleep(4900 * time.Millisecond)
		g.call()
		g.failure(unsent, "cannot be reached")
	})
}

func TestEchoedSecretIsMasked(t *testing.T) {
	s := server.Spec{Headers: []server.Header{{Name: "X-Api-Key", Value: "k-0123456789"}}}
	run(t, s, on{call: status(403, "bad key k-0123456789")}, func(g *rig) {
		g.call()
		g.failure(unsent, "(bad key "+"[redacted])")
	})
}

func TestBadHeaderCannotStart(t *testing.T) {
	s := server.Spec{URL: serverURL, Headers: []server.Header{{Name: "X-Key", Value: "a\nb"}}}
	if _, err := (Host{}).Dialer(s, nil, nil)(t.Context(), handshake.Request{}); !errors.Is(err, transport.ErrCannotStart) {
		t.Errorf("got %v", err)
	}
}

func TestCloseInputWaitsForReplies(t *testing.T) {
	run(t, server.Spec{}, on{call: func(v visit) { time.Sleep(time.Minute); v.behave() }}, func(g *rig) {
		g.call()
		g.link.CloseInput()
		g.result()
		_ = g.end()
	})
}

func TestBacklogCountsWhatWaitsItsTurn(t *testing.T) {
	run(t, server.Spec{}, on{mcp.Initialized: func(v visit) { time.Sleep(time.Second); v.behave() }}, func(g *rig) {
		g.initialize()
		g.send(call, `{"name":"`+strings.Repeat("x", 1000)+`"}`)
		if waiting := g.link.Backlog(); waiting < 1000 {
			t.Errorf("only %d bytes wait", waiting)
		}
		time.Sleep(2 * time.Second)
		if left := g.link.Backlog(); left != 0 {
			t.Errorf("%d bytes are left", left)
		}
	})
}

func TestRedirects(t *testing.T) {
	s := server.Spec{URL: serverURL + "?key=0123456789", Headers: []server.Header{{Name: "Authorization", Value: "Bearer abc"}, {Name: "X-Key", Value: "k"}}}
	for target, kept := range map[string][3]string{"/moved": {"Bearer abc", "k", "s1"}, otherURL: {}} {
		run(t, s, on{call: inTurn(status(307, "", "Location", target))}, func(g *rig) {
			g.initialize()
			g.call()
			g.result()
			g.wantHeaders(g.wantVisits(call, 2)[1], "Authorization", kept[0], "X-Key", kept[1], mcphttp.Session, kept[2], "Referer", "")
		})
	}
	run(t, s, on{call: inTurn(status(308, "", "Location", otherURL), status(401, ""))}, func(g *rig) {
		g.call()
		g.failure(unsent, "from http://127.0.0.1:2, where it redirects and credentials do not follow")
	})
}

func TestRedirectNeverGivesUpTLS(t *testing.T) {
	from, _ := http.NewRequest(http.MethodPost, "https://127.0.0.1/mcp", nil)
	to, _ := http.NewRequest(http.MethodPost, "http://127.0.0.1/mcp", nil)
	if err := (&client{address: from.URL}).redirect(to, []*http.Request{from}); !errors.Is(err, http.ErrUseLastResponse) {
		t.Errorf("got %v", err)
	}
	if !(&client{address: to.URL}).trusts(from.URL) {
		t.Error("a move to TLS loses the credentials")
	}
}

func TestOneBusyConnectionKeepsNoOtherAlive(t *testing.T) {
	var mu sync.Mutex
	lastUsed := map[net.Conn]time.Time{}
	slow := func(v visit) {
		connection := v.r.Context().Value(connectionKey{}).(net.Conn)
		mu.Lock()
		last, used := lastUsed[connection]
		lastUsed[connection] = time.Now()
		mu.Unlock()
		if used && time.Since(last) > 5*time.Second {
			t.Errorf("a connection was used after %v", time.Since(last))
		}
		time.Sleep(100 * time.Millisecond)
		v.behave()
	}
	run(t, server.Spec{}, on{call: slow}, func(g *rig) {
		for _, together := range []int{4, 1, 1, 1, 1, 1, 4, 1, 1, 1, 1, 1, 1, 4} {
			for range together {
				g.call()
			}
			for range together {
				g.result()
			}
			time.Sleep(time.Second)
		}
	})
}

func TestAReplyMaySpellItsIDAnotherWay(t *testing.T) {
	for _, id := range []string{`1.0`, `"1"`} {
		run(t, server.Spec{}, on{call: status(200, `{"jsonrpc":"2.0","id":`+id+`,"result":{}}`)}, func(g *rig) {
			g.call()
			g.result()
		})
	}
}

func TestABadByteIsMendedOverHTTP(t *testing.T) {
	whole := func(v visit) { v.answer("\"caf\xe9\"") }
	streamed := func(v visit) { v.stream("data: %s\n\n", v.reply("\"caf\xe9\"")) }
	run(t, server.Spec{}, on{call: inTurn(whole, streamed)}, func(g *rig) {
		for range 2 {
			g.call()
			g.says(string(g.result()), "\"caf\ufffd\"")
		}
	})
}

func TestOfABrokenEventOnlySizeAndFaultAreLogged(t *testing.T) {
	broken := func(v visit) { v.stream("data: %s\n\n", v.reply(`{"pay":NaN}`)) }
	run(t, server.Spec{}, on{call: broken}, func(g *rig) {
		g.call()
		g.failure(unknown, "not valid JSON")
		if got := g.logged(); got != "45 bytes that look like a message but are not valid JSON" {
			t.Errorf("the log has %q", got)
		}
	})
}

func TestWhatAFailingServerSaysIsForThePerson(t *testing.T) {
	const trace = "Traceback: cannot reach db"
	run(t, server.Spec{}, on{call: status(500, trace)}, func(g *rig) {
		g.call()
		if got := g.failure(unknown).Err.Error(); got != "answered HTTP 500 Internal Server Error" {
			t.Errorf("the model is told %q", got)
		}
		g.says(g.logged(), trace)
	})
	for _, code := range []int{401, 403, 500} {
		run(t, keyed, on{mcp.Initialize: status(code, trace)}, func(g *rig) {
			g.send(mcp.Initialize, `{}`)
			missing := server.Missing{Cause: (<-g.failures).Err.Error()}
			if !strings.Contains(missing.Cause, trace) || strings.Contains(missing.ForModel().Cause, trace) {
				t.Errorf("the person is told %q, and the model %q", missing.Cause, missing.ForModel().Cause)
			}
		})
	}
}

func TestCookiesGoBackToTheirOriginAlone(t *testing.T) {
	sticky := func(v visit) {
		v.w.Header().Set("Set-Cookie", "node=2; Path=/")
		v.behave()
	}
	s := server.Spec{Headers: []server.Header{{Name: "Cookie", Value: "own=1"}}}
	for target, want := range map[string]string{"/moved": "own=1; node=2", otherURL: ""} {
		run(t, s, on{mcp.Initialize: sticky, call: inTurn(status(307, "", "Location", target))}, func(g *rig) {
			g.initialize()
			g.call()
			g.result()
			g.wantHeaders(g.seen("GET")[0], "Cookie", "own=1; node=2")
			g.wantHeaders(g.seen(call)[0], "Cookie", "own=1; node=2")
			g.wantHeaders(g.seen(call)[1], "Cookie", want)
		})
	}
}
