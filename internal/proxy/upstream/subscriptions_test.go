package upstream

import (
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestOnlyWhatTheServerGrantedIsRepeatedAfterARestart(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.script = func(m jsonrpc.Message) []jsonrpc.Message {
			if m.Body.Get("uri").Is("x:refused") {
				return []jsonrpc.Message{mcp.NoSuchMethod(m.ID)}
			}
			return nil
		}
		c := s.open("any", "{}")
		for _, uri := range []string{"x:kept", "x:dropped", "x:refused"} {
			c.request(mcp.Subscribe, `{"uri":"`+uri+`"}`)
		}
		c.request(mcp.Unsubscribe, `{"uri":"x:dropped"}`)
		s.with(func() { s.got = nil })
		s.end(exit(1))
		time.Sleep(time.Minute)
		repeated := s.received(mcp.Subscribe)
		if len(repeated) != 1 || !repeated[0].Body.Get("uri").Is("x:kept") {
			t.Errorf("the new process was sent %v, want only x:kept", repeated)
		}
	})
}

func TestLogLevelIsAnsweredAheadAndSetBeforeAnyCall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.learned("any")
		c := s.open("any", "{}")
		held := c.postCall("drop", "{}")
		testkit.Equal(t, "time to answer", took(func() { c.request(mcp.SetLevel, `{"level":"debug"}`) }), 0)
		c.reply(held)
		level, _ := s.received(mcp.SetLevel)[0].ID.Int()
		call, _ := s.received(mcp.CallTool)[0].ID.Int()
		if level > call {
			t.Error("the call was sent before the level")
		}
	})
}
