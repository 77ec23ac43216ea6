package proc

import "time"

// Prelude returns how long a process ran before it started the eldest of its living children,
// which for a launcher such as npx is its own share of a start. It is zero if that is not known.
func Prelude(pid int) (prelude time.Duration) {
	parent := bornAt(pid)
	if parent == 0 {
		return 0
	}
	found := false
	for _, child := range readProcessTable().children(pid) {
		if after := bornAt(child) - parent; after >= 0 && (!found || after < prelude) {
			prelude = after
			found = true
		}
	}
	return prelude
}
