package upstream

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func newTestQueue() (*queue, *fakeClient, chan *held) {
	client := &fakeClient{}
	expired := make(chan *held, MaxHeld)
	q := &queue{core: &core{client: client}, waitingFor: func() string { return "waiting" }, expired: func(h *held) { expired <- h }}
	return q, client, expired
}

func TestQueueKeepsOrderAndCountsBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _, expired := newTestQueue()
		q.do(func() {
			for _, method := range []string{"a", "b", "c", "d"} {
				q.hold(&call{method: method}, jsonrpc.NewRequest(nil, method, jsonrpc.EmptyObject), time.Second)
			}
			q.cancel(func(c *call) bool { return c.method == "b" })
			testkit.Equal(t, "bytes", q.bytes, 6)
			var order string
			for _, h := range q.take(func(*held) bool { return true }) {
				order += h.method
			}
			testkit.Equal(t, "order", order, "acd")
			testkit.Equal(t, "bytes", q.bytes, 0)
		})
		time.Sleep(time.Minute)
		testkit.Equal(t, "calls that expired after they had left", len(expired), 0)
	})
}

func TestQueueReportsProgressUntilTheTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, client, expired := newTestQueue()
		q.do(func() {
			q.hold(&call{}, jsonrpc.NewRequest(nil, "a", jsonrpc.Value(`{"_meta":{"progressToken":7}}`)), 2500*time.Millisecond)
		})
		testkit.Equal(t, "time held", took(func() { <-expired }), 2500*time.Millisecond)
		synctest.Wait()
		testkit.Equal(t, "reports", len(client.got), 3)
		testkit.Equal(t, "calls left", q.hasCalls(), false)
	})
}

func TestQueueNamesItsLimits(t *testing.T) {
	q, _, _ := newTestQueue()
	small := jsonrpc.NewNotification("a", jsonrpc.EmptyObject)
	for range MaxHeld {
		testkit.Equal(t, "room", q.checkRoom(small), nil)
		q.hold(nil, small, 0)
	}
	testkit.Has(t, fmt.Sprint(q.checkRoom(small)), "1024 held calls")
	q = &queue{bytes: MaxHeldBytes - 1}
	testkit.Has(t, fmt.Sprint(q.checkRoom(small)), "256 MiB")
}
