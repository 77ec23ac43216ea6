package awake

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimer(t *testing.T) {
	for name, test := range map[string]struct {
		disturb func(timer *Timer, paused *atomic.Bool)
		want    time.Duration
	}{
		"undisturbed": {func(*Timer, *atomic.Bool) {}, 10 * time.Second},
		"reset":       {func(timer *Timer, _ *atomic.Bool) { timer.Reset(10 * time.Second) }, 12500 * time.Millisecond},
		"stopped":     {func(timer *Timer, _ *atomic.Bool) { timer.Stop() }, 0},
		"paused for five steps": {func(_ *Timer, paused *atomic.Bool) {
			paused.Store(true)
			time.Sleep(5 * time.Second)
			paused.Store(false)
		}, 15 * time.Second},
		"suspended during one step": {func(timer *Timer, _ *atomic.Bool) {
			timer.mu.Lock()
			defer timer.mu.Unlock()
			timer.stepFrom = timer.stepFrom.Add(-time.Hour)
		}, 11 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var (
					paused  atomic.Bool
					firedAt atomic.Int64
				)
				began := time.Now()
				timer := AfterFuncUnless(10*time.Second, paused.Load, func() { firedAt.Store(int64(time.Since(began))) })
				time.Sleep(2500 * time.Millisecond)
				test.disturb(timer, &paused)
				time.Sleep(time.Minute)
				if got := time.Duration(firedAt.Load()); got != test.want {
					t.Errorf("it fired after %v, want %v", got, test.want)
				}
			})
		})
	}
}
