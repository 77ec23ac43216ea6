package remote

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

const (
	changed   = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
	noSession = `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`
)

var keyed = server.Spec{Headers: []server.Header{{Name: "Authorization", Value: "Bearer abc"}}}

func TestSignsOfTheOtherEra(t *testing.T) {
	const failed = 0
	for name, c := range map[string]struct {
		way  func(visit)
		code int64
	}{
		"400 about sessions": {status(400, noSession), jsonrpc.CodeMethodNotFound},
		"404 page":           {status(404, "<html>"), jsonrpc.CodeMethodNotFound},
		"405":                {status(405, ""), jsonrpc.CodeMethodNotFound},
		"modern error":       {func(v visit) { v.refuse(400, mcp.CodeUnsupportedVersion) }, mcp.CodeUnsupportedVersion},
		"401":                {status(401, ""), failed},
		"403":                {func(v visit) { v.refuse(403, jsonrpc.CodeInvalidRequest) }, failed},
		"500":                {func(v visit) { v.refuse(500, jsonrpc.CodeInternal) }, failed},
		"dropped":            {visit.drop, failed},
		"dropped in a body":  {func(v visit) { v.stream(": wait\n\n"); v.drop() }, failed},
	} {
		for _, first := range []string{mcp.Discover, mcp.Initialize} {
			t.Run(name+" for "+first, func(t *testing.T) {
				run(t, server.Spec{}, on{first: c.way}, func(g *rig) {
					if first == mcp.Discover {
						g.beModern()
					}
					g.send(first, `{}`)
					select {
					case m := <-g.messages:
						if m.Code() != c.code {
							t.Errorf("got %s, want code %d", m.Bytes(), c.code)
						}
					case f := <-g.failures:
						if c.code != failed {
							t.Errorf("got %v, want code %d", f.Err, c.code)
						}
					}
				})
			})
		}
	}
}

func TestInitializeAfterARefusedDiscoverIsLegacy(t *testing.T) {
	run(t, server.Spec{}, on{mcp.Discover: status(400, noSession)}, func(g *rig) {
		g.beModern()
		g.send(mcp.Discover, `{}`)
		g.message()
		g.params = nil
		g.initialize()
		g.wantHeaders(g.seen(mcp.Initialize)[0], mcphttp.Version, "", mcphttp.Method, "")
	})
}

func TestDiscoverThatListsOnlyLegacyVersionsIsARefusal(t *testing.T) {
	result := func(v visit) { v.answer(`{"supportedVersions":["2025-11-25"]}`) }
	refusal := status(400, `{"jsonrpc":"2.0","id":2,"error":{"code":-32022,"message":"no","data":{"supported":["2025-11-25"]}}}`)
	run(t, server.Spec{}, on{mcp.Discover: inTurn(result, refusal)}, func(g *rig) {
		g.beModern()
		for range 2 {
			g.send(mcp.Discover, `{}`)
			g.says(string(g.message().Body), "-32601")
		}
	})
}

func TestWrongURLIsNamed(t *testing.T) {
	missing := status(404, "")
	run(t, server.Spec{}, on{mcp.Initialize: missing, mcp.Discover: missing, "GET": missing}, func(g *rig) {
		g.send(mcp.Initialize, `{}`)
		g.says(string(g.message().Body), "HTTP 404")
		g.beModern()
		g.send(mcp.Discover, `{}`)
		g.failure(unsent, "HTTP 404", "is the URL right?")
	})
}

func TestRetryAfterHoldsOffTheNextStart(t *testing.T) {
	run(t, server.Spec{}, on{mcp.Initialize: status(502, "", "Retry-After", "7")}, func(g *rig) {
		g.send(mcp.Initialize, `{}`)
		g.failure(unknown, "HTTP 502")
		start := time.Now()
		g.dial()
		g.took(start, 7*time.Second)
	})
}

func TestLostSessionReturnsItsRequestsInOrder(t *testing.T) {
	for name, way := range map[string]func(visit){"404": status(404, ""), "400": status(400, noSession), "401": status(401, "")} {
		t.Run(name, func(t *testing.T) {
			lastFirst := func(v visit) {
				id, _ := v.ID.Int()
				time.Sleep(time.Duration(10-id) * time.Millisecond)
				way(v)
			}
			run(t, keyed, on{call: lastFirst, mcp.GetPrompt: visit.hang}, func(g *rig) {
				g.initialize()
				ids := []jsonrpc.Value{g.call(), g.call(), g.call()}
				g.send(mcp.GetPrompt, `{}`)
				for _, id := range ids {
					if f := g.failure(unsent); !f.Unsent.ID.Equal(id) || !errors.Is(f.Err, transport.ErrSessionLost) {
						t.Errorf("got %s: %v, want %s and a lost session", f.ID, f.Err, id)
					}
				}
				g.failure(unknown)
				if err := g.end("HTTP " + name); !errors.Is(err, transport.ErrSessionLost) {
					t.Errorf("the link ended with %v", err)
				}
			})
		})
	}
}

func TestOnlyOneNewSessionIsTried(t *testing.T) {
	lose := func(g *rig, wantLost bool, words ...string) {
		g.Helper()
		g.initialize()
		g.send(mcp.Tools.Method(), `{}`)
		g.result()
		g.call()
		g.failure(unsent)
		if err := g.end(words...); errors.Is(err, transport.ErrSessionLost) != wantLost {
			g.Errorf("the link ended with %v", err)
		}
		g.dial()
	}
	run(t, keyed, on{call: status(404, "")}, func(g *rig) {
		lose(g, true)
		lose(g, false, "HTTP 404", "in a new session too")
	})
	run(t, keyed, on{call: status(401, "")}, func(g *rig) {
		lose(g, true)
		lose(g, false, "HTTP 401", "credentials are no longer good", "does not keep its sessions", "Authorization header")
	})
	run(t, keyed, on{call: inTurn(status(404, ""), visit.behave, status(404, ""))}, func(g *rig) {
		lose(g, true)
		g.initialize()
		g.call()
		g.result()
		g.call()
		if f := g.failure(unsent); !errors.Is(f.Err, transport.ErrSessionLost) {
			t.Errorf("a session that had worked ended with %v", f.Err)
		}
	})
}

func TestLoginCommand(t *testing.T) {
	for url, target := range map[string]string{
		serverURL:                         serverURL,
		serverURL + "?team=a&b":           "'" + serverURL + "?team=a&b'",
		serverURL + "?api_key=0123456789": "far",
	} {
		run(t, server.Spec{URL: url}, on{call: status(401, "", "WWW-Authenticate", "Bearer")}, func(g *rig) {
			g.initialize()
			g.call()
			g.failure(unsent)
			if err := g.end("run `preheat login --home " + text.Word(string(g.endpoint.home)) + " " + target + "`"); !errors.Is(err, transport.ErrNeedsLogin) {
				t.Errorf("the link ended with %v", err)
			}
		})
	}
}

func TestWantOfScopeFailsOneCall(t *testing.T) {
	run(t, server.Spec{}, on{call: inTurn(status(403, "", "WWW-Authenticate", `Bearer error="insufficient_scope", scope="write"`))}, func(g *rig) {
		g.initialize()
		g.call()
		g.failure(unsent, `scope "write"`, "preheat login")
		g.call()
		g.result()
	})
}

func TestBrokenStreamIsResumed(t *testing.T) {
	prime := func(v visit) { v.stream("id: e1\nretry: 700\ndata:\n\n") }
	rest := func(v visit) { v.stream("id: e2\ndata: {\"jsonrpc\":\"2.0\",\"id\":2,\"result\":{}}\n\n") }
	run(t, server.Spec{}, on{call: prime, "GET": inTurn(visit.behave, rest)}, func(g *rig) {
		g.initialize()
		start := time.Now()
		g.call()
		g.result()
		g.took(start, 700*time.Millisecond)
		g.wantHeaders(g.wantVisits("GET", 2)[1], "Last-Event-ID", "e1", mcphttp.Session, "s1")

		g.call()
		g.failure(unknown, "could not resume", "HTTP 405")
		g.wantVisits(call, 2)
	})
	run(t, server.Spec{}, on{call: prime}, func(g *rig) {
		g.beModern()
		g.call()
		g.failure(unknown, "dropped")
		g.wantVisits("", 1)
	})
}

func TestStandingStream(t *testing.T) {
	once := func(v visit) { v.stream("id: e1\ndata: %s\n\n", changed) }
	run(t, server.Spec{}, on{"GET": inTurn(once, once, visit.drop, visit.drop, visit.drop, visit.drop, visit.drop, visit.drop, once)}, func(g *rig) {
		g.initialize()
		g.message()
		g.message()
		g.wantHeaders(g.seen("GET")[1], "Last-Event-ID", "e1")
		time.Sleep(time.Minute)
		tries := len(g.seen("GET"))
		time.Sleep(time.Hour)
		g.wantVisits("GET", tries) // a server that is away is not polled
		g.call()
		g.says(g.message().Method+g.message().Method, "list_changed")
	})
}

func TestBrokenListenIsOpenedAgain(t *testing.T) {
	acknowledge := func(v visit) {
		v.stream("data: %s\n\n", mcp.Listener{ID: v.ID, Filter: v.Body.Get("notifications")}.Acknowledge().Bytes())
	}
	run(t, server.Spec{}, on{mcp.Listen: inTurn(acknowledge, status(502, ""), func(v visit) { acknowledge(v); v.hang() })}, func(g *rig) {
		g.beModern()
		g.send(mcp.Listen, `{"notifications":{"toolsListChanged":true}}`)
		g.says(g.message().Method, mcp.Acknowledged)
		g.says(string(g.message().Bytes()), "tools/list_changed", `subscriptionId":1`)
		g.wantVisits(mcp.Listen, 3)
		if len(g.messages) > 0 {
			t.Errorf("also got %s", g.message().Bytes())
		}
	})
}

// oldServer speaks HTTP+SSE, until it is called.
func oldServer(endpoint string) on {
	replies := make(chan string, 1)
	post := func(result string) func(visit) {
		return func(v visit) {
			if v.r.URL.Path == "/mcp" {
				v.status(405, "")
				return
			}
			v.status(202, "Accepted")
			replies <- v.reply(result)
		}
	}
	return on{
		mcp.Initialize: post(`{"protocolVersion":"2024-11-05"}`),
		mcp.Ping:       post(`{}`),
		call:           func(v visit) { v.status(202, ""); replies <- "" },
		"GET": func(v visit) {
			v.stream("event: endpoint\ndata: %s\n\n", endpoint)
			for {
				select {
				case reply := <-replies:
					if reply == "" {
						return
					}
					v.stream("event: message\ndata: %s\n\n", reply)
				case <-v.r.Context().Done():
					return
				}
			}
		},
	}
}

func TestOldTransport(t *testing.T) {
	for known, posts := range map[bool]int{true: 1, false: 2} {
		srv := on{}
		run(t, server.Spec{SSE: known}, srv, func(g *rig) {
			maps.Copy(srv, oldServer("messages?session=7"))
			g.initialize()
			g.wantVisits(mcp.Initialize, posts)
			g.send(mcp.Ping, `{}`)
			g.result()
			g.says(g.seen(mcp.Ping)[0].r.URL.String(), "/messages?session=7")
			g.wantVisits("GET", 1)

			g.call()
			g.failure(unknown, "closed its event stream")
			if err := g.end(); !errors.Is(err, transport.ErrSessionLost) {
				t.Errorf("the link ended with %v", err)
			}
		})
	}
}

func TestOldTransportStaysAtItsOrigin(t *testing.T) {
	elsewhere := func(v visit) { v.stream("event: endpoint\ndata: %s\n\n", otherURL); v.hang() }
	run(t, server.Spec{SSE: true}, on{"GET": elsewhere}, func(g *rig) {
		g.send(mcp.Initialize, `{}`)
		g.failure(unsent, "another origin")
		g.wantVisits("", 1)
	})
}

func TestA401FromAServerWithNoLoginAsksForNone(t *testing.T) {
	run(t, server.Spec{}, on{call: status(401, "")}, func(g *rig) {
		g.initialize()
		g.call()
		g.failure(unsent)
		if err := g.end(); !errors.Is(err, transport.ErrSessionLost) {
			t.Errorf("the first session ended with %v", err)
		}
		g.dial()
		g.initialize()
		g.call()
		g.failure(unsent)
		if err := g.end("offers no login"); errors.Is(err, transport.ErrNeedsLogin) {
			t.Errorf("the second session ended with %v", err)
		}
	})
}

func TestAnAcceptedCallEndsWithItsStream(t *testing.T) {
	const reply = `{"jsonrpc":"2.0","id":2,"result":{}}`
	briefly := func(v visit) {
		v.stream(": open\n\n")
		time.Sleep(time.Second)
	}
	replies := func(v visit) {
		v.stream("data: %s\n\n", reply)
		v.hang()
	}
	accept := status(202, "")
	for name, next := range map[string]func(visit){"404": status(404, ""), "502": status(502, ""), "dropped": visit.drop} {
		t.Run(name, func(t *testing.T) {
			run(t, server.Spec{}, on{call: accept, "GET": inTurn(append([]func(visit){briefly}, slices.Repeat([]func(visit){next}, 20)...)...)}, func(g *rig) {
				g.initialize()
				g.call()
				g.failure(unknown, "the stream for its reply is lost")
			})
		})
	}
	t.Run("the session's next stream may still bring the reply", func(t *testing.T) {
		run(t, server.Spec{}, on{call: accept, "GET": inTurn(briefly, replies)}, func(g *rig) {
			g.initialize()
			g.call()
			g.result()
		})
	})
	t.Run("but not where there is no session", func(t *testing.T) {
		sessionless := func(v visit) { v.answer(`{}`) }
		run(t, server.Spec{}, on{mcp.Initialize: sessionless, call: accept, "GET": inTurn(briefly, replies)}, func(g *rig) {
			g.initialize()
			g.call()
			g.failure(unknown, "the stream for its reply is lost")
		})
	})
}

func TestPollingHasAFloor(t *testing.T) {
	for retry, want := range map[string][2]int{"1": {20, 30}, "500": {119, 120}} {
		poll := func(v visit) { v.stream("id: e1\nretry: %s\ndata:\n\n", retry) }
		run(t, server.Spec{}, on{call: poll, "GET": poll}, func(g *rig) {
			g.call()
			time.Sleep(time.Minute)
			if n := len(g.seen("GET")); n < want[0] || n > want[1] || len(g.failures) > 0 {
				t.Errorf("retry: %s caused %d connections in a minute, and %d failures", retry, n, len(g.failures))
			}
		})
	}
}

func TestADeadHTTP2ConnectionIsReplaced(t *testing.T) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	run(t, server.Spec{}, nil, func(g *rig) {
		var dials, dead atomic.Int64 // connections up to number dead pass nothing more
		g.endpoint.transport = func() *http.Transport {
			web := newTransport()
			web.Protocols = &protocols
			web.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				number := dials.Add(1)
				c, err := g.connect(ctx, network, address)
				return lossy{c, func() bool { return number <= dead.Load() }}, err
			}
			return web
		}
		g.dial()
		g.initialize()
		dead.Store(dials.Load())
		start := time.Now()
		g.call()
		g.failure(unknown, "dropped the connection")
		g.call()
		g.result()
		if took := time.Since(start); took > 20*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

// A lossy connection loses what is written to it while muted reports true.
type lossy struct {
	net.Conn
	muted func() bool
}

func (m lossy) Write(b []byte) (int, error) {
	if m.muted() {
		return len(b), nil
	}
	return m.Conn.Write(b)
}
