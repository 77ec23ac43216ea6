package upstream

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestReplyGetsTheClientsIDHoweverTheServerSpellsOurs(t *testing.T) {
	for _, spelling := range []string{`%s`, `%s.0`, `"%s"`} {
		onFakeClock(t, func(t *testing.T, s *fakeServer) {
			c := s.open("any", "{}")
			id := jsonrpc.Value(`9007199254740993`)
			c.notify(jsonrpc.NewRequest(id, mcp.CallTool, jsonrpc.Value(`{"name":"drop","arguments":{"hang":1}}`)))
			s.say(jsonrpc.NewResult(fmt.Appendf(nil, spelling, s.received(mcp.CallTool)[0].ID), mcp.TextResult("late")))
			testkit.Has(t, c.reply(id).Body, "late")
		})
	}
}

func TestCancellationReachesTheServerOnceUnderOurID(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open("any", "{}")
		for round := range 2 { // the second call is made once the index of ids exists
			id := c.postCall("drop", `{"hang":1}`)
			c.notify(mcp.Cancel(id, ""))
			c.notify(mcp.Cancel(id, ""))
			ours := s.received(mcp.CallTool)[round].ID
			cancellations := s.received(mcp.Cancelled)
			testkit.Equal(t, "cancellations", len(cancellations), round+1)
			testkit.Equal(t, "id", string(cancellations[round].Body.Get("requestId")), string(ours))
			s.say(jsonrpc.NewResult(ours, mcp.TextResult("too late")))
			testkit.Equal(t, "answered", c.answered(id), false)
		}
	})
}

func TestClientThatIsNotReadingCostsTheServerNoTime(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.spec.CallTimeout = time.Second
		c := s.open("any", "{}")
		id := c.postCall("drop", `{"hang":1}`)
		synctest.Wait()
		c.fake.pause(time.Minute)
		s.say(jsonrpc.NewNotification(mcp.LogMessage, nil)) // the server's reader now waits for the client
		s.say(jsonrpc.NewResult(s.received(mcp.CallTool)[0].ID, mcp.TextResult("in time")))
		testkit.Has(t, c.reply(id).Body, "in time")
		testkit.Equal(t, "starts", s.started(), 1)
	})
}

func TestCallsInFlightShowTheirProgress(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open("any", "{}")
		c.post(mcp.CallTool, `{"arguments":{"hang":"`+strings.Repeat("x", 1<<20)+`"},"name":"drop","_meta":{"progressToken":"t"}}`)
		time.Sleep(5 * time.Second)
		s.say(jsonrpc.NewNotification(mcp.Progress, jsonrpc.Value(`{"progressToken":"t","progress":1}`)))
		flights := c.flights()
		if len(flights) != 1 || flights[0].Tool != "drop" || flights[0].Heard.Sub(flights[0].Sent) != 5*time.Second || flights[0].Excused {
			t.Errorf("the calls in flight are %+v", flights)
		}
	})
}

func TestOutcomeOfALargeResult(t *testing.T) {
	large := `"content":"` + strings.Repeat("x", 1<<20) + `"`
	for result, want := range map[string]journal.Outcome{
		`{"isError":true,` + large + `}`:                       journal.Errored,
		`{` + large + `,"isError": true}`:                      journal.Errored,
		`{` + large + `,"isError":false}`:                      journal.Succeeded,
		`{"structuredContent":{"isError":true},` + large + `}`: journal.Succeeded,
	} {
		testkit.Equal(t, result[:30], outcomeOf(jsonrpc.NewResult(nil, jsonrpc.Value(result))), want)
	}
}

func TestCancellationOfAnotherIDLeavesACallAlone(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open("any", "{}")
		id := c.postCall("drop", `{"hang":1}`)
		c.notify(mcp.Cancel(jsonrpc.String(string(id)), ""))
		testkit.Equal(t, "cancellations", len(s.received(mcp.Cancelled)), 0)
	})
}
