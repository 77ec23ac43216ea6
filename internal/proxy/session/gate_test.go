package session_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

func TestListsAtOnceAndHoldsCallsInOrder(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "search", 15*time.Second).warmed(t)
		elapsed()
		c := shim(t, f)
		c.initialize()
		equal(t, "tools", c.tools(), "query")
		c.reply(c.post(mcp.Ping, "{}"))
		c.reply(c.post(mcp.SetLevel, `{"level":"debug"}`))
		equal(t, "time to list", elapsed(), 0)

		first := c.postCall("query", "a")
		cancelled := c.postCall("query", "b")
		last := c.postCall("query", "c")
		c.send(mcp.Cancel(cancelled, ""))
		says(t, c.reply(first), "done")
		says(t, c.reply(last), "done")
		equal(t, "time held", elapsed(), 15*time.Second)
		var order string
		for _, m := range f.received(mcp.CallTool) {
			order += m.Body.Get("arguments", "do").Text()
		}
		equal(t, "calls that reached the server", order, "ac")
		equal(t, "levels set", len(f.received(mcp.SetLevel)), 1)
		equal(t, "other messages", len(c.rest()), 0)
	})
}

func TestDeadlineAnswersAndTheCallIsNeverSent(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "search", 1100*time.Millisecond).warmed(t)
		f.Deadline = 400 * time.Millisecond
		elapsed()
		c := shim(t, f)
		c.initialize()
		call := c.postCall("query", "")
		read := c.post(mcp.ReadResource, `{"uri":"x:y"}`)
		equal(t, "result", string(c.reply(call).Body), `{"content":[{"type":"text","text":"MCP server \"search\" is still starting `+
			`after 400 ms (usually 1.1 s). The call was not sent. Retry shortly or tell the user; do not guess its result."}],"isError":true,`+
			`"_meta":{"preheat/missing":[{"server":"search","state":"starting","cause":"deadline of 400ms passed"}]}}`)
		equal(t, "time held", elapsed(), 400*time.Millisecond)
		says(t, c.reply(read), `"code":-32603`, `"data":{"preheat/missing":[{"server":"search"`)

		time.Sleep(time.Second)
		equal(t, "calls sent", len(f.received(mcp.CallTool)), 0)
		says(t, c.reply(c.postCall("query", "")), "done")
	})
}

func TestProgressRisesThroughTheHoldAndIntoTheServersOwn(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "search", 2500*time.Millisecond).warmed(t)
		c := shim(t, f)
		c.initialize()
		c.postCall("query", "hang") // it has no token, so it gets no progress
		c.post(mcp.CallTool, `{"name":"query","arguments":{"do":"hang"},"_meta":{"progressToken":"t"}}`)
		time.Sleep(3 * time.Second)
		for _, value := range []string{"0", "50"} {
			f.say(jsonrpc.NewNotification(mcp.Progress, jsonrpc.Value(`{"progressToken":"t","total":100,"progress":`+value+`}`)))
		}
		var values []string
		for _, m := range c.rest() {
			values = append(values, string(m.Body.Get("progress")))
		}
		equal(t, "progress", strings.Join(values, " "), "0.000001 0.000002 0.000003 0.000004 50")
	})
}

func TestHeldCallsAreBounded(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "search", time.Second).warmed(t)
		elapsed()
		c := shim(t, f)
		c.initialize()
		for range 1024 {
			c.postCall("query", "")
		}
		says(t, c.reply(c.postCall("query", "")), "the limit of 1024 held calls", "not sent")
		equal(t, "time to refuse", elapsed(), 0)
		time.Sleep(2 * time.Second)
		equal(t, "calls sent", len(f.received(mcp.CallTool)), 1024)
	})
}

func TestSilentFirstBootStandsInAndArrives(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "slow", 40*time.Second)
		c := shim(t, f)
		c.initialize()
		equal(t, "tools", c.tools(), "preheat_status")
		equal(t, "time to stand in", elapsed(), 20*time.Second)
		says(t, c.reply(c.postCall("preheat_status", "")), `\"slow\" looks stuck after 20 s`, "preheat/missing")

		held := c.postCall("query", "") // with no record, stuck is only a label
		c.expect(mcp.Tools.Changed())
		equal(t, "time to the tools", elapsed(), 20*time.Second)
		says(t, c.reply(held), "done")
		equal(t, "tools", c.tools(), "query")
		says(t, c.reply(c.postCall("preheat_status", "")), "is ready")
	})
}

func TestStandInIsNeverCached(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "slow", never)
		c := shim(t, f)
		c.initialize()
		c.tools()
		c.Close()
		f.boot = time.Second
		elapsed()
		c = shim(t, f)
		c.initialize()
		equal(t, "tools", c.tools(), "query")
		equal(t, "time to list", elapsed(), time.Second)
	})
}

func TestQuietStartIsStuckAndBusyOneIsSlow(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "db", 5*time.Second).warmed(t)
		f.boot = 40 * time.Second
		elapsed()
		c := shim(t, f)
		c.initialize()
		held := c.postCall("query", "")
		time.Sleep(16500 * time.Millisecond) // past three times its slowest start
		equal(t, "state", c.Statuses()[0].State, server.Stuck)
		says(t, c.reply(held), `"state":"stuck"`, "no output and no CPU time for 30 s", "not sent")
		equal(t, "time to release", elapsed(), 30*time.Second)
		time.Sleep(15 * time.Second)
		says(t, c.reply(c.postCall("query", "")), "done")
		c.Close()

		f = newFake(t, "db", time.Second).warmed(t)
		f.boot = 45 * time.Second
		f.busy = true
		c = shim(t, f)
		c.initialize()
		says(t, c.reply(c.postCall("query", "")), "done")
	})
}

func TestStartTimeoutEndsAHangAndSaysSo(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", never)
		c := shim(t, f)
		c.initialize()
		time.Sleep(279 * time.Second)
		equal(t, "state", c.Statuses()[0].State, server.Stuck)
		time.Sleep(time.Hour)
		equal(t, "state", c.Statuses()[0].State, server.Failed)
		equal(t, "cause", c.Statuses()[0].Cause, "did not answer within the start timeout of 5 min and was stopped; "+
			"it was still running, with no output and no CPU time for 5 min")
		equal(t, "starts", f.started(), 1)
	})
}

func TestCrashLoopIsBounded(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "db", time.Second).warmed(t)
		f.crashes = true
		elapsed()
		c := shim(t, f)
		c.initialize()
		says(t, c.reply(c.postCall("query", "")), "exited with status 1 after 1 s", "not sent")
		equal(t, "time to release", elapsed(), time.Second)

		time.Sleep(time.Hour)
		var gaps []time.Duration
		for i := 1; i < f.started(); i++ {
			gaps = append(gaps, f.starts[i].Sub(f.starts[i-1])-time.Second)
		}
		equal(t, "backoff", fmt.Sprint(gaps), "[100ms]")
		equal(t, "state", c.Statuses()[0].State, server.Failed)
		equal(t, "tools", c.tools(), "query")

		says(t, c.reply(c.postCall("query", "")), `"state":"failed"`)
		time.Sleep(time.Hour)
		equal(t, "starts after one more call", f.started(), 3)
		f.with(func() { f.crashes = false })
		says(t, c.reply(c.postCall("query", "")), "done")
	})
}

func TestRestartReplaysSetUpAndNoCall(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "db", time.Second)
		c := shim(t, f)
		c.initialize()
		c.reply(c.post(mcp.SetLevel, `{"level":"debug"}`))
		c.reply(c.post(mcp.Subscribe, `{"uri":"x:kept"}`))
		c.reply(c.post(mcp.Subscribe, `{"uri":"x:dropped"}`))
		c.reply(c.post(mcp.Unsubscribe, `{"uri":"x:dropped"}`))
		f.with(func() { f.got = nil })
		elapsed()

		says(t, c.reply(c.postCall("query", "crash")), "outcome is unknown", "state is lost", "exited with status 1", `"isError":true`)
		equal(t, "time to say so", elapsed(), 0)
		says(t, c.reply(c.postCall("query", "")), "done") // the loss has been told once
		equal(t, "time to serve again", elapsed(), time.Second)
		var methods []string
		for _, m := range f.got {
			methods = append(methods, m.Method+m.Body.Get("uri").Text())
		}
		equal(t, "what the server got", strings.Join(methods, " "),
			"tools/call initialize notifications/initialized logging/setLevel resources/subscribex:kept tools/list tools/call")
	})
}

func TestLostStateIsToldOnce(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", time.Second)
		c := shim(t, f)
		c.initialize()
		f.kill() // it has served no call, so nothing is lost
		time.Sleep(time.Minute)
		says(t, c.reply(c.postCall("query", "")), "done")
		f.kill()
		time.Sleep(time.Minute)
		says(t, c.reply(c.postCall("query", "")), "state is lost", "not sent", `"isError":true`)
		says(t, c.reply(c.postCall("query", "")), "done")
		equal(t, "calls sent", len(f.received(mcp.CallTool)), 2)
	})
}

func TestDeadServersQuestionIsWithdrawn(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", 0)
		c := shim(t, f)
		c.initialize()
		f.say(jsonrpc.NewRequest(jsonrpc.Int(0), mcp.Elicit, nil))
		old := c.expect(mcp.Elicit)
		f.kill()
		says(t, c.expect(mcp.Cancelled), `"requestId":0`)
		time.Sleep(time.Second)
		f.say(jsonrpc.NewRequest(jsonrpc.Int(0), mcp.Elicit, nil))
		c.send(jsonrpc.NewResult(old.ID, jsonrpc.String("late")))
		c.send(jsonrpc.NewResult(c.expect(mcp.Elicit).ID, jsonrpc.String("right")))
		replies := f.received("")
		if len(replies) != 1 || string(replies[0].Bytes()) != `{"jsonrpc":"2.0","id":0,"result":"right"}` {
			t.Errorf("the new server got %d replies: %+v", len(replies), replies)
		}
	})
}

func TestCallTimeout(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "db", 0)
		f.CallTimeout = 10 * time.Second
		c := shim(t, f)
		c.initialize()
		slow := c.post(mcp.CallTool, `{"name":"query","arguments":{"do":"hang"},"_meta":{"progressToken":1}}`)
		time.Sleep(8 * time.Second)
		f.say(jsonrpc.NewNotification(mcp.Progress, jsonrpc.Value(`{"progressToken":1,"progress":1}`)))
		says(t, c.reply(slow), "call timeout of 10 s", "outcome is unknown")
		equal(t, "time, renewed by progress", elapsed(), 18*time.Second)
		equal(t, "cancellations", len(f.received(mcp.Cancelled)), 1)
		time.Sleep(time.Minute)
		equal(t, "starts of a server that still lists", f.started(), 1)

		c.reply(c.postCall("query", "freeze"))
		time.Sleep(10*time.Second + time.Millisecond)
		equal(t, "starts of one that does not", f.started(), 2)
		if cause := c.Statuses()[0].Cause; !strings.HasPrefix(cause, "hung") {
			t.Errorf("cause = %q", cause)
		}
	})
}

func TestSentCallOutlastsTheDeadline(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", time.Second).warmed(t)
		c := shim(t, f)
		c.initialize()
		call := c.postCall("query", "hang")
		time.Sleep(30 * time.Minute)
		f.say(jsonrpc.NewResult(f.received(mcp.CallTool)[0].ID, mcp.TextResult("at last")))
		says(t, c.reply(call), "at last")
	})
}

func TestLazyBootsOnACallAndStopsWhenIdle(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", time.Second).warmed(t)
		f.Start = server.Lazy
		f.Idle = time.Minute
		c := shim(t, f)
		c.initialize()
		equal(t, "tools", c.tools(), "query")
		time.Sleep(time.Hour)
		equal(t, "starts", f.started(), 0)

		inFlight := c.postCall("query", "hang")
		time.Sleep(10 * time.Minute)
		equal(t, "state with a call in flight", c.Statuses()[0].State, server.Ready)
		c.send(mcp.Cancel(inFlight, ""))
		time.Sleep(59 * time.Second)
		equal(t, "state", c.Statuses()[0].State, server.Ready)
		time.Sleep(2 * time.Second)
		equal(t, "state", c.Statuses()[0].State, server.Idle)

		says(t, c.reply(c.postCall("query", "")), "state is lost")
		c.reply(c.post(mcp.Subscribe, `{"uri":"x:y"}`))
		time.Sleep(time.Hour)
		equal(t, "state with a subscription", c.Statuses()[0].State, server.Ready)
	})
}

func TestRequiredWaitsForTheLiveServer(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		f := newFake(t, "db", 25*time.Second).warmed(t)
		time.Sleep(time.Minute)
		f.Required = true
		elapsed()
		c := shim(t, f)
		c.initialize()
		equal(t, "time to open", elapsed(), 25*time.Second)
		equal(t, "tools", c.tools(), "query")
	})
}
