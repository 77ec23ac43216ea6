package session_test

import (
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
)

type messages = []jsonrpc.Message

func listing(request jsonrpc.Message, names ...string) jsonrpc.Message {
	var tools []jsonrpc.Value
	for _, name := range names {
		tools = append(tools, jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(name)), jsonrpc.F("inputSchema", jsonrpc.EmptyObject)))
	}
	return jsonrpc.NewResult(request.ID, mcp.Tools.Result(tools...))
}

// onList has f answer tools/list with what script returns for the nth time that it is asked.
func (f *fake) onList(script func(request jsonrpc.Message, n int) messages) *fake {
	var n int
	f.script = func(m jsonrpc.Message) messages {
		if m.Method != mcp.Tools.Method() {
			return nil
		}
		n++
		return script(m, n)
	}
	return f
}

func toolsChanged() jsonrpc.Message { return jsonrpc.NewNotification(mcp.Tools.Changed(), nil) }

func TestListThatACallChangedIsNotCached(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", time.Second)
		tool := "login"
		f.script = func(m jsonrpc.Message) messages {
			if m.Method == mcp.CallTool {
				tool = "admin"
			} else if m.Method == mcp.Tools.Method() {
				return messages{listing(m, tool)}
			}
			return nil
		}
		c := shim(t, f)
		c.initialize()
		c.tools()
		c.reply(c.postCall("login", ""))
		equal(t, "tools after the call", c.tools(), "admin")
		c.Close()
		c = shim(t, f)
		c.initialize()
		equal(t, "the next session's first list", c.tools(), "login")
	})
}

func TestToolsThatFollowRootsRefuseNoHeldCall(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "fs", time.Second)
		var tools []string
		f.script = func(m jsonrpc.Message) messages {
			switch {
			case m.Method == mcp.Initialized:
				tools = []string{"query"}
				return messages{jsonrpc.NewRequest(jsonrpc.Int(0), mcp.ListRoots, nil)}
			case m.IsReply():
				tools = append(tools, "read")
				return messages{toolsChanged()}
			case m.Method == mcp.Tools.Method():
				return messages{listing(m, tools...)}
			}
			return nil
		}
		open := func() *client {
			c := shim(t, f)
			c.reply(c.post(mcp.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{"roots":{}}}`))
			c.send(jsonrpc.NewNotification(mcp.Initialized, nil))
			return c
		}
		giveRoots := func(c *client) {
			question := c.expect(mcp.ListRoots)
			time.Sleep(20 * time.Millisecond)
			c.send(jsonrpc.NewResult(question.ID, jsonrpc.Value(`{"roots":[{"uri":"file:///p"}]}`)))
			time.Sleep(20 * time.Millisecond)
		}
		c := open()
		giveRoots(c)
		c.Close()

		c = open()
		giveRoots(c) // to preheat, which picks the catalogue by them
		equal(t, "cached tools", c.tools(), "query read")
		held := c.postCall("read", "")
		giveRoots(c)
		says(t, c.reply(held), "done")
		equal(t, "other messages", len(c.rest()), 0)
	})
}

func TestOddListers(t *testing.T) {
	failure := func(m jsonrpc.Message) messages {
		return messages{jsonrpc.NewError(m.ID, jsonrpc.CodeInvalidParams, "no", nil)}
	}
	for name, test := range map[string]func(*testing.T, *fake){
		"ends on an empty cursor": func(t *testing.T, f *fake) {
			c := shim(t, f.onList(func(m jsonrpc.Message, _ int) messages {
				if page := listing(m, "a"); m.Body.Get("cursor") == nil {
					page.Body = page.Body.Set(jsonrpc.String(""), "nextCursor")
					return messages{page}
				}
				return failure(m)
			}))
			c.initialize()
			equal(t, "tools", c.tools(), "a")
		},
		"announces a change each time": func(t *testing.T, f *fake) {
			c := shim(t, f.onList(func(m jsonrpc.Message, _ int) messages { return messages{listing(m, "a"), toolsChanged()} }))
			c.initialize()
			time.Sleep(time.Hour)
			equal(t, "lists while idle", len(f.received(mcp.Tools.Method())), 17)
		},
		"drops a request": func(t *testing.T, f *fake) {
			c := shim(t, f.onList(func(m jsonrpc.Message, n int) messages {
				if n == 2 {
					return messages{}
				}
				return nil
			}))
			c.initialize()
			time.Sleep(time.Second)
			c.send(mcp.Cancel(c.post(mcp.Tools.Method(), "{}"), ""))
			equal(t, "tools", c.tools(), "query")
		},
		"fails at first": func(t *testing.T, f *fake) {
			f.boot = 25 * time.Second
			c := shim(t, f.onList(func(m jsonrpc.Message, n int) messages {
				if n == 1 {
					return failure(m)
				}
				return nil
			}))
			c.initialize()
			equal(t, "tools", c.tools(), "preheat_status")
			c.expect(mcp.Tools.Changed())
			equal(t, "tools", c.tools(), "query")
		},
	} {
		t.Run(name, func(t *testing.T) {
			timed(t, func(t *testing.T, _ func() time.Duration) { test(t, newFake(t, "odd", 0)) })
		})
	}
}

func TestNoProgressFollowsOurTimeout(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", 0)
		f.CallTimeout = time.Second
		c := shim(t, f)
		c.initialize()
		time.Sleep(time.Second)
		c.reply(c.post(mcp.CallTool, `{"name":"query","arguments":{"do":"hang"},"_meta":{"progressToken":1}}`))
		f.say(jsonrpc.NewNotification(mcp.Progress, jsonrpc.Value(`{"progressToken":1,"progress":1}`)))
		equal(t, "other messages", len(c.rest()), 0)
	})
}

func TestServerThatDiesWhileOthersAreAwaitedIsMissing(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		quick := newFake(t, "quick", time.Second)
		slow := newFake(t, "slow", 3*time.Second)
		time.AfterFunc(2500*time.Millisecond, func() {
			quick.mu.Lock()
			defer quick.mu.Unlock()
			quick.running.Close()
		})
		equal(t, "gate", gateway(t, session.Options{}, quick, slow).gate(0), "[slow] [{quick restarting was killed}] 3000")
	})
}

func TestOnlyTheRequiredServerHoldsTheOpening(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		required := newFake(t, "required", 4*time.Second)
		hung := newFake(t, "hung", never)
		required.Required = true
		gateway(t, session.Options{}, required, hung).initialize()
		equal(t, "time to open", elapsed(), 4*time.Second)

		required.crashes = true
		c := gateway(t, session.Options{}, required)
		equal(t, "tools without an opening", c.tools(), "preheat_status")
		equal(t, "state", c.Statuses()[0].State, server.Failed)
	})
}

func TestBareCallWaitsForColdListsOnlyUntilTheDeadline(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		well := newFake(t, "well", 0)
		hung := newFake(t, "hung", never)
		well.Deadline = 400 * time.Millisecond
		c := gateway(t, session.Options{Bare: true}, well, hung)
		c.initialize()
		elapsed()
		says(t, c.reply(c.postCall("query", "")), "done")
		equal(t, "time held", elapsed(), 400*time.Millisecond)
	})
}

func TestGlobMatchesTheNameThatIsShown(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "a", 0).onList(func(m jsonrpc.Message, _ int) messages { return messages{listing(m, "db.drop", "db.read")} })
		f.Deny = []string{"a__db_drop*"}
		c := gateway(t, session.Options{}, f)
		c.initialize()
		if tools := c.tools(); strings.Contains(tools, "drop") || !strings.Contains(tools, "a__db_read_") {
			t.Errorf("tools = %s", tools)
		}
		says(t, c.reply(c.postCall("a__db.drop", "")), "withheld")
	})
}

func TestListServedWhileTheToolsAreComparedIsComparedToo(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", time.Second).warmed(t)
		f.script = func(m jsonrpc.Message) messages {
			switch m.Method {
			case mcp.Tools.Method():
				return messages{}
			case mcp.Prompts.Method():
				return messages{jsonrpc.NewResult(m.ID, mcp.Prompts.Result(jsonrpc.Value(`{"name":"new"}`)))}
			}
			return nil
		}
		f.StandIn = time.Second
		c := shim(t, f)
		c.initialize()
		time.Sleep(2 * time.Second)
		equal(t, "prompts at first", c.reply(c.post(mcp.Prompts.Method(), "{}")).Body.Get("prompts").IsArray(), false)
		c.expect(mcp.Prompts.Changed())
	})
}

func TestServerWithoutAToolListIsMissing(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		refusing := newFake(t, "refusing", 0).onList(func(m jsonrpc.Message, n int) messages {
			if n > 10 {
				return nil
			}
			return messages{jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, "no database", nil)}
		})
		silent := newFake(t, "silent", 0).onList(func(jsonrpc.Message, int) messages { return messages{} })
		silent.StandIn = time.Second
		c := gateway(t, session.Options{}, refusing, silent)
		c.initialize()
		says(t, c.reply(c.post(mcp.Tools.Method(), "{}")), "Missing now: refusing (no tool list), silent (no tool list).")
		equal(t, "gate", c.gate(time.Second),
			"[] [{refusing ready answered tools/list with error -32603: no database} {silent ready deadline of 1s passed}] 1000")
		c.expect(mcp.Tools.Changed())
		equal(t, "tools once it lists", c.tools(), "refusing__query preheat_status")
	})
}
