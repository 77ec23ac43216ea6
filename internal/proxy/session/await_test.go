package session_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
)

func (c *client) gate(deadline time.Duration, names ...string) string {
	c.t.Helper()
	result, err := c.Await(c.t.Context(), names, deadline)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(result.Ready, result.Missing, result.WaitedMS)
}

func TestAwaitWaitsOnlyForWhatIsNamed(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		fs := newFake(t, "fs", 160*time.Millisecond).warmed(t)
		search := newFake(t, "search", 1030*time.Millisecond).warmed(t)
		open := func() *client { return gateway(t, session.Options{}, fs, search) }
		equal(t, "fs", open().gate(0, "fs"), "[fs] [] 160")
		equal(t, "all", open().gate(0), "[fs search] [] 1030")
		equal(t, "both in 400 ms", open().gate(400*time.Millisecond, "search", "fs"), "[fs] [{search starting deadline of 400ms passed}] 400")
		equal(t, "a typo", open().gate(0, "serch"), `unknown server "serch"; the known ones are fs, search`)
	})
}

func TestAwaitTakesItsDeadlineFromHistory(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		gate := func(usual, now time.Duration, busy bool) string {
			f := newFake(t, "db", usual)
			if usual > 0 {
				f.warmed(t)
			}
			f.boot = now
			f.busy = busy
			return gateway(t, session.Options{}, f).gate(0)
		}
		equal(t, "no record", gate(0, never, false), "[] [{db stuck deadline of 50s passed}] 50000")
		equal(t, "at least 5 s", gate(time.Second, never, false), "[] [{db starting deadline of 5s passed}] 5000")
		equal(t, "three times the slowest", gate(3*time.Second, never, false), "[] [{db starting deadline of 9s passed}] 9000")
		equal(t, "stretched by work", gate(time.Second, 100*time.Second, true), "[db] [] 100000")
	})
}

func TestAwaitEndsWithAFailure(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		f := newFake(t, "db", 90*time.Millisecond)
		f.crashes = true
		equal(t, "gate", gateway(t, session.Options{}, f).gate(time.Minute), "[] [{db restarting exited with status 1 after 90 ms}] 90")
	})
}

func TestFirstListWaitsOnlyForNeededServersWithoutCatalogue(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		cached := newFake(t, "cached", 10*time.Second).warmed(t)
		needed := newFake(t, "needed", 3*time.Second)
		late := newFake(t, "late", 8*time.Second)
		elapsed()
		c := gateway(t, session.Options{Need: []string{"cached", "needed"}}, cached, needed, late)
		c.initialize()
		list := c.reply(c.post(mcp.Tools.Method(), "{}"))
		equal(t, "time to list", elapsed(), 3*time.Second)
		says(t, list, "cached__query", "needed__query", "Missing now: late (starting).")

		c.expect(mcp.Tools.Changed())
		equal(t, "time to the rest", elapsed(), 5*time.Second)
		equal(t, "tools", c.tools(), "cached__query needed__query late__query preheat_status")
		time.Sleep(time.Minute)
		equal(t, "other messages", len(c.rest()), 0)
	})
}

func TestHungServerDelaysNoOther(t *testing.T) {
	timed(t, func(t *testing.T, elapsed func() time.Duration) {
		well := newFake(t, "well", time.Second)
		hung := newFake(t, "hung", never)
		frozen := newFake(t, "frozen", time.Second)
		c := gateway(t, session.Options{}, well, hung, frozen)
		c.initialize()
		says(t, c.reply(c.postCall("well__query", "")), "done")
		equal(t, "time to call", elapsed(), 1500*time.Millisecond)
		equal(t, "tools", c.tools(), "well__query frozen__query preheat_status")
		equal(t, "time to list", elapsed(), 18500*time.Millisecond)

		c.postCall("frozen__query", "freeze")
		equal(t, "tools", c.tools(), "well__query frozen__query preheat_status")
		equal(t, "time to list again", elapsed(), 250*time.Millisecond)
		says(t, c.reply(c.postCall("well__query", "")), "done")
		equal(t, "time to call again", elapsed(), 0)
	})
}

func TestStatusToolGatesATurn(t *testing.T) {
	timed(t, func(t *testing.T, _ func() time.Duration) {
		fs := newFake(t, "fs", time.Second).warmed(t)
		db := newFake(t, "db", 2*time.Second).warmed(t)
		db.crashes = true
		c := gateway(t, session.Options{}, fs, db)
		c.initialize()
		c.tools()
		status := func(arguments string) stamped {
			return c.reply(c.post(mcp.CallTool, `{"name":"preheat_status","arguments":`+arguments+`}`))
		}
		says(t, status(`{"wait":["fs"],"deadline_ms":400}`), `"structuredContent":{"ready":[],"missing":[{"server":"fs","state":"starting"`)
		says(t, status(`{"wait":["fs"]}`), `"structuredContent":{"ready":["fs"],"missing":[],"waited_ms":600}`, `\"ready\":[\"fs\"]`)
		says(t, status(`{"wait":["nope"]}`), `"isError":true`, "the known ones are fs, db")

		c.expect(mcp.Tools.Changed())
		says(t, c.reply(c.post(mcp.Tools.Method(), "{}")), "db__query", "Missing now: db (failed).")
		says(t, status(`{}`), `{"ready":["fs"],"missing":[{"server":"db","state":"failed","cause":"exited with status 1 after 2 s"}]`)
	})
}
