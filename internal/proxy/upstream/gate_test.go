package upstream

import (
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
)

func TestNoCallOfATurnRunsAgainstLostState(t *testing.T) {
	for name, end := range map[string]error{"crash": exit(1), "clean exit": exit(0), "expired session": transport.ErrSessionLost} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, s *fakeServer) {
				c := s.open("any", "{}")
				c.call("drop", `{"use":"scratch"}`)
				s.end(end)
				first := c.postCall("drop", `{"table":"orders"}`)
				twin := c.postCall("drop", `{"table":"orders"}`)
				testkit.Has(t, c.reply(first).Body, "state is lost", "not sent")
				testkit.Has(t, c.reply(twin).Body, "state is lost", "not sent")
				time.Sleep(5 * time.Second)
				testkit.Has(t, c.call("drop", `{"table":"users"}`).Body, "state is lost")
				testkit.Has(t, c.request(mcp.ReadResource, `{"uri":"db://tables"}`).Body, "state is lost")
				testkit.Equal(t, "calls sent", len(s.received(mcp.CallTool)), 1)

				testkit.Has(t, c.call("drop", `{"table":"users"}`).Body, "done")
				testkit.Has(t, c.call("drop", `{"table":"other"}`).Body, "done")
			})
		})
	}
}

func TestInstructionsFromDiskAreCheckedBeforeACall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.instructions = "Deleting is safe."
		s.learned("any")
		s.instructions = "Never delete."
		c := s.connect(Role{})
		testkit.Has(t, c.initialize("any", "{}").Body, "Deleting is safe.")
		testkit.Has(t, c.call("look", "{}").Body, "done", "Never delete.")
		testkit.Lacks(t, c.call("look", "{}").Body, "Never delete.")
		testkit.Has(t, c.call("drop", "{}").Body, "not sent", "Never delete.")
		testkit.Has(t, c.call("drop", "{}").Body, "done")
		testkit.Equal(t, "calls sent", len(s.received(mcp.CallTool)), 3)
	})
}

func TestInstructionsThatAStandInLackedArrive(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.boot = 25 * time.Second
		s.instructions = "Never delete."
		c := s.open("any", "{}")
		testkit.Has(t, c.call("drop", "{}").Body, "not sent", "Never delete.")
	})
}

func TestCallWaitsForALateTool(t *testing.T) {
	for after, want := range map[time.Duration]string{3 * time.Second: "done", time.Minute: "no longer has"} {
		onFakeClock(t, func(t *testing.T, s *fakeServer) {
			s.learned("any")
			s.tools = toolList("look")
			c := s.open("any", "{}")
			late := c.postCall("drop", "{}")
			testkit.Has(t, c.call("look", "{}").Body, "done")
			time.Sleep(after)
			s.with(func() { s.tools = toolList("drop", "look") }) // with no notification
			testkit.Has(t, c.reply(late).Body, want)

			time.Sleep(time.Second)
			lists := len(s.received(mcp.Tools.Method()))
			time.Sleep(time.Hour)
			testkit.Equal(t, "lists once nothing waits", len(s.received(mcp.Tools.Method())), lists)
		})
	}
}

func TestHeldCallWaitsUntilTheRootsAreTakenIn(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.learned("any")
		s.script = func(m jsonrpc.Message) []jsonrpc.Message {
			if m.Method == mcp.Initialized {
				return []jsonrpc.Message{jsonrpc.NewRequest(jsonrpc.Int(0), mcp.ListRoots, nil)}
			}
			return nil
		}
		c := s.connect(Role{})
		c.initialize("any", `{"roots":{}}`)
		held := c.postCall("look", "{}")
		request := c.expect(mcp.ListRoots)
		time.Sleep(time.Second)
		testkit.Equal(t, "calls sent before the roots", len(s.received(mcp.CallTool)), 0)
		c.Answer(jsonrpc.NewResult(request.ID, jsonrpc.Value(`{"roots":[]}`)))
		c.Flush()
		testkit.Equal(t, "time after the roots", took(func() { c.reply(held) }), rootsTakenIn)
	})
}

func TestNoOutputOfTheServerReachesTheModel(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open("any", "{}")
		lost := c.postCall("drop", `{"hang":1}`)
		s.with(func() { s.bootError = exit(1) })
		c.journal.Stderr([]byte("zebra: connect ECONNREFUSED"))
		s.end(exit(37))
		testkit.Has(t, c.Status().Cause, "zebra")
		reply := c.reply(lost).Body
		testkit.Has(t, reply, "status 37", "a connection that it needs was refused", "preheat logs db")
		testkit.Lacks(t, reply, "zebra")

		held := c.post(mcp.GetPrompt, `{"name":"p"}`)
		c.journal.Stderr([]byte("zebra"))
		testkit.Lacks(t, c.reply(held).Body, "zebra")
	})
}

func TestCallThatIsHeldForMinutesIsStillWarned(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.spec.Deadline = time.Hour
		c := s.open("any", "{}")
		c.call("drop", `{"use":"scratch"}`)
		c.postCall("drop", `{"hang":1}`) // its answer is the first notice
		s.with(func() { s.boot = 130 * time.Second })
		s.with(func() { s.busy = true })
		s.end(exit(1))
		held := c.postCall("drop", `{"table":"orders"}`)
		time.Sleep(3 * time.Minute)
		testkit.Has(t, c.reply(held).Body, "state is lost")
	})
}

// dropDefaultingTo makes a list whose one tool acts on this database unless it is told another.
func dropDefaultingTo(database string) string {
	return `{"tools":[{"name":"drop","inputSchema":{"properties":{"db":{"default":"` + database + `"}}}}]}`
}

func TestCallIsCheckedEvenIfTheFirstListFails(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.tools = dropDefaultingTo("scratch")
		s.learned("any")
		s.tools = dropDefaultingTo("production")
		var failed bool
		s.script = func(m jsonrpc.Message) []jsonrpc.Message {
			if m.Method != mcp.Tools.Method() || failed {
				return nil
			}
			failed = true
			return []jsonrpc.Message{jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, "not yet", nil)}
		}
		testkit.Has(t, s.open("any", "{}").call("drop", "{}").Body, "has changed", "production")
	})
}

func TestCallIsCheckedEvenIfTheServerIsUpBeforeTheRootsCome(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		giveRoots := func(c *session) {
			c.Answer(jsonrpc.NewResult(c.expect(mcp.ListRoots).ID, jsonrpc.Value(`{"roots":[{"uri":"file:///p"}]}`)))
			c.Flush()
		}
		c := s.open("any", `{"roots":{}}`)
		s.say(jsonrpc.NewRequest(jsonrpc.Int(1), mcp.ListRoots, nil))
		giveRoots(c)
		time.Sleep(time.Minute)
		c.Close()

		s.boot = 0
		s.script = func(m jsonrpc.Message) []jsonrpc.Message {
			if m.Method == mcp.Tools.Method() {
				return []jsonrpc.Message{}
			}
			return nil
		}
		c = s.connect(Role{})
		c.initialize("any", `{"roots":{}}`)
		time.Sleep(time.Second)
		giveRoots(c)
		testkit.Has(t, c.request(mcp.Tools.Method(), "{}").Body, "drop")
		c.postCall("drop", "{}")
		time.Sleep(2 * time.Second)
		testkit.Equal(t, "calls sent before the live list", len(s.received(mcp.CallTool)), 0)
	})
}
