package backoff_test

import (
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/backoff"
)

func TestPauseDoublesUpToTheLongest(t *testing.T) {
	policy := backoff.Policy{First: time.Second, Longest: 5 * time.Second}
	for failures, most := range map[int]time.Duration{
		0: 0, 1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: 5 * time.Second, 1000: 5 * time.Second,
	} {
		seen := map[time.Duration]bool{}
		for range 100 {
			pause := policy.Pause(failures)
			if pause > most || pause < most*4/5 {
				t.Fatalf("Pause(%d) = %v, want within a fifth below %v", failures, pause, most)
			}
			seen[pause] = true
		}
		if failures > 0 && len(seen) == 1 {
			t.Errorf("Pause(%d) has no jitter", failures)
		}
	}
}
