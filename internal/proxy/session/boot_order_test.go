package session_test

import (
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/proxy/turn"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/state"
)

func TestTheCalledServerBootsFirst(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct{ boot, othersWait time.Duration }{
		"until it has answered": {95 * ms, 110 * ms},
		"but not for long":      {5 * time.Second, 300 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			timed(t, func(t *testing.T, _ func() time.Duration) {
				home := state.Dir(t.TempDir())
				inTurn := func(f *fake) upstream.Config {
					config := f.config()
					config.Turn = turn.New(home)
					return config
				}
				called := newFake(t, "called", test.boot).warmed(t)
				member := newFake(t, "member", ms).warmed(t)
				apart := newFake(t, "apart", ms).warmed(t)
				cold := newFake(t, "cold", ms)

				began := time.Now()
				both := connect(t, func(out jsonrpc.Sink) *session.Session {
					return session.Gateway([]upstream.Config{inTurn(called), inTurn(member)}, session.Options{}, out)
				})
				both.initialize()
				both.tools()
				connect(t, func(out jsonrpc.Sink) *session.Session { return session.Shim(inTurn(apart), out) }).initialize()
				time.Sleep(10 * ms)
				call := both.postCall("called__query", "")
				connect(t, func(out jsonrpc.Sink) *session.Session { return session.Shim(inTurn(cold), out) }).initialize()
				both.reply(call)
				time.Sleep(time.Second)

				for f, want := range map[*fake]time.Duration{called: 10 * ms, cold: 10 * ms, member: test.othersWait, apart: test.othersWait} {
					f.with(func() { equal(t, "the wait of "+f.Name, f.starts[0].Sub(began), want) })
				}
			})
		})
	}
}
