package turn

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestWait(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		// meanwhile plays two other servers, and may call the waiting one.
		meanwhile func(a, b *Turn, call func())
		want      time.Duration
	}{
		"no call comes": {func(_, _ *Turn, _ func()) {}, callWait},
		"it is called itself": {func(a, _ *Turn, call func()) {
			a.Claim()
			time.Sleep(5 * ms)
			call()
		}, 5 * ms},
		"another is called and answers": {func(a, _ *Turn, _ func()) {
			time.Sleep(20 * ms)
			a.Claim()
			a.Claim()
			time.Sleep(135 * ms)
			a.Release()
		}, 160 * ms},
		"two others are called": {func(a, b *Turn, _ func()) {
			a.Claim()
			time.Sleep(ms)
			b.Claim()
			time.Sleep(53 * ms)
			a.Release()
			time.Sleep(100 * ms)
			b.Release()
		}, 160 * ms},
		"another is called and slow": {func(a, _ *Turn, _ func()) {
			time.Sleep(20 * ms)
			a.Claim()
		}, maxWait},
	} {
		t.Run(name, func(t *testing.T) {
			home := state.Dir(t.TempDir())
			synctest.Test(t, func(t *testing.T) {
				needed := make(chan struct{})
				go test.meanwhile(New(home), New(home), func() { close(needed) })
				due := time.Now()
				New(home).Wait(due, needed)
				testkit.Equal(t, "wait", time.Since(due), test.want)

				time.Sleep(2 * maxWait)
				testkit.Equal(t, "a claim outlasts all waits", state.IsLocked(home.Path(lockName)), false)
			})
		})
	}
}

func TestWithoutAStateFolderNothingWaitsLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		New("").Claim()
		due := time.Now()
		New("").Wait(due, nil)
		(*Turn)(nil).Wait(time.Now(), nil)
		testkit.Equal(t, "wait", time.Since(due), callWait)
	})
}
