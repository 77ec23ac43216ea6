package upstream

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
)

func TestServerThatLeftIsStartedOnlyByACall(t *testing.T) {
	for _, status := range []int{0, 143} {
		onFakeClock(t, func(t *testing.T, s *fakeServer) {
			c := s.open("any", "{}")
			s.end(exit(status))
			time.Sleep(time.Hour)
			testkit.Equal(t, "state", c.state(), server.Idle)
			testkit.Equal(t, "starts", s.started(), 1)
			testkit.Has(t, c.call("drop", "{}").Body, "done")
		})
	}
}

func TestCrashesAreRestartedThreeTimesWithoutASuccessfulCall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open("any", "{}")
		for range 4 {
			s.end(exit(1))
			time.Sleep(time.Hour) // however long it lasted
		}
		testkit.Equal(t, "state", c.state(), server.Failed)
		testkit.Equal(t, "starts", s.started(), 4)

		testkit.Has(t, c.call("drop", "{}").Body, "done")
		s.end(exit(1))
		testkit.Equal(t, "starts after a successful call and a crash", s.started(), 6)
	})
}

func TestCallsStartAFailingServerEverMoreRarely(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.boot = 0
		s.bootError = exit(1)
		c := s.open("any", "{}")
		time.Sleep(time.Hour)
		testkit.Equal(t, "starts without a call", s.started(), 2)

		for end := time.Now().Add(2 * time.Minute); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			testkit.Has(t, c.call("drop", "{}").Body, "exited with status 1", "not sent")
		}
		if starts := s.started() - 2; starts < 6 || starts > 10 {
			t.Errorf("two minutes of calls made %d starts, want about eight", starts)
		}
	})
}

func TestHungSpareIsReplacedUnderAHeldCall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.learned("any")
		c := s.open("any", "{}")
		held := c.postCall("drop", "{}")
		s.end(fmt.Errorf("%w while it waited", transport.ErrHung))
		testkit.Has(t, c.reply(held).Body, "done")
	})
}

func TestRestartLetsCallsFinishAndIsNoFailure(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open("any", "{}")
		inFlight := c.postCall("drop", `{"hang":1}`)
		s.with(func() { s.tools = toolList("drop", "look", "new") })
		restarted := make(chan error, 1)
		go func() { restarted <- c.Restart(t.Context(), "a test") }()
		time.Sleep(10 * time.Second)
		later := c.postCall("look", "{}")
		testkit.Equal(t, "starts while a call is in flight", s.started(), 1)

		s.say(jsonrpc.NewResult(s.received(mcp.CallTool)[0].ID, mcp.TextResult("finished")))
		testkit.Has(t, c.reply(inFlight).Body, "finished")
		testkit.Equal(t, "outcome", <-restarted, nil)
		testkit.Has(t, c.reply(later).Body, "state is lost")
		c.expect(mcp.Tools.Changed())
		c.Close()
		failures, _ := journal.Failures(s.home, time.Time{})
		testkit.Equal(t, "failures", len(failures), 0)
	})
}

func TestSecondRestartEndsAHungCall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open("any", "{}")
		hung := c.postCall("drop", `{"hang":1}`)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		testkit.Equal(t, "first outcome", c.Restart(ctx, journal.RestartAsked), context.DeadlineExceeded)
		testkit.Equal(t, "second outcome", c.Restart(t.Context(), journal.RestartAsked), nil)
		testkit.Has(t, c.reply(hung).Body, "outcome is unknown")
	})
}

func TestRestartIntoABrokenBuildLeavesTheSessionAlive(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open(reporter.Name, "{}")
		s.with(func() { s.bootError = exit(2) })
		testkit.Has(t, fmt.Sprint(c.Restart(t.Context(), "a test")), "exited with status 2")
		time.Sleep(time.Minute)
		testkit.Equal(t, "fatal errors", len(c.Fatal()), 0)

		s.with(func() { s.bootError = nil })
		testkit.Equal(t, "outcome once it is mended", c.Restart(t.Context(), "a test"), nil)
		testkit.Has(t, c.call("drop", "{}").Body, "done")
	})
}

func TestOnlyABootUnderWayIsLeftToFinish(t *testing.T) {
	for lasts, want := range map[time.Duration]bool{time.Second / 2: true, time.Minute: false} {
		onFakeClock(t, func(t *testing.T, s *fakeServer) {
			c := s.connect(Role{})
			c.postInitialize("any", "{}")
			c.notify(jsonrpc.NewNotification(mcp.Initialized, nil))
			time.Sleep(lasts)
			c.Close()
			testkit.Equal(t, "detached", s.running.detached.Load(), want)
		})
	}
}

func TestSignInOf15SecondsIsShownAsStuckAndWaitedFor(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.learned("any")
		s.boot = 15 * time.Second
		c := s.open("any", "{}")
		held := c.postCall("drop", "{}")
		time.Sleep(11 * time.Second)
		testkit.Equal(t, "state", c.state(), server.Stuck)
		testkit.Has(t, c.reply(held).Body, "done")
	})
}

func TestCrashAfterAGoodSpellIsANewIncident(t *testing.T) {
	for spell, want := range map[time.Duration]int{2 * time.Second: 1, time.Hour: 2} {
		onFakeClock(t, func(t *testing.T, s *fakeServer) {
			c := s.open("any", "{}")
			for range 2 {
				s.end(exit(1))
				time.Sleep(spell)
			}
			c.Close()
			failures, _ := journal.Failures(s.home, time.Time{})
			testkit.Equal(t, "incidents", len(failures), want)
		})
	}
}
