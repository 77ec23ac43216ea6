package session_test

import (
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/health"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/session"
	"github.com/preheat-mcp/preheat/internal/wire"
)

type messages = []wire.Message

func listing(request wire.Message, names ...string) wire.Message {
	var tools []wire.Value
	for _, name := range names {
		tools = append(tools, wire.Object(wire.F("name", wire.String(name)), wire.F("inputSchema", wire.EmptyObject)))
	}
	return wire.NewResult(request.ID, protocol.Tools.Result(tools...))
}

// onList has f answer tools/list with what script returns for the nth time that it is asked.
func (f *fake) onList(script func(request wire.Message, n int) messages) *fake {
	var n int
	f.script = func(m wire.Message) messages {
		if m.Method != protocol.Tools.Method() {
			return nil
		}
		n++
		return script(m, n)
	}
	return f
}

func toolsChanged() wire.Message { return wire.NewNotification(protocol.Tools.Changed(), nil) }

func TestListThatACallChangedIsNotCached(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f, tool := newFake(t, "db", time.Second), "login"
		f.script = func(m wire.Message) messages {
			if m.Method == protocol.CallTool {
				tool = "admin"
			} else if m.Method == protocol.Tools.Method() {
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
		f.script = func(m wire.Message) messages {
			switch {
			case m.Method == protocol.Initialized:
				tools = []string{"query"}
				return messages{wire.NewRequest(wire.Int(0), protocol.ListRoots, nil)}
			case m.IsReply():
				tools = append(tools, "read")
				return messages{toolsChanged()}
			case m.Method == protocol.Tools.Method():
				return messages{listing(m, tools...)}
			}
			return nil
		}
		open := func() *client {
			c := shim(t, f)
			c.reply(c.post(protocol.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{"roots":{}}}`))
			c.send(wire.NewNotification(protocol.Initialized, nil))
			return c
		}
		giveRoots := func(c *client) {
			question := c.expect(protocol.ListRoots)
			time.Sleep(20 * time.Millisecond)
			c.send(wire.NewResult(question.ID, wire.Value(`{"roots":[{"uri":"file:///p"}]}`)))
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
	failure := func(m wire.Message) messages {
		return messages{wire.NewError(m.ID, wire.CodeInvalidParams, "no", nil)}
	}
	for name, test := range map[string]func(*testing.T, *fake){
		"ends on an empty cursor": func(t *testing.T, f *fake) {
			c := shim(t, f.onList(func(m wire.Message, _ int) messages {
				if page := listing(m, "a"); m.Body.Get("cursor") == nil {
					page.Body = page.Body.Set(wire.String(""), "nextCursor")
					return messages{page}
				}
				return failure(m)
			}))
			c.initialize()
			equal(t, "tools", c.tools(), "a")
		},
		"announces a change each time": func(t *testing.T, f *fake) {
			c := shim(t, f.onList(func(m wire.Message, _ int) messages { return messages{listing(m, "a"), toolsChanged()} }))
			c.initialize()
			time.Sleep(time.Hour)
			equal(t, "lists while idle", len(f.received(protocol.Tools.Method())), 17)
		},
		"drops a request": func(t *testing.T, f *fake) {
			c := shim(t, f.onList(func(m wire.Message, n int) messages {
				if n == 2 {
					return messages{}
				}
				return nil
			}))
			c.initialize()
			time.Sleep(time.Second)
			c.send(protocol.Cancel(c.post(protocol.Tools.Method(), "{}"), ""))
			equal(t, "tools", c.tools(), "query")
		},
		"fails at first": func(t *testing.T, f *fake) {
			f.boot = 25 * time.Second
			c := shim(t, f.onList(func(m wire.Message, n int) messages {
				if n == 1 {
					return failure(m)
				}
				return nil
			}))
			c.initialize()
			equal(t, "tools", c.tools(), "preheat_status")
			c.expect(protocol.Tools.Changed())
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
		c.reply(c.post(protocol.CallTool, `{"name":"query","arguments":{"do":"hang"},"_meta":{"progressToken":1}}`))
		f.say(wire.NewNotification(protocol.Progress, wire.Value(`{"progressToken":1,"progress":1}`)))
		equal(t, "other messages", len(c.rest()), 0)
	})
}

func TestServerThatDiesWhileOthersAreAwaitedIsMissing(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		quick, slow := newFake(t, "quick", time.Second), newFake(t, "slow", 3*time.Second)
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
		required, hung := newFake(t, "required", 4*time.Second), newFake(t, "hung", never)
		required.Required = true
		gateway(t, session.Options{}, required, hung).initialize()
		equal(t, "time to open", elapsed(), 4*time.Second)

		required.crashes = true
		c := gateway(t, session.Options{}, required)
		equal(t, "tools without an opening", c.tools(), "preheat_status")
		equal(t, "state", c.Statuses()[0].State, health.Failed)
	})
}

func TestBareCallWaitsForColdListsOnlyUntilTheDeadline(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		well, hung := newFake(t, "well", 0), newFake(t, "hung", never)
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
		f := newFake(t, "a", 0).onList(func(m wire.Message, _ int) messages { return messages{listing(m, "db.drop", "db.read")} })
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
		f.script = func(m wire.Message) messages {
			switch m.Method {
			case protocol.Tools.Method():
				return messages{}
			case protocol.Prompts.Method():
				return messages{wire.NewResult(m.ID, protocol.Prompts.Result(wire.Value(`{"name":"new"}`)))}
			}
			return nil
		}
		f.StandIn = time.Second
		c := shim(t, f)
		c.initialize()
		time.Sleep(2 * time.Second)
		equal(t, "prompts at first", c.reply(c.post(protocol.Prompts.Method(), "{}")).Body.Get("prompts").IsArray(), false)
		c.expect(protocol.Prompts.Changed())
	})
}

func TestServerWithoutAToolListIsMissing(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		refusing := newFake(t, "refusing", 0).onList(func(m wire.Message, n int) messages {
			if n > 10 {
				return nil
			}
			return messages{wire.NewError(m.ID, wire.CodeInternal, "no database", nil)}
		})
		silent := newFake(t, "silent", 0).onList(func(wire.Message, int) messages { return messages{} })
		silent.StandIn = time.Second
		c := gateway(t, session.Options{}, refusing, silent)
		c.initialize()
		says(t, c.reply(c.post(protocol.Tools.Method(), "{}")), "Missing now: refusing (no tool list), silent (no tool list).")
		equal(t, "gate", c.gate(time.Second),
			"[] [{refusing ready answered tools/list with error -32603: no database} {silent ready deadline of 1s passed}] 1000")
		c.expect(protocol.Tools.Changed())
		equal(t, "tools once it lists", c.tools(), "refusing__query preheat_status")
	})
}
