package usage

import (
	"maps"
	"math/bits"
	"slices"
	"time"
)

// keptBits is how many leading bits of a time in microseconds are kept, so that it is at most 0.8% too long.
const keptBits = 8

// Times counts durations by their rounded value, so its size does not grow with their number.
// Only values that occurred take room. An HDR histogram as precise takes 26 KiB for each tool, however few its calls.
type Times struct {
	Counts map[int64]int `json:"counts_us,omitempty"`
	Max    time.Duration `json:"max_ns,omitempty"` // exact
	Total  time.Duration `json:"total_ns,omitempty"`
}

// Add counts one duration.
func (t *Times) Add(d time.Duration) {
	if t.Counts == nil {
		t.Counts = map[int64]int{}
	}
	d = max(d, 0)
	t.Counts[roundUp(d.Microseconds())]++
	t.Max = max(t.Max, d)
	t.Total += d
}

func roundUp(n int64) int64 {
	dropped := max(bits.Len64(uint64(n))-keptBits, 0)
	step := int64(1) << dropped
	return (n + step - 1) / step * step
}

// Merge adds the durations of other.
func (t *Times) Merge(other Times) {
	if t.Counts == nil && len(other.Counts) > 0 {
		t.Counts = map[int64]int{}
	}
	for value, count := range other.Counts {
		t.Counts[value] += count
	}
	t.Max = max(t.Max, other.Max)
	t.Total += other.Total
}

// N returns how many durations were counted.
func (t *Times) N() int {
	n := 0
	for _, count := range t.Counts {
		n += count
	}
	return n
}

// At returns the duration with this rank, where 0 is the shortest. The longest is exact.
func (t *Times) At(rank int) time.Duration {
	if rank >= t.N()-1 {
		return t.Max
	}
	for _, value := range slices.Sorted(maps.Keys(t.Counts)) {
		rank -= t.Counts[value]
		if rank < 0 {
			return min(time.Duration(value)*time.Microsecond, t.Max)
		}
	}
	return t.Max
}
