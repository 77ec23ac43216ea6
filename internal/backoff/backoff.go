// Package backoff says how long to pause before something that failed is tried again.
package backoff

import (
	"math/rand/v2"
	"time"
)

// A Policy doubles the pause with each failure, from First up to Longest.
type Policy struct {
	First, Longest time.Duration
}

// Pause returns the pause that follows so many failures in a row, and 0 after none.
// It is up to a fifth shorter at random, so that sessions which failed together do not return together.
func (p Policy) Pause(failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	pause := p.First
	for ; failures > 1 && pause < p.Longest; failures-- {
		pause *= 2
	}
	pause = min(pause, p.Longest)
	return pause - rand.N(pause/5+1)
}
