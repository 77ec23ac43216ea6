package upstream

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
)

func TestFailedStartFailsAsDirectForAClientThatReportsIt(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.bootError = exit(3)
		c := s.connect(Role{})
		id := c.postInitialize(reporter.Name, "{}")
		failure, _ := errors.AsType[*transport.ExitError](<-c.Fatal())
		testkit.Equal(t, "status", failure.Status, 3)
		testkit.Equal(t, "answered", c.answered(id), false)

		other := s.open("any", "{}")
		testkit.Has(t, other.request(mcp.Tools.Method(), "{}").Body, StatusTool)
	})
}

func TestAfterAFailedStartSuchAClientIsAnsweredLive(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		timeToOpen := func(client string) time.Duration {
			c := s.connect(Role{})
			defer c.Close()
			defer time.Sleep(time.Minute)
			return took(func() { c.initialize(client, "{}") })
		}
		s.learned(reporter.Name)
		s.with(func() { s.bootError = exit(3) })
		testkit.Equal(t, "before the failure is known", timeToOpen(reporter.Name), 0)
		s.with(func() { s.bootError = nil })
		testkit.Equal(t, "after it", timeToOpen(reporter.Name), time.Second)
		testkit.Equal(t, "after a good start", timeToOpen(reporter.Name), 0)
	})
}

func TestGatewayDoesNotWaitForAServerOnRecordAsFailing(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.boot = 1000 * time.Hour
		for i, test := range []struct {
			client string
			want   time.Duration
		}{{"any", 20 * time.Second}, {"any", 0}, {keeper.Name, mendedServerWait}} {
			c := s.connect(Role{Member: true})
			testkit.Equal(t, fmt.Sprint("wait of session ", i), took(func() { c.initialize(test.client, "{}") }), test.want)
			time.Sleep(time.Hour)
			c.Close()
		}
	})
}

func TestClientThatKeepsListsIsToldNotTo(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		const off = `"experimental":{"keeper/cache":{"cacheable":false}}`
		s.bootError = exit(1)
		testkit.Has(t, s.connect(Role{}).initialize(keeper.Name, "{}").Body, off)
		time.Sleep(time.Minute)
		s.with(func() { s.bootError = nil })
		testkit.Has(t, s.connect(Role{}).initialize(keeper.Name, "{}").Body, off)
		testkit.Lacks(t, s.connect(Role{}).initialize("any", "{}").Body, "experimental")
	})
}

func TestCachedRefusalOfDiscoverIsCheckedAgain(t *testing.T) {
	for name, fallsBack := range map[string]bool{"at the next start": true, "at once": false} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, s *fakeServer) {
				probe := handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, jsonrpc.Value(`{"name":"any"}`))
				discover := func() jsonrpc.Kind {
					c := s.connect(Role{})
					defer c.Close()
					reply := c.request(mcp.Discover, string(probe.Params))
					if fallsBack && reply.Kind == jsonrpc.Error {
						c.initialize("any", "{}")
					}
					time.Sleep(time.Minute)
					return reply.Kind
				}
				testkit.Equal(t, "a legacy server", discover(), jsonrpc.Error)
				s.script = func(m jsonrpc.Message) []jsonrpc.Message {
					if m.Method == mcp.Discover {
						return []jsonrpc.Message{jsonrpc.NewResult(m.ID, handshake.Result(probe, jsonrpc.EmptyObject, nil))}
					}
					return nil
				}
				testkit.Equal(t, "the first session after its upgrade", discover(), jsonrpc.Error)
				testkit.Equal(t, "the second", discover(), jsonrpc.Result)
			})
		})
	}
}

func TestNoMessageWaitsForTheCataloguesLock(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		unlock, err := state.TryLock(s.home.Path("catalog.lock"))
		if err != nil {
			t.Fatal(err)
		}
		defer unlock()
		c := s.connect(Role{})
		probe := handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, nil)
		testkit.Equal(t, "time for the boot and all replies", took(func() {
			c.request(mcp.Discover, string(probe.Params))
			c.initialize("any", "{}")
			c.request(mcp.Tools.Method(), "{}")
			c.request(mcp.Ping, "{}")
			c.call("drop", "{}")
		}), s.boot)
	})
}
